"""The pages behind mailed links. Fetching one shows a form, and only sending that form spends the link."""

from datetime import datetime

import quart

from ryvna_storage import Transaction

from ...core.errors import RyvnaError
from ...core.identity import mailed, passwords, sessions
from ...core.identity.links import Link, Purpose
from ...core.identity.records import Account
from .context import field, site
from .join import ask_for_link
from .login import welcome
from .rendering import page

blueprint = quart.Blueprint("recovery", __name__)


@blueprint.route("/forgot", methods=["GET", "POST"])
async def forgot() -> quart.Response:
    return ask_for_link("forgot.html", mailed.ask_to_reset)


@blueprint.route("/reset/<secret>", methods=["GET", "POST"])
async def reset(secret: str) -> quart.Response:
    account, link = _followed(secret, "reset")
    if quart.request.method != "POST":
        return page("reset.html", account=account)
    try:
        password_hash = await site().sign_ins.hash(field("password"), link.secret_digest)
    except RyvnaError as error:
        return page("reset.html", error, account=account)

    def change(tx: Transaction, now: datetime) -> str:
        owner, _ = mailed.follow(tx, now, secret, "reset")
        passwords.change(owner, password_hash)
        return sessions.begin(owner)

    return welcome(account.id, await site().service.write(change))


@blueprint.route("/verify/<secret>", methods=["GET", "POST"])
async def verify(secret: str) -> quart.Response:
    account, link = _followed(secret, "verification")
    confirmed = quart.request.method == "POST"
    if confirmed:
        await site().service.write(lambda tx, now: mailed.verify(tx, now, secret))
    return page("verify.html", handle=account.handle, email=link.email, confirmed=confirmed)


def _followed(secret: str, purpose: Purpose) -> tuple[Account, Link]:
    service = site().service
    with service.store.read() as tx:
        owner, link = mailed.follow(tx, service.clock(), secret, purpose)
    return owner.account, link
