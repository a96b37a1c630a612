"""What the model makes of each memory: a vector for each of its passages.

Serials only rise, so the queue of what is still to embed is one number for each account: all its memories beyond
that serial. Saving writes nothing for it, and an edit joins it by taking a new serial.
"""

from collections.abc import Iterator, Sequence

from ryvna_storage import Record, Table, Transaction

from ..identity.records import ACCOUNTS
from ..memory.records import MEMORIES, Memory, Text
from ..schema import SCHEMA
from .excerpts import passage, passage_count

TOPIC = "memories"
DIMENSIONS = 384


class Vectors(Record, frozen=True):
    serial: int
    # For each passage, a signed byte for each dimension.
    codes: bytes


class Progress(Record, frozen=True):
    model: str = ""
    through: int = 0
    # How many live memories have vectors.
    embedded: int = 0


VECTORS: Table[tuple[str, int], Vectors] = SCHEMA.table("search_vectors", Vectors)
PROGRESS: Table[tuple[str], Progress] = SCHEMA.table("search_progress", Progress)


def progress_of(tx: Transaction, account_id: str, model: str) -> Progress:
    """Another model's work counts for nothing, and is overwritten as this one goes along."""
    progress = PROGRESS.get(tx, (account_id,))
    return progress if progress and progress.model == model else Progress(model)


def waiting(tx: Transaction, account_id: str, model: str) -> Iterator[Memory]:
    return MEMORIES.scan(tx, (account_id,), (progress_of(tx, account_id, model).through,))


def texts(text: Text) -> list[str]:
    """What the model reads of a memory. Each passage is told what the whole is about."""
    about = "".join(f"{each}. " for each in (text.title, ", ".join(text.tags)[:100]) if each)
    return [about + passage(text.content, number) for number in range(passage_count(text.content))]


def store(tx: Transaction, account_id: str, model: str, since: int, made: Sequence[Vectors]) -> None:
    """Keep what was made of the memories that followed the serial `since`, except those that have gone since."""
    before, account = progress_of(tx, account_id, model), ACCOUNTS.get(tx, (account_id,))
    if account is None or account.erasing or before.through != since:
        return
    live = [each for each in made if MEMORIES.holds(tx, (account_id, each.serial))]
    for each in live:
        VECTORS.put(tx, (account_id, each.serial), each)
    PROGRESS.put(tx, (account_id,), Progress(model, made[-1].serial, before.embedded + len(live)))


def forget(tx: Transaction, account_id: str, memories: Sequence[Memory]) -> None:
    gone = [each.serial for each in memories if VECTORS.delete(tx, (account_id, each.serial))]
    if gone and (old := PROGRESS.get(tx, (account_id,))):
        embedded = old.embedded - sum(serial <= old.through for serial in gone)
        PROGRESS.put(tx, (account_id,), Progress(old.model, old.through, embedded))
