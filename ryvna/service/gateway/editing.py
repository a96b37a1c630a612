"""Changes to the listed servers. The rest of a file stays as it was, comments and all."""

import json
import re
import tomllib
from difflib import SequenceMatcher
from pathlib import Path

import msgspec
import tomlkit

from ...core.errors import RyvnaError, invalid, not_found
from ...private_files import write_privately
from . import config_files, entries
from .entries import Entry
from .resolving import refusal, resolve


def check(folder: Path, name: str, entry: Entry) -> None:
    """A variable that is not set is no fault, since the server may have another environment."""
    if name in config_files.listed(folder):
        raise invalid(f"There is already a server named {name}. Remove it first.")
    if problem := refusal(resolve(name, entry, folder), folder):
        raise invalid(f"The server {name!r} cannot be used. {problem}")


def add(folder: Path, name: str, entry: Entry) -> None:
    check(folder, name, entry)
    file = config_files.paths(folder)[0]
    before = _text(file) if file.exists() else ""
    section = tomlkit.dumps({"mcp": {"servers": {name: msgspec.to_builtins(entry)}}})
    _save_toml(file, f"{before.rstrip()}\n\n{section}".lstrip("\n"))


def take_from(folder: Path, source: Path) -> tuple[list[str], dict[str, str]]:
    """Add another client's servers. Returns the names added, and why each of the others was not."""
    config_files.listed(folder)
    added, skipped = [], {}
    for theirs, written in config_files.servers_in(source).items():
        name = re.sub(r"[^A-Za-z0-9_]+|_{2,}", "-", theirs)[-entries.LONGEST_NAME :].strip("-_")
        try:
            add(folder, name, entries.parse(name, written, source))
            added.append(name)
        except RyvnaError as error:
            skipped[theirs] = error.message
    return added, skipped


def remove(folder: Path, name: str) -> None:
    """Also one that is badly written."""
    settings_file, json_file = config_files.paths(folder)
    if name in config_files.servers_in(settings_file):
        before = _text(settings_file)
        document = tomlkit.parse(before)
        del document["mcp"]["servers"][name]
        _save_toml(settings_file, _with_comments_of(before, tomlkit.dumps(document)))
        return
    others = config_files.read_json(json_file) if json_file.exists() else {}
    if config_files.json_servers(others, json_file).pop(name, None) is None:
        raise no_such_server()
    _save(json_file, json.dumps(others, indent=2, ensure_ascii=False) + "\n")


def no_such_server() -> RyvnaError:
    return not_found("server", "`ryvna mcp list` shows the names.")


def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig")


def _with_comments_of(before: str, after: str) -> str:
    """tomlkit takes the comments below a table away with it, though they are usually about the next one."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    lines: list[str] = []
    for change, start, end, new_start, new_end in SequenceMatcher(None, old, new, False).get_opcodes():
        lines += new[new_start:new_end]
        if change != "equal":
            lines += [each.rstrip("\n") + "\n" for each in old[start:end] if each.lstrip().startswith("#")]
    return "".join(lines)


def _save_toml(file: Path, text: str) -> None:
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        raise invalid(f"Edit {file} by hand, or write each server as a table [mcp.servers.NAME].") from None
    _save(file, text)


def _save(file: Path, text: str) -> None:
    """A link stays a link."""
    write_privately(file.resolve(), text)
