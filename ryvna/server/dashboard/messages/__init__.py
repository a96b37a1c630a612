"""Messages: reading, writing and deleting them."""

from . import deleting, reading

BLUEPRINTS = (reading.blueprint, deleting.blueprint)
