"""The public guides."""

import re
import tomllib
from pathlib import Path

import pytest

from ryvna.client.channel.tools import TOOLS as CHANNEL_TOOLS
from ryvna.core.catalog import OPERATIONS
from ryvna.server.dashboard.guides import CLIENTS, GUIDES

from .support.server import running_server

LAN = {"host": "192.168.1.20:7986"}


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)\n```$", text, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("name", GUIDES)
async def test_a_guide_is_public_follows_the_address_and_names_only_real_tools_and_pages(server, name):
    markdown = await server.http.get(f"/{name}.md", headers=LAN)
    assert markdown.headers["content-type"] == "text/markdown; charset=utf-8"
    assert server.url not in markdown.text
    for section in markdown.text.split("\n## "):
        of_channel = "channel" in section.partition("\n")[0]
        tools = CHANNEL_TOOLS if of_channel else [f"ryvna_{operation}" for operation in OPERATIONS]
        assert set(re.findall(r"ryvna_\w+", section)) <= set(tools)

    page = await server.visitor().get(f"/{name}")
    assert "```" not in page.text
    owner = await server.browser()
    links = set(re.findall(rf'href="{server.url}([^"]+)"', page.text))
    assert {(await owner.get(link)).status_code for link in links} == {200}


async def test_the_commands_are_those_that_the_manual_lists_as_tested(server):
    def commands(text):
        lines = "\n".join(blocks(text, "sh")).splitlines()
        return {line.partition("#")[0].strip() for line in lines if " mcp " in line}

    manual = (Path(__file__).parents[1] / "docs/clients.md").read_text()
    guide = (await server.http.get("/connect.md")).text
    assert commands(guide.replace(f"{server.url}/api/mcp", "URL")) == commands(manual)
    tried = (Path(__file__).parents[1] / "docs/compatibility.md").read_text()
    versions = set(re.findall(r"(?:Claude Code|Codex|Gemini CLI) \d[\d.]+\d", tried))
    assert len(versions) == 3
    assert all(version in guide for version in versions)
    assert tomllib.loads(blocks(guide, "toml")[0])["mcp"]["servers"]["ryvna"] == {
        "transport": {"type": "sse", "url": f"{server.url}/api/mcp"},
        "headers": {"Authorization": "Bearer ${RYVNA_API_KEY}"},
    }


async def test_plain_http_on_a_network_is_given_only_commands_with_a_key(server):
    guide = (await server.http.get("/connect.md", headers={"host": "[fd00::2]:7986"})).text
    commands = [line for line in guide.splitlines() if " mcp add " in line]
    assert len(commands) == 3
    assert all("'http://[fd00::2]:7986/api/mcp'" in line and "RYVNA_API_KEY" in line for line in commands)


async def test_the_limits_of_chatgpt_come_before_any_tunnel(server):
    owner = await server.browser(follow_redirects=True)
    for path in ("/connect.md", "/connections/new/chatgpt"):
        text = (await owner.get(path)).text
        assert text.index("developer mode") < text.index("depends on the plan") < text.lower().index("tunnel")


@pytest.mark.parametrize(
    ("public", "warned"), [("https://a.example", False), ("https://a.example:8443", True)]
)
async def test_hosted_assistants_are_given_the_public_url_even_from_the_lan(tmp_path, public, warned):
    async with running_server(tmp_path / "data", public_url=public) as server:
        guide = (await server.http.get("/connect.md", headers=LAN)).text
    assert blocks(guide.partition("## Hosted")[2], "text") == [f"{public}/api/mcp"] * 2
    assert ("another port" in guide) == warned


@pytest.mark.parametrize("slug", CLIENTS)
async def test_each_client_has_a_page_in_the_dashboard(server, slug):
    owner = await server.browser(follow_redirects=True)
    assert (await owner.get(f"/connections/new/{slug}")).status_code == 200
