"""Signing in with an OpenID provider. A sign-in under way lives in a signed cookie, so a stranger stores nothing."""

import secrets
from base64 import urlsafe_b64decode, urlsafe_b64encode
from dataclasses import dataclass
from datetime import datetime, timedelta
from hmac import compare_digest
from typing import TYPE_CHECKING, TypeVar, cast

import msgspec
import quart
from quart.blueprints import BlueprintSetupState

from ryvna_storage import Transaction

from ...core.calls import tokens
from ...core.errors import RyvnaError, invalid, not_found
from ...core.identity import joining, openid, sessions
from ...core.identity.links import Link
from ...core.identity.openid import Proof
from ...service.throttle import Throttle
from ..addresses import network_of
from ..cookies import read_cookie
from . import guards, visitor
from .context import arrival, field, set_cookie, site
from .login import DEVICE, ways_in, welcome
from .rendering import local_path, page, redirect

if TYPE_CHECKING:
    from ...service.identity.provider import Provider

COOKIE = "ryvna_oidc"
LIFETIME = timedelta(minutes=15)
# Browsers drop a cookie of over 4096 bytes.
LONGEST_COOKIE = 4000

blueprint = quart.Blueprint("oidc", __name__, url_prefix="/oidc")


def _random() -> str:
    return secrets.token_urlsafe(32)


class Attempt(msgspec.Struct, array_like=True):
    next: str
    started: float
    invitation: str = ""
    # To link rather than sign in: the digest of the browser sign-in that asked.
    linking: str = ""
    state: str = msgspec.field(default_factory=_random)
    nonce: str = msgspec.field(default_factory=_random)
    verifier: str = msgspec.field(default_factory=_random)


class Newcomer(msgspec.Struct, array_like=True):
    next: str
    invitation: str
    proof: Proof


Step = TypeVar("Step", Attempt, Newcomer)


@dataclass(frozen=True)
class _Limits:
    visits: Throttle
    # Counted in the writer's thread alone.
    registrations: Throttle


@blueprint.record
def _set_limits(state: BlueprintSetupState) -> None:
    service = state.app.extensions["ryvna"].service
    state.app.extensions["oidc"] = _Limits(service.throttle(30, 60), service.throttle(10, 3600))


def _limits() -> _Limits:
    return cast(_Limits, quart.current_app.extensions["oidc"])


@blueprint.errorhandler(RyvnaError)
async def show_refusal(error: RyvnaError) -> quart.Response:
    return await guards.refuse(error) if error.code.status == 401 else page("oidc_problem.html", error)


@blueprint.get("/start")
async def start() -> quart.Response:
    service, asked = site().service, quart.request.args
    if invitation := asked.get("invitation", ""):
        with service.store.read() as tx:
            joining.admission(tx, service.clock(), invitation, service.settings.open_registration)
    return await _leave(Attempt(local_path(asked.get("next")), service.clock().timestamp(), invitation))


async def start_linking(back: str) -> quart.Response:
    return await _leave(
        Attempt(back, site().service.clock().timestamp(), linking=visitor.caller().credential)
    )


async def _leave(attempt: Attempt) -> quart.Response:
    url = await _provider().authorization_url(
        attempt.state, attempt.nonce, attempt.verifier, afresh=bool(attempt.linking)
    )
    return _keep(redirect(url), attempt)


@blueprint.get("/callback")
async def callback() -> quart.Response:
    service, answer, attempt = site().service, quart.request.args, _kept(Attempt)
    # Some providers leave the state out of a refusal, which changes nothing here.
    if "error" in answer or not answer.get("code"):
        raise invalid("The sign-in was cancelled, or the provider refused it. Nothing was changed.")
    if not compare_digest(answer.get("state", "").encode(), attempt.state.encode()):
        raise _lost()
    if attempt.linking and attempt.linking != visitor.caller().credential:
        raise _lost()
    since = attempt.started if attempt.linking else None
    proof = await _provider().prove(answer["code"], attempt.nonce, attempt.verifier, signed_in_since=since)
    if attempt.linking:
        await visitor.write(lambda owner: openid.link(owner, proof))
        return _finish(redirect(attempt.next))

    def sign_in(tx: Transaction, now: datetime) -> tuple[str, str] | None:
        owner = openid.holder(tx, now, proof)
        return (owner.account.id, sessions.begin(owner)) if owner else None

    if signed_in := await service.write(sign_in):
        return _finish(welcome(*signed_in, attempt.next))
    return _keep(redirect("/oidc/join"), Newcomer(attempt.next, attempt.invitation, proof))


@blueprint.route("/join", methods=["GET", "POST"])
async def join() -> quart.Response:
    service, newcomer, registrations = site().service, _kept(Newcomer), _limits().registrations
    proof, chosen = newcomer.proof, (field("handle").strip(), field("email"), field("display_name").strip())

    def admission(tx: Transaction, now: datetime) -> Link | None:
        return openid.admission(tx, now, proof, newcomer.invitation, service.settings.open_registration)

    def make(tx: Transaction, now: datetime) -> tuple[str, str]:
        admitting = admission(tx, now)
        owner = openid.join(tx, now, proof, admitting, *chosen)
        if admitting is None:
            registrations.count("everyone", now)
        return owner.account.id, sessions.begin(owner)

    with service.store.read() as tx:
        settled = openid.settled_email(proof, admission(tx, service.clock()))
    error = None
    if quart.request.method == "POST":
        try:
            return _finish(welcome(*await service.write(make), newcomer.next))
        except RyvnaError as refusal:
            error = refusal
    return page("oidc_join.html", error, settled_email=settled, email=proof.email, **ways_in())


def _provider() -> "Provider":
    """Each use costs the provider requests, so it is counted."""
    service = site().service
    if not service.settings.issuer:
        raise not_found("sign-in provider", "Sign in with your password.")
    # A browser that has signed in before has an allowance that no stranger can use up.
    device = read_cookie(arrival(), DEVICE) or ""
    known = tokens.unseal(service.runtime.signing_key, "device", device, service.clock())
    _limits().visits.count(str(known or network_of(arrival().client)), service.clock())
    # Most servers have no provider, and never pay for loading its client.
    from ...service.identity.provider import Provider

    return Provider(service, f"{arrival().origin}/oidc/callback")


def _keep(response: quart.Response, step: Attempt | Newcomer) -> quart.Response:
    service = site().service
    packed = urlsafe_b64encode(msgspec.msgpack.encode(step)).decode()
    sealed = tokens.seal(
        service.runtime.signing_key, _purpose(type(step)), (packed,), service.clock() + LIFETIME
    )
    if len(sealed) > LONGEST_COOKIE:
        raise invalid(
            "The link that you followed is too long to come back to. Sign in first, then open it again."
        )
    set_cookie(response, COOKIE, sealed, LIFETIME)
    return response


def _kept(kind: type[Step]) -> Step:
    service, sealed = site().service, read_cookie(arrival(), COOKIE) or ""
    values = tokens.unseal(service.runtime.signing_key, _purpose(kind), sealed, service.clock())
    if values is None:
        raise _lost()
    return msgspec.msgpack.decode(urlsafe_b64decode(str(values[0])), type=kind)


def _purpose(kind: type) -> str:
    return f"oidc {kind.__name__} {site().service.settings.issuer}"


def _finish(response: quart.Response) -> quart.Response:
    set_cookie(response, COOKIE, "", timedelta())
    return response


def _lost() -> RyvnaError:
    return invalid("This sign-in began in another browser or tab, or over 15 minutes ago. Start again.")
