"""Each attachment grants its recipient one exact version. A grant that has ended never comes back."""

from collections.abc import Iterable, Iterator

from ryvna_storage import Key, Record, Table, Transaction

from .. import activity
from ..messages.mailbox import Message
from ..schema import SCHEMA


class Grant(Record, frozen=True):
    owner_id: str
    grantee_id: str
    file_id: str
    number: int
    version_id: str
    message_id: str


# The same grants in two orders: (grantee, file, number, message) and (file, number, grantee, message).
RECEIVED: Table[tuple[str, str, int, str], Grant] = SCHEMA.table("grants_received", Grant)
GIVEN: Table[tuple[str, int, str, str], Grant] = SCHEMA.table("grants_given", Grant)


def begin(tx: Transaction, message: Message) -> None:
    for grant in _made_by(message):
        RECEIVED.put(tx, (grant.grantee_id, grant.file_id, grant.number, grant.message_id), grant)
        GIVEN.put(tx, (grant.file_id, grant.number, grant.grantee_id, grant.message_id), grant)


def end_with_message(tx: Transaction, message: Message) -> None:
    _end(tx, _made_by(message))


def end_with_file(tx: Transaction, file_id: str) -> None:
    _end(tx, GIVEN.scan(tx, (file_id,)))


def end_all(tx: Transaction) -> None:
    RECEIVED.clear(tx)
    GIVEN.clear(tx)


def end_between(tx: Transaction, owner_id: str, grantee_id: str) -> None:
    _end(tx, (grant for grant in RECEIVED.scan(tx, (grantee_id,)) if grant.owner_id == owner_id))


def end_for(tx: Transaction, grantee_id: str, file_id: str, number: int | None) -> int:
    """End the grants of one version, or of all. Returns how many versions that were."""
    ended = _end(tx, RECEIVED.scan(tx, (grantee_id, file_id, number) if number else (grantee_id, file_id)))
    return len({grant.number for grant in ended})


def covers(tx: Transaction, grantee_id: str, file_id: str, number: int) -> bool:
    return RECEIVED.first(tx, (grantee_id, file_id, number)) is not None


# Each of these seeks past the repeats, so a version that was attached many times costs no more.


def files_of(tx: Transaction, grantee_id: str, after: Key) -> Iterator[Grant]:
    """The newest granted version of each file, newest file first."""
    while grant := RECEIVED.first(tx, (grantee_id,), after, reverse=True):
        yield grant
        after = (grant.file_id,)


def versions_of(tx: Transaction, grantee_id: str, file_id: str, after: Key = ()) -> Iterator[Grant]:
    """Newest first."""
    while grant := RECEIVED.first(tx, (grantee_id, file_id), after, reverse=True):
        yield grant
        after = (grant.number,)


def grantees_of(tx: Transaction, file_id: str, number: int) -> Iterator[str]:
    after: Key = ()
    while grant := GIVEN.first(tx, (file_id, number), after):
        yield grant.grantee_id
        after = (grant.grantee_id,)


def _made_by(m: Message) -> list[Grant]:
    return [
        Grant(m.sender_account_id, m.mailbox, a.file_id, a.number, a.version_id, m.id) for a in m.attachments
    ]


def _end(tx: Transaction, grants: Iterable[Grant]) -> list[Grant]:
    ended = list(grants)
    for grant in ended:
        RECEIVED.delete(tx, (grant.grantee_id, grant.file_id, grant.number, grant.message_id))
        GIVEN.delete(tx, (grant.file_id, grant.number, grant.grantee_id, grant.message_id))
        tx.announce(activity.topic(grant.grantee_id))
    return ended
