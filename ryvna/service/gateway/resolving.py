"""From a server as it is written to the server as it is run."""

import os
import re
from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, unquote_plus, urlsplit

from .config import ServerConfig
from .entries import Entry

# Cursor and VS Code write ${env:VAR}.
_VARIABLE = re.compile(r"\$\{(?:env:)?([A-Za-z_][\w:.-]*?)(?::-([^}]*))?\}")
_ORDINARY_VARIABLES = {"HOME", "PATH", "PWD", "TMPDIR", "USER"}
SECRET_NAME = re.compile(r"key|token|secret|pass|pwd|auth|credential|cookie|session|dsn|(?:\b|_)pat\b", re.I)
# Hiding anything shorter would only garble the log.
_SHORTEST_SECRET = 4


class _Expander:
    def __init__(self) -> None:
        self.unset: list[str] = []
        self.values: list[str] = []

    def __call__(self, written: str | int) -> str:
        return _VARIABLE.sub(self._value, str(written).lower() if isinstance(written, bool) else str(written))

    def _value(self, found: re.Match[str]) -> str:
        name, default = "HOME" if found[1] == "userHome" else found[1], found[2]
        value = os.environ.get(name)
        if not value and default is not None:
            return default
        if value is None:
            self.unset.append(name)
            return found[0]
        if name not in _ORDINARY_VARIABLES:
            self.values.append(value)
        return value


def resolve(name: str, entry: Entry, folder: Path) -> ServerConfig:
    expand = _Expander()
    server = ServerConfig(
        name,
        # In Ryvos's files "sse" means Streamable HTTP, so both are tried.
        "http" if entry.kind == "sse" else entry.kind,
        command=_at_home(expand(entry.command).strip()),
        args=tuple(_at_home(expand(each)) for each in entry.args),
        env={key: expand(value) for key, value in entry.env.items()},
        url=expand(entry.url).strip(),
        headers={key: expand(value).strip() for key, value in entry.headers.items()},
        auto_connect=entry.auto_connect,
        timeout_secs=entry.timeout_secs,
        tier_override=entry.tier_override,
    )
    found = {each.strip() for each in (*expand.values, *_secrets(server))}
    # Longest first, since one may hold another.
    secrets = sorted((each for each in found if len(each) >= _SHORTEST_SECRET), key=lambda s: (-len(s), s))
    unset = " ".join(f"The variable {each} is not set." for each in dict.fromkeys(expand.unset))
    return replace(server, secrets=tuple(secrets), problem=refusal(server, folder) or unset or None)


def refusal(server: ServerConfig, folder: Path) -> str | None:
    """What is wrong with it, apart from variables that are not set."""
    try:
        if b"\0" in os.fsencode("".join((server.command, *server.args, *server.env, *server.env.values()))):
            return "Its command, args or env hold a NUL character."
    except UnicodeEncodeError:
        return "Its command, args or env hold a character that this locale cannot encode. Use a UTF-8 locale."
    for number, argument in enumerate(server.args, 1):
        if _exposes(argument, folder):
            return (
                f"Its argument {number} is the data folder, or a folder above or inside it, which would open"
                " every account's data to it. Give it another folder, by its full path."
            )
    if server.transport != "stdio" and not _VARIABLE.search(server.url) and not _is_web_url(server.url):
        return "Its url is not one such as https://example.org/mcp."
    for name, value in server.headers.items():
        if not (value.isascii() and value.isprintable()):
            return f"Its header {name} is not one line of ASCII."
    return None


def _exposes(argument: str, folder: Path) -> bool:
    """Also as a part, as in --root=/x, -d/x, /x:/mnt and /x,/y."""
    data = Path(os.path.realpath(folder))
    parts = {argument, argument.partition("=")[2], *re.split("[=,:]", argument)}
    for part in {re.sub(r"^-\w(?=[/~.])", "", each.strip()) for each in parts} - {""}:
        # A program starts in /.
        path = Path(os.path.realpath("/" / Path(_at_home(part))))
        if data.is_relative_to(path) or (path.is_relative_to(data) and not path.is_file()):
            return True
    return False


def _at_home(word: str) -> str:
    """No shell is there to do it. Path would also tidy a word that is no path."""
    return os.path.expanduser(word)  # noqa: PTH111


def _is_web_url(url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        is_one_word = url.isprintable() and " " not in url
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and is_one_word
    return False


def _secrets(server: ServerConfig) -> Iterator[str]:
    credentials = [value for name, value in server.env.items() if SECRET_NAME.search(name)]
    for before, argument in pairwise(("", *server.args)):
        if before.startswith("-") and "=" not in before and SECRET_NAME.search(before):
            credentials.append(argument)
        if (pair := re.fullmatch(r"([\w-]+)[=:](.+)", argument)) and SECRET_NAME.search(pair[1]):
            credentials.append(pair[2])
    for value in (*server.headers.values(), *credentials):
        yield value
        yield re.sub(r"^\s*(?:bearer|basic|token)\s+", "", value, flags=re.I)
    for value in (server.url, *server.args, *server.env.values()):
        if "://" in value:
            with suppress(ValueError):
                yield from _url_secrets(value[value.index("://") + 1 :])


def _url_secrets(url: str) -> Iterator[str]:
    parts = urlsplit(url)
    values = [pair.split("=", 1)[-1] for pair in parts.query.split("&")]
    for each in (parts.password or parts.username or "", parts.query, *values):
        yield from (each, unquote(each), unquote_plus(each))
    if parts.username:
        yield b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()
    # Some hosted servers put the key in the path.
    yield from (each for each in parts.path.split("/") if re.fullmatch(r"(?=.*\d)[\w=-]{20,}", each))
