"""Each setting is declared once. A flag beats a RYVNA_* variable, which beats ryvna.toml in the data folder."""

import os
import re
import tomllib
from configparser import ConfigParser
from contextlib import suppress
from email.utils import getaddresses
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Any, get_origin
from urllib.parse import SplitResult, unquote, urlsplit

import msgspec
import platformdirs
from msgspec import Meta

from ..core.errors import invalid
from ..core.oauth import redirects

FILE_NAME = "ryvna.toml"
# The second only lists servers for the gateway.
CONFIGURATION = (FILE_NAME, ".mcp.json")


def _about(description: str, **constraints: Any) -> Meta:
    return Meta(description=description, **constraints)


class OAuthClient(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    client_id: Annotated[str, Meta(min_length=1)]
    redirect_uris: Annotated[list[str], Meta(min_length=1)]
    client_name: str = ""
    client_secret: str = ""

    def __post_init__(self) -> None:
        for uri in self.redirect_uris:
            if not redirects.is_allowed(uri):
                raise ValueError(f"{uri!r} cannot be used. {redirects.RULE}")


class OAuth(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    clients: list[OAuthClient] = []


class Mcp(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    dangerous_patterns: tuple[str, ...] = ()
    # Read by gateway.config_files, which also does so while the server runs.
    servers: dict[str, Any] = {}


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    data_dir: Annotated[str, _about("The folder that holds everything. Not read from the file.")] = ""
    host: Annotated[str, _about("The address to listen on.", min_length=1)] = "127.0.0.1"
    port: Annotated[int, _about("The port to listen on; 0 picks a free one.", ge=0, le=65535)] = 7986
    public_url: Annotated[str, _about("The URL that others reach the server at, without a path.")] = ""
    allowed_hosts: Annotated[list[str], _about("More host names to answer to.")] = []
    retired_urls: Annotated[
        list[str], _about("Former public URLs, at which callers are told the new one.")
    ] = []
    trusted_proxies: Annotated[
        list[str], _about("Addresses or networks whose X-Forwarded headers count.")
    ] = []
    tls_cert: Annotated[str, _about("A PEM certificate chain, for serving HTTPS without a proxy.")] = ""
    tls_key: Annotated[str, _about("Its private key.")] = ""
    private_hosts: Annotated[
        list[str], _about("Hosts that may be fetched though private or plain HTTP.")
    ] = []
    rate_limit: Annotated[
        int, _about("Calls a minute for a connection; 0 turns off every rate limit.", ge=0)
    ] = 6000
    metrics_token: Annotated[str, _about("Serve `/metrics` to those who send this as a bearer token.")] = ""
    backup_dir: Annotated[str, _about("Back up to this folder daily, and keep seven.")] = ""
    search_language: Annotated[str, _about("The language whose word endings search ignores.")] = "english"

    open_registration: Annotated[
        bool, _about("Let anyone with a verified e-mail address make an account.")
    ] = False
    smtp_url: Annotated[str, _about("The server that sends mail, as `smtp://user:password@host:587`.")] = ""
    resend_api_key: Annotated[str, _about("Send mail through Resend instead.")] = ""
    resend_url: Annotated[str, _about("Where Resend's API is.")] = "https://api.resend.com"
    email_from: Annotated[str, _about("The address that mail comes from.")] = ""
    wake_user_id: Annotated[str, _about("The account of a connection that is woken by e-mail.")] = ""
    wake_connection_id: Annotated[str, _about("That connection.")] = ""
    wake_email: Annotated[str, _about("The account's verified address, where its notices go.")] = ""
    oidc_issuer: Annotated[str, _about("The issuer URL of an OpenID Connect provider to sign in with.")] = ""
    oidc_client_id: Annotated[str, _about("This server's client id there.")] = ""
    oidc_client_secret: Annotated[str, _about("Its secret, if it has one.")] = ""
    oidc_name: Annotated[str, _about("What the sign-in button calls the provider.")] = ""
    oauth_client_documents: Annotated[
        bool, _about("Fetch the metadata documents that OAuth clients name.")
    ] = True
    oauth: Annotated[OAuth, _about("`[[oauth.clients]]` in the file lists pre-registered clients.")] = OAuth()
    mcp: Annotated[Mcp, _about("`[mcp]` in the file lists the [gateway](gateway.md)'s servers.")] = Mcp()

    @property
    def folder(self) -> Path:
        return Path(self.data_dir)

    @property
    def issuer(self) -> str:
        """The OpenID provider. With or without a last slash, an issuer has the same discovery URL."""
        return self.oidc_issuer.rstrip("/")


_FIELDS = {field.name: field for field in msgspec.structs.fields(Settings)}


_NEEDS = (
    ("retired_urls", ["public_url"]),
    ("tls_cert", ["tls_key"]),
    ("tls_key", ["tls_cert"]),
    ("smtp_url", ["email_from"]),
    ("resend_api_key", ["email_from"]),
    ("wake_user_id", ["wake_connection_id"]),
    ("wake_connection_id", ["wake_email"]),
    ("wake_email", ["wake_user_id"]),
    ("oidc_issuer", ["oidc_client_id"]),
    ("oidc_client_id", ["oidc_issuer"]),
    ("open_registration", ["smtp_url", "resend_api_key", "oidc_issuer"]),
)


def variable_for(name: str) -> str:
    return name.upper() if name == "resend_api_key" else f"RYVNA_{name.upper()}"


def data_folder(flag: str | None) -> Path:
    chosen = flag or os.environ.get("RYVNA_DATA_DIR")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_data_path("ryvna")


def load_settings(**flags: Any) -> Settings:
    folder = data_folder(flags.pop("data_dir", None))
    file = folder / FILE_NAME
    values = {name: _checked(name, value, f"{name} in {file}") for name, value in _read(file).items()}
    for name in _FIELDS:
        if value := os.environ.get(variable_for(name)):
            values[name] = _checked(name, value, variable_for(name))
        if flags.get(name) is not None:
            values[name] = _checked(name, flags[name], "--" + name.replace("_", "-"))
    values["data_dir"] = str(folder)
    for name, needed in _NEEDS:
        if values.get(name) and not any(values.get(other) for other in needed):
            raise invalid(f"{variable_for(name)} also needs {' or '.join(map(variable_for, needed))}.")
    if values.get("smtp_url") and values.get("resend_api_key"):
        raise invalid("Set RYVNA_SMTP_URL or RESEND_API_KEY, not both.")
    return Settings(**values)


def read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise invalid(f"{file} is not TOML in UTF-8: {error}") from None


def _read(file: Path) -> dict[str, Any]:
    values = read_toml(file)
    valid = [name for name in _FIELDS if name != "data_dir"]
    for name in values:
        if name not in valid:
            raise invalid(f"Unknown setting {name!r} in {file}. The settings are: {', '.join(valid)}.")
    return values


def _checked(name: str, value: Any, source: str) -> Any:
    kind = _FIELDS[name].type
    if isinstance(value, str) and get_origin(kind.__origin__) is list:
        value = value.replace(",", " ").split()
    elif isinstance(value, str) and kind.__origin__ is bool:
        value = ConfigParser.BOOLEAN_STATES.get(value.lower(), value)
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


def _server_url(url: str, schemes: tuple[str, str], problem: str) -> SplitResult:
    """Python's own complaints about a URL quote parts of it, which may be a password."""
    with suppress(ValueError):
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        if parts.scheme in schemes and host and parts.port != 0 and not {"?", "#", " "} & set(url):
            return parts
    raise ValueError(problem)


def _smtp_url(url: str) -> str:
    problem = (
        "Expected smtp://user:password@host:587 or smtps://..., in ASCII, with any / ? # percent-encoded"
    )
    parts = _server_url(url.strip(), ("smtp", "smtps"), problem)
    if parts.path.strip("/") or not unquote(url).isascii():
        raise ValueError(problem)
    return url.strip()


def _provider_url(url: str) -> str:
    problem = "Expected a URL such as https://example.org, with no query or password"
    if "@" in _server_url(url.strip(), ("http", "https"), problem).netloc:
        raise ValueError(problem)
    return url.strip()


def _issuer(url: str) -> str:
    if "/.well-known/" in url:
        raise ValueError("Expected the issuer itself, which is the part before /.well-known/")
    return _provider_url(url)


def _sender(sender: str) -> str:
    found = getaddresses([sender])
    if len(found) != 1 or not re.fullmatch(r"[!-?A-~]+@[!-?A-~]+", found[0][1]) or not sender.isprintable():
        raise ValueError("Expected ryvna@example.org or Ryvna <ryvna@example.org>")
    return sender


def _token(token: str) -> str:
    if not re.fullmatch(r"[!-~]+", token.strip()):
        raise ValueError("Expected ASCII without spaces")
    return token.strip()


def _language(name: str) -> str:
    from ..core.search.analysis import LANGUAGES

    if name.lower() not in LANGUAGES:
        raise ValueError(f"Expected one of {', '.join(sorted(LANGUAGES))}")
    return name.lower()


_CLEANERS: dict[str, Any] = {
    "public_url": _origin,
    "retired_urls": lambda urls: [_origin(url.rstrip("/").removesuffix("/api/mcp")) for url in urls],
    "trusted_proxies": lambda networks: [str(ip_network(each, strict=False)) for each in networks],
    "allowed_hosts": _host_names,
    "private_hosts": _host_names,
    "search_language": _language,
    "backup_dir": lambda path: path and str(Path(path).expanduser().absolute()),
    "smtp_url": lambda url: url and _smtp_url(url),
    "resend_url": _provider_url,
    "resend_api_key": lambda key: key and _token(key),
    "email_from": lambda sender: sender and _sender(sender.strip()),
    "oidc_issuer": lambda url: url and _issuer(url),
}
