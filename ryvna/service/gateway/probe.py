"""Trying a listed server once, with no Ryvna server running."""

from datetime import UTC, datetime

from ...core.gateway.states import State
from .config import ServerConfig
from .link import Voice
from .portable import Catalog
from .session import Session, converse
from .upstream import failed_state, ready_state


async def try_server(config: ServerConfig) -> State:
    """It takes up to `config.timeout_secs`, and leaves no process behind."""
    found: list[Catalog] = []

    async def look(session: Session) -> None:
        found.append(session.catalog)

    voice = Voice(config)
    cause = await converse(config, voice, look)
    if found:
        return ready_state(config.name, datetime.now(UTC), found[0])
    if voice.last_words:
        cause += f". Its last words were {voice.last_words!r}"
    return failed_state(config.name, datetime.now(UTC), cause)
