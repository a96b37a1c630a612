"""Home: what is new, who is listening, how full the account is, and what to set up next."""

from datetime import date
from typing import Any

import quart

from ...core import backups, quotas
from ...core.activity import recent_days
from ...core.calls.call import Call
from ...core.contacts.records import CONTACTS
from ...core.identity import connections
from ...core.messages import mailbox
from ...service.urls import MCP_PATH
from ..pages import visitor
from ..pages.context import arrival, site
from ..pages.rendering import page
from . import activity, approvals
from .connections import cards
from .connections.cards import Card, card

CHART_DAYS = 14
# Of each list. The rest is a link away.
SHOWN = 5

blueprint = quart.Blueprint("home", __name__)


@blueprint.get("/")
async def home() -> quart.Response:
    origin, issuer_at = arrival().origin, site().addresses.oauth_issuer
    return page(
        "home/home.html",
        mcp_url=origin + MCP_PATH,
        oauth=issuer_at(origin) is not None,
        oauth_home=issuer_at(site().service.settings.public_url or origin),
        shown=SHOWN,
        answered=quart.request.args.get("answered"),
        **visitor.read(_overview),
    )


def _overview(owner: Call) -> dict[str, Any]:
    assistants, used = _assistants(owner), quotas.usage_of(owner.tx, owner.account.id)
    contacts = list(CONTACTS.scan(owner.tx, (owner.account.id,)))
    daily_folder = site().service.settings.backup_dir
    return {
        "approvals": approvals.waiting(owner, SHOWN),
        "assistants": assistants,
        "used": used,
        "active": connections.count_active(owner),
        "step": _next_step(assistants, used),
        "mail": mailbox.pending(owner.tx, owner.connection.id, owner.connection.id),
        "unread": [each for each in contacts if each.unread],
        "requests": [each for each in contacts if each.state == "received"],
        "expiring": connections.expiring_keys(owner),
        "backup": backups.standing(owner.tx, owner.now, daily_folder) if owner.account.admin else None,
        "daily_folder": daily_folder,
        "latest": activity.recent(owner, SHOWN),
        "days": [(date.fromordinal(day.ordinal), day) for day in recent_days(owner, CHART_DAYS)],
    }


def _assistants(owner: Call) -> list[Card]:
    """Those that listen come first, then the most recently used or added."""
    found = [card(owner, each) for each in cards.assistants(owner) if not each.revoked_at]
    return sorted(
        found, key=lambda each: (each.listening, each.last_used or each.connection.created_at), reverse=True
    )


def _next_step(assistants: list[Card], used: quotas.Usage) -> str | None:
    done = {
        "connect": any(each.last_used for each in assistants),
        "remember": used.memories > 0,
        "second": len(assistants) > 1,
        "message": used.messages > 0,
    }
    return next((step for step, is_done in done.items() if not is_done), None)
