"""Making a profile, from an API key or by OAuth in the person's browser."""

import json
import os
import queue
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

from .. import profile
from ..access import MCP_PATH
from ..calls import Client
from ..errors import ClientError
from . import saved
from .saved import Grant, Profile

SCOPES = ("profile:read", "messages:read", "messages:write")
CONSENT_SECONDS = 600


def log_in(
    path: Path, origin: str, replace: bool, get_access: Callable[[Client], tuple[str, Grant | None]]
) -> tuple[Profile | None, Profile]:
    """The old profile and the new. The old one stays as it is unless the new one is checked and saved."""
    with profile.locked(path, saved.in_use(path)), closing(Client(origin, "")) as anonymous:
        old = saved.load(path) if os.path.lexists(path) else None
        if old and not replace:
            raise ClientError(f"{path} is already signed in as {old.handle}. Add --replace to sign in anew.")
        bearer, grant = get_access(anonymous)
        try:
            new = _identified(origin, bearer, grant)
            if old and new.account_id != old.account_id:
                raise ClientError(
                    f"{path} belongs to the account {old.handle} at {old.url}, and you signed in to another. "
                    "Use the same account, or another profile with --config."
                )
            new.save(path)
        except (ClientError, OSError):
            if grant:
                with suppress(ClientError):
                    saved.oauth_request(
                        anonymous, "/oauth/revoke", client_id=grant.client_id, token=grant.refresh_token
                    )
            raise
        return old, new


def _identified(origin: str, bearer: str, grant: Grant | None) -> Profile:
    with closing(Client(origin, bearer)) as client:
        me = client.call("account_get")
    account, connection = me["account"], me["connection"]
    if missing := [scope for scope in SCOPES if scope not in connection["scopes"]]:
        raise ClientError(f"The channel needs {' and '.join(missing)}. Give it full access, not read only.")
    return Profile(
        origin, account["account_id"], account["handle"], connection["connection_id"], bearer, grant
    )


def by_oauth(client: Client, show: Callable[[str], None]) -> tuple[str, Grant]:
    from authlib.oauth2.rfc7636 import create_s256_code_challenge

    match saved.json_request(client, "GET", "/.well-known/oauth-authorization-server", {}):
        case {"issuer": str(issuer), "authorization_endpoint": str(endpoint)}:
            pass
        case _:
            raise client.not_ryvna()
    state, verifier = secrets.token_urlsafe(16), secrets.token_urlsafe(48)
    with _callback(state) as (redirect_uri, answers):
        client_id = _register(client, redirect_uri)
        both = {"redirect_uri": redirect_uri, "resource": issuer + MCP_PATH}
        asking = {"response_type": "code", "client_id": client_id, "scope": " ".join(SCOPES), "state": state}
        proof = {"code_challenge": create_s256_code_challenge(verifier), "code_challenge_method": "S256"}
        show(f"{endpoint}?{urlencode(asking | both | proof)}")
        try:
            answer = answers.get(timeout=CONSENT_SECONDS)
        except queue.Empty:
            raise ClientError("Nobody allowed the channel within ten minutes. Run this again.") from None
    if answer.get("iss") != issuer:
        raise ClientError(f"The answer did not come from {issuer}. Run this again.")
    if "code" not in answer:
        raise ClientError("The channel was not allowed, and nothing was saved.", answer.get("error"))
    return saved.tokens(
        client,
        client_id,
        grant_type="authorization_code",
        code=answer["code"],
        code_verifier=verifier,
        **both,
    )


def _register(client: Client, redirect_uri: str) -> str:
    metadata = {
        "client_name": "Claude Code channel",
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "token_endpoint_auth_method": "none",
    }
    headers = {"content-type": "application/json"}
    match saved.json_request(client, "POST", "/oauth/register", headers, json.dumps(metadata).encode()):
        case {"client_id": str(client_id)}:
            return client_id
    raise client.not_ryvna()


@contextmanager
def _callback(state: str) -> Iterator[tuple[str, queue.SimpleQueue[dict[str, str]]]]:
    """A redirect URI on loopback, and the answers that come to it with the right state."""
    answers: queue.SimpleQueue[dict[str, str]] = queue.SimpleQueue()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            path, _, query = self.path.partition("?")
            answer = dict(parse_qsl(query))
            if path != "/callback" or not secrets.compare_digest(
                answer.get("state", "").encode(), state.encode()
            ):
                self.send_error(400, "This is not the answer to the sign-in that is waiting")
                return
            text = b"You can close this page. The terminal says how the sign-in went.\n"
            self.send_response(200)
            self.send_header("Content-Type", "text/plain")
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            with suppress(OSError):
                self.wfile.write(text)
            answers.put(answer)

        def log_message(self, *_: object) -> None:
            """The request line holds the code."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.server_port}/callback", answers
        finally:
            listener.shutdown()
