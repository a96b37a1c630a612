"""The three real clients, each driven as docs/clients.md tells a person to."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx2

from .sandbox import authorization_url, finish

TOOLS = ["ryvna_account_get", "ryvna_memory_save"]
KEY_HEADER = "--header 'Authorization: Bearer ${RYVNA_API_KEY}'"


class ClaudeCode:
    redirect_uri = "http://localhost/callback"

    def __init__(self, sandbox, model_url):
        self.sandbox = sandbox
        sandbox.environment |= {
            "ANTHROPIC_BASE_URL": model_url,
            "ANTHROPIC_API_KEY": "dummy",
            "ENABLE_TOOL_SEARCH": "true",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_AUTOUPDATER": "1",
        }

    def add_with_key(self, url):
        self.sandbox.run(f"claude mcp add --transport http --scope user ryvna {url} {KEY_HEADER}")

    def sign_in(self, url, approve, client_id=None):
        option = f"--client-id {client_id}" if client_id else ""
        self.sandbox.run(f"claude mcp add --transport http --scope user ryvna {url} {option}")
        self.log_in(approve)

    def log_in(self, approve):
        with self.sandbox.terminal("claude mcp login ryvna --no-browser") as terminal:
            terminal.send(approve(authorization_url(terminal)) + "\r")
            finish(terminal)

    def work(self):
        self.sandbox.run(f"claude -p Go --allowedTools {','.join(f'mcp__ryvna__{tool}' for tool in TOOLS)}")


class Codex:
    redirect_uri = "http://127.0.0.1/callback"

    def __init__(self, sandbox, model_url):
        self.sandbox = sandbox
        sandbox.write(
            ".codex/config.toml",
            f"""
            model = "scripted"
            model_provider = "scripted"
            check_for_update_on_startup = false
            analytics.enabled = false
            feedback.enabled = false
            [model_providers.scripted]
            name = "scripted"
            base_url = "{model_url}"
            wire_api = "responses"
            """,
        )

    def add_with_key(self, url):
        self.sandbox.run(f"codex mcp add ryvna --url {url} --bearer-token-env-var RYVNA_API_KEY")

    def sign_in(self, url, approve, client_id=None):
        option = f"--oauth-client-id {client_id}" if client_id else ""
        self.log_in(approve, f"codex mcp add ryvna --url {url} {option}")

    def log_in(self, approve, command="codex mcp login ryvna"):
        with self.sandbox.terminal(command) as terminal:
            httpx2.get(approve(authorization_url(terminal)))
            finish(terminal)

    def work(self):
        approval = "mcp_servers.ryvna.tools.ryvna_memory_save.approval_mode=approve"
        self.sandbox.run(f"codex exec --skip-git-repo-check -c {approval} Go")


class GeminiCli:
    redirect_uri = "http://localhost/oauth/callback"

    def __init__(self, sandbox, model_url):
        self.sandbox = sandbox
        sandbox.environment |= {
            "GOOGLE_GEMINI_BASE_URL": model_url,
            "GEMINI_API_KEY": "dummy",
            "GEMINI_MODEL": "gemini-2.5-flash",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
        }
        self.settings = sandbox.write(".gemini/settings.json", json.dumps(settings))

    def add_with_key(self, url):
        self.sandbox.run(f"gemini mcp add --transport http --scope user ryvna {url} {KEY_HEADER}")

    def sign_in(self, url, approve, client_id=None):
        self.sandbox.run(f"gemini mcp add --transport http --scope user ryvna {url}")
        if client_id:
            settings = json.loads(self.settings.read_text())
            settings["mcpServers"]["ryvna"]["oauth"] = {"clientId": client_id}
            self.settings.write_text(json.dumps(settings))
        with self.sandbox.terminal("gemini") as terminal:
            # `/mcp auth ryvna`, by completion: a command typed before it is loaded goes to the model.
            for shown, keys in [
                ("Tips for getting started", "/mcp a"),
                ("Authenticate with", "\t"),
                ("ryvna", "\r"),
                ("Do you want to continue", "\r"),
            ]:
                terminal.expect(shown)
                terminal.send(keys)
            with ThreadPoolExecutor() as browser:  # It answers only while its terminal is being read.
                browser.submit(httpx2.get, approve(authorization_url(terminal)))
                terminal.expect("Successfully authenticated")

    def work(self):
        self.sandbox.run(f"gemini -p Go --allowed-tools {','.join(f'mcp_ryvna_{tool}' for tool in TOOLS)}")
