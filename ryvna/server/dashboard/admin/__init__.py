"""Admin: people, invitations, the search model, the gateway and the server's health."""

from . import account, overview, search, tools

BLUEPRINTS = (overview.blueprint, account.blueprint, search.blueprint, tools.blueprint)
