"""The programs that ask for access.

Registering stores nothing: the id that a client is given is its own description, signed. So strangers can
register all they like without filling the disk or crowding anyone out. A client is stored once a person has
allowed it, and for as long as it stays in use.
"""

import re
import secrets
from base64 import urlsafe_b64decode, urlsafe_b64encode
from datetime import datetime, timedelta
from hmac import compare_digest
from typing import Literal

import msgspec
from msgspec.structs import replace

from ryvna_storage import Record, Table, Transaction

from ..calls import tokens
from ..errors import invalid
from ..expiry import Expiry
from ..ids import digest, new_secret
from ..schema import SCHEMA
from . import redirects

UNUSED_LIFETIME = timedelta(days=90)
# The id travels in URLs.
LONGEST_ID = 2000
SECRET_METHODS = ("client_secret_basic", "client_secret_post")

_PURPOSE = "oauth client"
_DOCUMENT_URL = re.compile(r"https://[A-Za-z0-9.:\[\]_-]+/[A-Za-z0-9._~:/?@!$&'()*+,;=%-]{1,500}")


class Client(Record, frozen=True):
    id: str
    # Who vouches for its name: the operator, the host of its metadata document, or only itself.
    source: Literal["operator", "document", "itself"]
    name: str
    redirect_uris: tuple[str, ...]
    # Empty for a public client.
    secret_digest: str = ""

    def redirects_to(self, uri: str) -> bool:
        return any(redirects.matches(registered, uri) for registered in self.redirect_uris)

    def has_secret(self, secret: str) -> bool:
        return compare_digest(self.secret_digest, digest(secret))


class Metadata(msgspec.Struct):
    """What matters here of RFC 7591's description of a client. All get the same grant types and scopes."""

    client_id: str | None = None
    client_name: str | None = None
    redirect_uris: list[str] | None = None
    token_endpoint_auth_method: str | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None

    @property
    def name(self) -> str:
        """Without the invisible characters that could disguise it."""
        words = "".join(c for c in (self.client_name or "")[:1000] if c.isprintable() or c.isspace()).split()
        return " ".join(words)[:100]

    def allowed_redirects(self) -> tuple[str, ...]:
        """One that is not allowed is left out, since the client may well be using another."""
        allowed = tuple(filter(redirects.is_allowed, dict.fromkeys(self.redirect_uris or ())))
        if not allowed:
            raise invalid(f"The client lists no redirect URI that can be used. {redirects.RULE}")
        return allowed


class _Kept(Record, frozen=True):
    client: Client
    until: datetime


_KEPT: Table[tuple[str], _Kept] = SCHEMA.table("oauth_clients", _Kept)


def register(signing_key: bytes, now: datetime, metadata: Metadata) -> tuple[Client, str | None]:
    """The client, and its secret if it asked for one."""
    secret = new_secret("ryvna_client_") if metadata.token_endpoint_auth_method in SECRET_METHODS else None
    unique = secrets.token_hex(4)
    client = Client(
        unique, "itself", metadata.name, metadata.allowed_redirects(), digest(secret) if secret else ""
    )
    packed = urlsafe_b64encode(msgspec.msgpack.encode(client)).decode().rstrip("=")
    client_id = tokens.seal(signing_key, _PURPOSE, (packed,), now + UNUSED_LIFETIME)
    if len(client_id) > LONGEST_ID:
        raise invalid("The redirect URIs are too long. Together they can have about 1,000 characters.")
    return replace(client, id=client_id), secret


def find(tx: Transaction, signing_key: bytes, now: datetime, client_id: str) -> Client | None:
    """One that is in use, or that registered lately."""
    if kept := _KEPT.get(tx, (digest(client_id),)):
        return kept.client
    if sealed := tokens.unseal(signing_key, _PURPOSE, client_id, now):
        return replace(msgspec.msgpack.decode(urlsafe_b64decode(f"{sealed[0]}=="), type=Client), id=client_id)
    return None


def is_document_url(client_id: str) -> bool:
    return bool(_DOCUMENT_URL.fullmatch(client_id)) and {".", ".."}.isdisjoint(client_id.split("/"))


def from_document(url: str, document: bytes) -> Client:
    try:
        metadata = msgspec.json.decode(document, type=Metadata)
    except (ValueError, RecursionError):
        raise invalid(f"{url} is not a client metadata document.") from None
    if metadata.client_id != url or not metadata.name:
        raise invalid(f"The document at {url} must give that URL as its client_id, and a client_name.")
    # ChatGPT names private_key_jwt, and lists none among the others that it can use.
    methods = [
        metadata.token_endpoint_auth_method or "none",
        *(metadata.token_endpoint_auth_methods_supported or ()),
    ]
    if "none" not in methods:
        raise invalid(f"The client at {url} must support the token endpoint authentication method none.")
    return Client(url, "document", metadata.name, metadata.allowed_redirects())


def keep(tx: Transaction, client: Client, until: datetime) -> None:
    """Know the client until then at least. The operator's own are known only while the settings list them."""
    if client.source == "operator":
        return
    name = digest(client.id)
    kept = _KEPT.get(tx, (name,))
    _KEPT.put(tx, (name,), _Kept(client, max(until, kept.until) if kept else until))
    if kept is None:
        _EXPIRY.schedule(tx, until, name)


def _forget_if_unused(tx: Transaction, now: datetime, name: str) -> None:
    kept = _KEPT.get(tx, (name,))
    if kept and kept.until > now:
        _EXPIRY.schedule(tx, kept.until, name)
    else:
        _KEPT.delete(tx, (name,))


_EXPIRY = Expiry("oauth client", _forget_if_unused)
