"""Connections: making, changing, testing and waking them."""

from . import connecting, managing, wake

BLUEPRINTS = (managing.blueprint, connecting.blueprint, wake.blueprint)
