"""Making an account: by the setup link, by invitation, or by registering."""

from datetime import datetime

import quart

from ryvna_storage import Transaction

from ...core.errors import RyvnaError, not_found
from ...core.identity import joining, mailed, passwords, sessions
from ...core.identity.links import Link
from ...core.identity.mailed import Letter
from ...service.mail.letters import Ask
from ..addresses import network_of
from .context import arrival, field, site
from .login import ways_in, welcome
from .rendering import page

blueprint = quart.Blueprint("join", __name__)


@blueprint.route("/setup/<secret>", methods=["GET", "POST"])
@blueprint.route("/join/<secret>", methods=["GET", "POST"])
async def join(secret: str) -> quart.Response:
    service = site().service
    with service.store.read() as tx:
        link = joining.admission(tx, service.clock(), secret, service.settings.open_registration)
    error = None
    if quart.request.method == "POST":
        try:
            return await _make_account(secret, link)
        except RyvnaError as refusal:
            error = refusal
    return page("join.html", error, link=link, secret=secret, **ways_in())


async def _make_account(secret: str, link: Link) -> quart.Response:
    service = site().service
    handle, email, name = field("handle").strip(), field("email"), field("display_name").strip()
    password_hash = await site().sign_ins.hash(field("password"), link.secret_digest)

    def make(tx: Transaction, now: datetime) -> tuple[str, str, Letter | None]:
        unspent = joining.admission(tx, now, secret, service.settings.open_registration)
        owner = joining.join(tx, now, unspent, handle, email, name)
        passwords.store(owner, password_hash)
        to_verify = service.mailer and not owner.account.email_verified
        letter = mailed.ask_to_verify(owner, owner.account.email) if to_verify else None
        return owner.account.id, sessions.begin(owner), letter

    account_id, cookie, letter = await service.write(make)
    if letter:
        site().letters.send(letter)
    if link.purpose == "setup" and field("model"):
        service.model.ask_to_install()
    return welcome(account_id, cookie)


@blueprint.route("/register", methods=["GET", "POST"])
async def register() -> quart.Response:
    if not site().service.settings.open_registration:
        raise not_found("page", "Accounts here are by invitation. Ask the server's administrator.")
    return ask_for_link("register.html", mailed.ask_to_register)


def ask_for_link(template: str, ask: Ask) -> quart.Response:
    asked = quart.request.method == "POST"
    try:
        if asked:
            site().letters.request(ask, field("email"), network_of(arrival().client))
    except RyvnaError as error:
        return page(template, error, asked=False, **ways_in())
    return page(template, None, asked=asked, **ways_in())
