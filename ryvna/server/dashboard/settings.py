"""Settings: the profile, and deleting the account. Sign-in methods and the export have modules of their own."""

import quart

from ...core import erasure
from ...core.calls.call import Call
from ...core.errors import RyvnaError, invalid
from ...core.identity import accounts, passwords, suspension
from ..pages import guards, visitor
from ..pages.context import field
from ..pages.rendering import page, redirect
from ..pages.sign_in_methods import require_proof

blueprint = quart.Blueprint("settings", __name__, url_prefix="/settings")


@blueprint.get("")
async def show() -> quart.Response:
    return _page()


@blueprint.post("/profile")
async def save_profile() -> quart.Response:
    name = field("display_name")
    await visitor.write(lambda owner: accounts.set_display_name(owner, name))
    return redirect("/settings?done=profile")


@blueprint.post("/delete")
async def delete_account() -> quart.Response:
    handle = visitor.read(lambda owner: owner.account.handle)
    if field("handle").strip().removeprefix("@").lower() != handle:
        raise invalid(f"Nothing was deleted. To confirm, type your handle: {handle}")
    await require_proof()
    await visitor.write(erasure.begin)
    return visitor.forget(redirect("/settings/deleted"))


@blueprint.get("/deleted")
async def farewell() -> quart.Response:
    return redirect("/settings") if visitor.account() else page("settings/deleted.html")


@blueprint.errorhandler(RyvnaError)
async def show_refusal(error: RyvnaError) -> quart.Response:
    return _page(error) if visitor.account() else await guards.refuse(error)


def _page(error: RyvnaError | None = None) -> quart.Response:
    def look(owner: Call) -> dict[str, bool]:
        return {
            "has_password": passwords.hash_of(owner.tx, owner.account.id) is not None,
            "last_admin": suspension.is_last_administrator(owner),
        }

    return page("settings/account.html", error, done=quart.request.args.get("done"), **visitor.read(look))
