"""Memory: searching, editing, history, the trash and import."""

from . import browsing, editing, history, importing

BLUEPRINTS = (browsing.blueprint, editing.blueprint, history.blueprint, importing.blueprint)
