"""The public guides, as Markdown for assistants and as pages for people."""

import shlex
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import quart
from markupsafe import Markup

from ...service.urls import MCP_PATH
from ..pages.context import arrival, site
from ..pages.rendering import TEMPLATES, page, respond

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

GUIDES = {"connect": "Set-up", "connection-messaging": "Messaging", "agent-instructions": "Instructions"}
_GUIDE = f"/<any({', '.join(map(repr, GUIDES))}):name>"

blueprint = quart.Blueprint("guides", __name__)


@dataclass(frozen=True)
class Client:
    """Its steps are in the template guides/clients/<slug>.md."""

    name: str
    about: str
    # How it can prove itself, best first.
    ways: tuple[str, ...]
    # Whether it calls from its maker's cloud.
    hosted: bool = False


CLIENTS = {
    "chatgpt": Client("ChatGPT", "Web and Work", ("oauth",), hosted=True),
    "claude": Client("Claude", "Web and mobile", ("oauth",), hosted=True),
    "claude-code": Client("Claude Code", "In a terminal or editor", ("oauth", "key")),
    "codex": Client("Codex", "In a terminal or editor", ("oauth", "key")),
    "gemini-cli": Client("Gemini CLI", "In a terminal", ("oauth", "key")),
    "ryvos": Client("Ryvos", "With a key", ("key",)),
    "command-line": Client("Command line", "The ryvna command, for scripts", ("pairing",)),
    "other": Client("Another client", "Anything that speaks MCP", ("oauth", "key")),
}


def addresses() -> dict[str, Any]:
    """What the guides need to know of how this server is reached."""
    origin, known = arrival().origin, site().addresses
    public = site().service.settings.public_url or origin
    return {
        "origin": origin,
        "mcp_url": origin + MCP_PATH,
        # Shells take the brackets of an IPv6 address for a pattern.
        "shell_url": shlex.quote(origin + MCP_PATH),
        "oauth": known.oauth_issuer(origin) is not None,
        "oauth_home": known.oauth_issuer(public),
        "hosted_url": public + MCP_PATH if public.startswith("https:") else None,
        "usual_port": urlsplit(public).port in (None, 443),
    }


def written(name: str, **values: Any) -> str:
    return TEMPLATES.get_template(f"guides/{name}.md").render(addresses(), clients=CLIENTS, **values)


@lru_cache(maxsize=32)
def as_html(text: str) -> Markup:
    return Markup(_parser().render(text))


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parts: Any = TEMPLATES.get_template("parts.html").module

    def with_copy_button(renderer: object, tokens: Any, index: int, *_: object) -> str:
        return str(parts.copyable(tokens[index].content.rstrip(), "this text"))

    parser = MarkdownIt("js-default")
    parser.add_render_rule("fence", with_copy_button)
    return parser


@blueprint.get(f"{_GUIDE}.md")
async def as_markdown(name: str) -> quart.Response:
    return respond(written(name), mimetype="text/markdown")


@blueprint.get(_GUIDE)
async def as_page(name: str) -> quart.Response:
    text = written(name)
    title = text.partition("\n")[0].removeprefix("# ")
    links = {f"/{each}": label for each, label in GUIDES.items()}
    return page("guides/page.html", title=title, guide=as_html(text), links=links)
