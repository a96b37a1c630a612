"""Each setting is declared once. A flag beats a RYVNA_* variable, which beats ryvna.toml in the data folder."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, get_origin
from urllib.parse import urlsplit

import msgspec
import platformdirs
from msgspec import Meta

from ..core.errors import invalid

FILE_NAME = "ryvna.toml"


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    data_dir: Annotated[
        str, Meta(description="The folder that holds everything. Not read from the file.")
    ] = ""
    host: Annotated[str, Meta(min_length=1, description="The address to listen on.")] = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535, description="The port to listen on; 0 picks a free one.")] = (
        7986
    )
    public_url: Annotated[
        str, Meta(description="The URL that others reach the server at, without a path.")
    ] = ""
    allowed_hosts: Annotated[list[str], Meta(description="More host names to answer to.")] = []
    rate_limit: Annotated[
        int, Meta(ge=0, description="Calls a minute for each credential; 0 turns off every rate limit.")
    ] = 6000
    search_language: Annotated[str, Meta(description="The language whose word endings search ignores.")] = (
        "english"
    )

    @property
    def folder(self) -> Path:
        return Path(self.data_dir)


_FIELDS = {field.name: field for field in msgspec.structs.fields(Settings)}


def variable_for(name: str) -> str:
    return f"RYVNA_{name.upper()}"


def load_settings(**flags: Any) -> Settings:
    chosen = flags.pop("data_dir", None) or os.environ.get("RYVNA_DATA_DIR")
    folder = Path(chosen).expanduser().absolute() if chosen else platformdirs.user_data_path("ryvna")
    file = folder / FILE_NAME
    values = {name: _checked(name, value, f"{name} in {file}") for name, value in _read(file).items()}
    for name in _FIELDS:
        if value := os.environ.get(variable_for(name)):
            values[name] = _checked(name, value, variable_for(name))
        if flags.get(name) is not None:
            values[name] = _checked(name, flags[name], "--" + name.replace("_", "-"))
    values["data_dir"] = str(folder)
    return Settings(**values)


def _read(file: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise invalid(f"{file} is not TOML in UTF-8: {error}") from None
    valid = [name for name in _FIELDS if name != "data_dir"]
    for name in values:
        if name not in valid:
            raise invalid(f"Unknown setting {name!r} in {file}. The settings are: {', '.join(valid)}.")
    return values


def _checked(name: str, value: Any, source: str) -> Any:
    kind = _FIELDS[name].type
    if isinstance(value, str) and get_origin(kind.__origin__) is list:
        value = value.replace(",", " ").split()
    try:
        value = msgspec.convert(value, kind, strict=False)
        return _CLEANERS[name](value) if name in _CLEANERS else value
    except ValueError as error:
        raise invalid(f"Bad value for {source}: {error}") from None


def _origin(url: str) -> str:
    if not url:
        return url
    parts = urlsplit(url.strip())
    extras = parts.path.strip("/") or parts.query or parts.fragment or parts.username
    if parts.scheme not in ("http", "https") or not parts.hostname or not url.isascii() or extras:
        raise ValueError("Expected a URL such as https://ryvna.example.org, with no path")
    usual_port = 443 if parts.scheme == "https" else 80
    netloc = parts.netloc.lower()
    return f"{parts.scheme}://{netloc.rpartition(':')[0] if parts.port == usual_port else netloc}"


def _host_names(hosts: list[str]) -> list[str]:
    """People paste URLs and ports here as well as bare names."""
    names = [urlsplit(host if "//" in host else f"//{host}").hostname for host in hosts]
    return [name for name in names if name]


def _language(name: str) -> str:
    from ..core.search.analysis import LANGUAGES

    if name.lower() not in LANGUAGES:
        raise ValueError(f"Expected one of {', '.join(sorted(LANGUAGES))}")
    return name.lower()


_CLEANERS: dict[str, Any] = {
    "public_url": _origin,
    "allowed_hosts": _host_names,
    "search_language": _language,
}
