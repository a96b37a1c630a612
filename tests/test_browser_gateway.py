"""A tool call, granted and approved in Chromium."""

from concurrent.futures import ThreadPoolExecutor

import httpx2
from playwright.sync_api import expect

from .support.assistant import MCP_HEADERS
from .support.browser import check_accessible, make_account, press, serve_fresh
from .support.upstreams import calls, list_servers, plain


def test_a_waiting_call_appears_on_home_and_runs_once_when_allowed(browser, installation, tmp_path):
    def echo(text):
        params = {"name": "mcp__notes__echo", "arguments": {"text": text}}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        return httpx2.post(f"{server.url}/api/mcp", json=message, headers=headers, timeout=60).json()[
            "result"
        ]

    list_servers(installation.folder, notes=plain(tmp_path, tier_override="t2"))
    server = serve_fresh(installation)
    page = browser.open(server.setup_link)
    make_account(page)
    headers = MCP_HEADERS | {"authorization": f"Bearer {installation.key('Laptop')['api_key']}"}
    page.goto(f"{server.url}/admin/tools")
    press(page, "Grant")
    expect(page.get_by_text("Ready", exact=True)).to_be_visible()
    check_accessible(page)

    press(page, "Home", "link")
    with ThreadPoolExecutor() as assistant:
        result = assistant.submit(echo, "hello")
        request = page.get_by_role("article", name="Laptop asks to call mcp__notes__echo")
        expect(request.locator("pre")).to_have_text('{ "text": "hello" }')
        assert calls(tmp_path) == []
        press(request, "Allow once")
        assert result.result()["content"][0]["text"] == "hello"
        expect(request).to_have_count(0)

        assistant.submit(echo, "rm -rf \u202enotes " + "and so on " * 200)
        expect(request).to_contain_text("a recursive delete")
        check_accessible(page)
        press(request, "Read it all", "link")
        check_accessible(page)
        press(request, "Deny")

    press(page.locator("#assistants"), "Laptop", "link")
    expect(page.locator("#tools .badge")).to_have_text("Denied")
    check_accessible(page)
    press(page, "Withdraw")
    expect(page.locator("#tools .badge")).to_have_count(0)
    assert calls(tmp_path) == [["echo", {"text": "hello"}]]
