"""The settings page for a person's password and e-mail address."""

import quart

from ...core.calls.call import Call
from ...core.errors import RyvnaError, invalid
from ...core.identity import accounts, mailed, openid, passwords, sessions
from . import guards, oidc, visitor
from .context import field, site
from .login import ways_in, welcome
from .rendering import page, redirect

PATH = "/settings/sign-in"

blueprint = quart.Blueprint("sign_in_methods", __name__, url_prefix=PATH)


@blueprint.get("")
async def show() -> quart.Response:
    return _page()


@blueprint.post("/password")
async def change_password() -> quart.Response:
    account_id, password = visitor.caller().connection.account_id, passwords.checked(field("password"))
    await require_proof()
    password_hash = await site().sign_ins.hash(password, account_id)

    def change(owner: Call) -> str:
        passwords.change(owner, password_hash)
        return sessions.begin(owner)

    return welcome(account_id, await visitor.write(change), f"{PATH}?done=password")


@blueprint.post("/email")
async def change_email() -> quart.Response:
    email = field("email")
    await require_proof()
    if site().service.mailer:
        return await _send_verification(email)
    await visitor.write(lambda owner: accounts.set_email(owner, email, verified=False))
    return redirect(f"{PATH}?done=email")


@blueprint.post("/verify")
async def verify_email() -> quart.Response:
    return await _send_verification(visitor.read(lambda owner: owner.account.email))


@blueprint.post("/link")
async def link_provider() -> quart.Response:
    await require_proof()
    return await oidc.start_linking(PATH)


@blueprint.post("/unlink")
async def unlink_provider() -> quart.Response:
    identity_id, issuer = field("identity"), site().service.settings.issuer
    await require_proof()

    def unlink(owner: Call) -> str:
        openid.unlink(owner, identity_id, issuer)
        return sessions.begin(owner)

    return visitor.remember(redirect(PATH), await visitor.write(unlink))


@blueprint.errorhandler(RyvnaError)
async def show_refusal(error: RyvnaError) -> quart.Response:
    return _page(error) if visitor.account() else await guards.refuse(error)


async def require_proof() -> None:
    """A borrowed browser is not enough to take an account over."""
    account_id = visitor.caller().connection.account_id
    stored = visitor.read(lambda owner: passwords.hash_of(owner.tx, account_id))
    if stored is None:
        visitor.read(lambda owner: sessions.require_fresh(owner.credential, owner.now))
    elif not await site().sign_ins.matches(stored, field("current_password"), account_id):
        raise invalid("That is not your present password.")


async def _send_verification(email: str) -> quart.Response:
    site().letters.count_verification(visitor.caller().connection.account_id, email)
    site().letters.send(await visitor.write(lambda owner: mailed.ask_to_verify(owner, email)))
    return redirect(f"{PATH}?done=mailed")


def _page(error: RyvnaError | None = None) -> quart.Response:
    has_password = visitor.read(lambda owner: passwords.hash_of(owner.tx, owner.account.id) is not None)
    done = quart.request.args.get("done")
    issuer = site().service.settings.issuer
    identities = visitor.read(
        lambda owner: [
            (each, openid.is_last_way_in(owner, each, issuer)) for each in openid.of_account(owner)
        ]
    )
    values = {"has_password": has_password, "done": done, "issuer": issuer, "identities": identities}
    response = page("sign_in_methods.html", error, **values, **ways_in())
    if issuer:
        response.headers["Content-Security-Policy"] = guards.POLICY
    return response
