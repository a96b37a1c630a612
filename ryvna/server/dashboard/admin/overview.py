"""Admin: the people on this server, invitations, and its health."""

import shutil
from datetime import timedelta

import quart

from ....core import backups, quotas
from ....core.calls.call import Call
from ....core.errors import RyvnaError
from ....core.identity import administration
from ....core.ids import digest, new_id
from ....service.urls import MCP_PATH, reachable_at
from ...cookies import read_cookie
from ...pages import visitor
from ...pages.context import arrival, field, set_cookie, site
from ...pages.login import ways_in
from ...pages.rendering import page, redirect

PEOPLE_A_PAGE = 50
# Carries a new invitation's link across the redirect, to the one page that shows it.
_NEW_LINK = "ryvna_invitation"

blueprint = quart.Blueprint("admin", __name__, url_prefix="/admin")


@blueprint.get("")
async def people() -> quart.Response:
    after = quart.request.args.get("cursor", "")

    def look(admin: Call) -> dict[str, object]:
        rest = [account for account in administration.everyone(admin) if account.handle > after]
        shown = [(account, quotas.usage_of(admin.tx, account.id)) for account in rest[:PEOPLE_A_PAGE]]
        cursor = rest[PEOPLE_A_PAGE - 1].handle if len(rest) > PEOPLE_A_PAGE else None
        return {"people": shown, "cursor": cursor}

    return page("admin/people.html", None, **visitor.read(look))


@blueprint.get("/invitations")
async def invitations() -> quart.Response:
    response = _invitations(new_secret=read_cookie(arrival(), _NEW_LINK) or "")
    set_cookie(response, _NEW_LINK, "", timedelta())
    return response


@blueprint.post("/invitations")
async def invite() -> quart.Response:
    email, key = field("email").strip() or None, field("idempotency_key")
    try:
        path = await visitor.write(lambda admin: administration.invite(admin, email, key))
    except RyvnaError as error:
        return _invitations(error)
    response = redirect("/admin/invitations")
    set_cookie(response, _NEW_LINK, path.removeprefix("/join/"), timedelta(minutes=1))
    return response


@blueprint.post("/invitations/cancel")
async def cancel_invitation() -> quart.Response:
    invitation = field("invitation")
    await visitor.write(lambda admin: administration.cancel_invitation(admin, invitation))
    return redirect("/admin/invitations")


def _invitations(error: RyvnaError | None = None, new_secret: str = "") -> quart.Response:
    waiting = visitor.read(administration.invitations)
    is_open = digest(new_secret) in (link.secret_digest for link in waiting)
    new_link = f"{arrival().origin}/join/{new_secret}" if is_open else None
    return page("admin/invitations.html", error, invitations=waiting, new_link=new_link, key=new_id("form"))


@blueprint.get("/health")
async def health() -> quart.Response:
    service, origin, issuer_at = site().service, arrival().origin, site().addresses.oauth_issuer
    settings = service.settings
    usages = visitor.read(
        lambda admin: [quotas.usage_of(admin.tx, account.id) for account in administration.everyone(admin)]
    )
    _, port = quart.request.scope["server"] or ("", None)
    return page(
        "admin/health.html",
        None,
        started_at=service.started_at,
        uptime=service.clock() - service.started_at,
        accounts=len(usages),
        store_bytes=sum(each.stat().st_size for each in (settings.folder / "store").iterdir()),
        file_bytes=sum(usage.file_bytes for usage in usages),
        disk=shutil.disk_usage(settings.folder),
        backup=visitor.read(lambda admin: backups.standing(admin.tx, admin.now, settings.backup_dir)),
        daily_folder=settings.backup_dir,
        urls=reachable_at(settings, port or settings.port),
        public_url=settings.public_url,
        mcp_url=origin + MCP_PATH,
        oauth=issuer_at(origin) is not None,
        oauth_home=issuer_at(settings.public_url or origin),
        **ways_in(),
    )
