"""The channel's profile, and the client that it signs in."""

import json
import shlex
import threading
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode

import msgspec
from msgspec import Meta

from ...core.errors import Code
from .. import profile
from ..access import origin_of
from ..calls import Client, Data
from ..errors import ClientError

Secret = Annotated[str, Meta(pattern=r"\A[!-~]+\Z")]

_SIGNED_OUT = (Code.CONNECTION_REVOKED.name, Code.INVALID_CREDENTIAL.name, "invalid_grant", "invalid_client")


class Grant(msgspec.Struct, frozen=True):
    client_id: str
    refresh_token: Secret


class Profile(msgspec.Struct, frozen=True):
    url: str
    account_id: str
    handle: str
    connection_id: str
    # An API key, or an access token that `oauth` renews.
    bearer: Secret
    oauth: Grant | None = None

    def public(self) -> Data:
        means = "oauth" if self.oauth else "api_key"
        return {"url": self.url, "handle": self.handle, "connection_id": self.connection_id, "means": means}

    def save(self, path: Path) -> None:
        profile.save(path, msgspec.to_builtins(self))


def load(path: Path) -> Profile:
    found = profile.load(path)
    if found is None:
        raise ClientError(f"There is no profile at {path}. Run `ryvna channel login --url URL`.")
    try:
        saved = msgspec.convert(found, Profile)
        return msgspec.structs.replace(saved, url=origin_of(saved.url))
    except (msgspec.ValidationError, ClientError):
        raise profile.damaged(path) from None


def marks_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.marks")


def in_use(path: Path) -> str:
    return f"Another process is using {path}. Stop it, or give this session its own profile with --config."


def oauth_request(client: Client, path: str, **fields: str) -> Data:
    form = {"content-type": "application/x-www-form-urlencoded"}
    return json_request(client, "POST", path, form, urlencode(fields).encode())


def json_request(
    client: Client, method: str, path: str, headers: dict[str, str], body: bytes | None = None
) -> Data:
    with client.request(method, path, headers, body) as response:
        try:
            return dict(json.loads(response.data))
        except (ValueError, TypeError):
            raise client.not_ryvna() from None


def tokens(client: Client, client_id: str, **fields: str) -> tuple[str, Grant]:
    match oauth_request(client, "/oauth/token", client_id=client_id, **fields):
        case {"access_token": str(access_token), "refresh_token": str(refresh_token)}:
            return access_token, Grant(client_id, refresh_token)
    raise client.not_ryvna()


class SignedIn(Client):
    """Renews its token when the server refuses it, which needs no clock. Only the lock's holder may renew."""

    def __init__(self, path: Path, may_renew: bool = True) -> None:
        self.saved = load(path)
        super().__init__(self.saved.url, self.saved.bearer)
        self._path, self._may_renew = path, may_renew
        self._renewing = threading.Lock()

    def call_once(self, operation: str, /, **arguments: Any) -> Data:
        try:
            used = self.saved
            try:
                return super().call_once(operation, **arguments)
            except ClientError as error:
                if error.code != Code.INVALID_CREDENTIAL.name or not used.oauth:
                    raise
            self._renew(used, used.oauth)
            return super().call_once(operation, **arguments)
        except ClientError as error:
            if error.code not in _SIGNED_OUT:
                raise
            code = error.code if error.code in Code.__members__ else Code.INVALID_CREDENTIAL.name
            raise ClientError(
                f"The channel's connection is revoked or has expired. Run `{self.login_command()}`.", code
            ) from None

    def login_command(self) -> str:
        """It names the profile, or it would replace another session's."""
        options = ["--url", self.origin, "--config", str(self._path)]
        means = [] if self.saved.oauth else ["--key-stdin"]
        return shlex.join(["ryvna", "channel", "login", "--replace", *options, *means])

    def _renew(self, refused: Profile, grant: Grant) -> None:
        with self._renewing:
            if self.saved is not refused:
                return
            if not self._may_renew:
                raise ClientError("The running channel has not renewed its token yet. Try again in a minute.")
            bearer, grant = tokens(
                self, grant.client_id, grant_type="refresh_token", refresh_token=grant.refresh_token
            )
            renewed = msgspec.structs.replace(refused, bearer=bearer, oauth=grant)
            # Saved first. If that fails, the old refresh token is good for another hour.
            renewed.save(self._path)
            self.credential = {"authorization": f"Bearer {bearer}"}
            self.saved = renewed
