"""The settings page for a person's password and e-mail address."""

from collections.abc import Callable

import quart

from ...core.calls.call import Call
from ...core.errors import RyvnaError, invalid
from ...core.identity import accounts, mailed, passwords, sessions
from ...core.identity.mailed import Letter
from . import guards, visitor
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
    await _require_proof()
    password_hash = await site().sign_ins.hash(password, account_id)

    def change(owner: Call) -> str:
        passwords.change(owner, password_hash)
        return sessions.begin(owner)

    return welcome(account_id, await visitor.write(change), f"{PATH}?done=password")


@blueprint.post("/email")
async def change_email() -> quart.Response:
    email = field("email")
    await _require_proof()
    if site().service.mailer:
        return await _mail(lambda owner: mailed.ask_to_verify(owner, email))
    await visitor.write(lambda owner: accounts.set_email(owner, email, verified=False))
    return redirect(f"{PATH}?done=email")


@blueprint.post("/verify")
async def verify_email() -> quart.Response:
    return await _mail(lambda owner: mailed.ask_to_verify(owner, owner.account.email))


@blueprint.errorhandler(RyvnaError)
async def show_refusal(error: RyvnaError) -> quart.Response:
    return _page(error) if visitor.account() else await guards.refuse(error)


async def _require_proof() -> None:
    """A borrowed browser is not enough to take an account over."""
    account_id = visitor.caller().connection.account_id
    stored = visitor.read(lambda owner: passwords.hash_of(owner.tx, account_id))
    if stored is None:
        visitor.read(lambda owner: sessions.require_fresh(owner.credential, owner.now))
    elif not await site().sign_ins.matches(stored, field("current_password"), account_id):
        raise invalid("That is not your present password.")


async def _mail(ask: Callable[[Call], Letter]) -> quart.Response:
    letters = site().letters
    letters.mailer().send_soon(letters.written(await visitor.write(ask)))
    return redirect(f"{PATH}?done=mailed")


def _page(error: RyvnaError | None = None) -> quart.Response:
    has_password = visitor.read(lambda owner: passwords.hash_of(owner.tx, owner.account.id) is not None)
    done = quart.request.args.get("done")
    return page("sign_in_methods.html", error, has_password=has_password, done=done, **ways_in())
