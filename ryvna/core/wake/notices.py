"""A notice is queued in its message's own transaction, and holds nothing but ids.

It stays pending until its provider accepts it, its attempts or its time run out, or its mail is dealt with.
"""

from datetime import datetime, timedelta

from msgspec.structs import replace

from ryvna_storage import Key, Transaction

from .. import activity
from ..contacts.records import before_oldest_unread
from ..expiry import Expiry
from ..ids import microseconds, new_id
from ..messages import mailbox
from ..messages.mailbox import Message
from .records import BUDGETS, DUE, NOTICES, PENDING, TARGETS, Budget, Notice, State, Target

TOPIC = "notices"
# In place of a mailbox.
TEST, APPROVAL = "test", "approval"
PER_HOUR = 20
_HOUR = timedelta(hours=1)
# From each attempt to the next, so there are five in all.
BACK_OFF = (timedelta(seconds=10), timedelta(minutes=5), timedelta(hours=2), timedelta(hours=12))
# Resend remembers an idempotency key for 24 hours.
LIFETIME = timedelta(hours=23)
HISTORY = timedelta(days=30)


def queue(tx: Transaction, now: datetime, account_id: str, connection_id: str, about: Message | str) -> None:
    """About a message, `APPROVAL` or `TEST`. Past the budget, notices merge into one that waits for the next slot."""
    where = (account_id, connection_id)
    target = TARGETS.get(tx, where)
    if target is None:
        return
    box, seq = (about, 1) if isinstance(about, str) else (about.mailbox, about.seq)
    budget = BUDGETS.get(tx, where) or Budget()
    waiting = PENDING.get(tx, (*where, budget.waiting.get(box, "")))
    if waiting and not waiting.attempts:
        _save(tx, waiting, replace(waiting, through=seq, messages=waiting.messages + 1))
        return
    taken = [each for each in budget.slots if each + _HOUR > now]
    due_at = taken[-PER_HOUR] + _HOUR if len(taken) >= PER_HOUR else now
    notice = Notice(new_id("ntc"), *where, target.way, box, seq - 1, seq, now, due_at)
    slots = tuple(sorted((*taken, due_at)))
    BUDGETS.put(
        tx, where, Budget(slots, budget.waiting | {box: notice.id} if due_at > now else budget.waiting)
    )
    _save(tx, None, notice)
    _EXPIRY.schedule(tx, now + HISTORY, " ".join(notice.key))


def begin_attempt(tx: Transaction, now: datetime, key: tuple[str, str, str]) -> tuple[Notice, Target] | None:
    """Count the attempt and set the next one before anything is sent, so that a crash loses neither."""
    notice = PENDING.get(tx, key)
    if notice is None or notice.due_at > now:
        return None
    if now >= notice.created_at + LIFETIME:
        _end(tx, notice, "expired", "It could not be delivered within 23 hours.")
        return None
    if notice.attempts > len(BACK_OFF):
        _end(tx, notice, "failed", "The server stopped during the last attempt.")
        return None
    # After the last attempt this only lets a restart find the notice again.
    pause = BACK_OFF[min(notice.attempts, len(BACK_OFF) - 1)]
    begun = replace(notice, attempts=notice.attempts + 1, due_at=_within_lifetime(notice, now + pause))
    _save(tx, notice, begun)
    return begun, TARGETS.require(tx, key[:2])


def note_accepted(tx: Transaction, key: tuple[str, str, str]) -> None:
    """Also if it was cancelled meanwhile: a quick receiver acknowledges before the provider has answered."""
    if notice := NOTICES.get(tx, key):
        _end(tx, notice, "accepted", "")


def note_failure(
    tx: Transaction, now: datetime, key: tuple[str, str, str], why: str, retry_after: int | None
) -> None:
    """`retry_after` is the least number of seconds to wait, or None if trying again is pointless."""
    notice = PENDING.get(tx, key)
    if notice is None:
        return
    if retry_after is None or notice.attempts > len(BACK_OFF):
        _end(tx, notice, "failed", why)
    else:
        due_at = max(notice.due_at, now + min(timedelta(seconds=retry_after), LIFETIME))
        _save(tx, notice, replace(notice, detail=why, due_at=_within_lifetime(notice, due_at)))


def cancel(tx: Transaction, whose: Key, why: str, only: str | None = None) -> None:
    """`whose` is an account, or an account and a connection."""
    for notice in list(PENDING.scan(tx, whose)):
        if only in (None, notice.mailbox):
            _end(tx, notice, "cancelled", why)


def stop(tx: Transaction, account_id: str, connection_id: str, why: str) -> bool:
    """Forget a connection's target. Returns whether it had one."""
    cancel(tx, (account_id, connection_id), why)
    return TARGETS.delete(tx, (account_id, connection_id))


def cancel_needless(tx: Transaction, whose: Key) -> None:
    """Cancel the notices whose messages have all been acknowledged, read or deleted."""
    for notice in list(PENDING.scan(tx, whose)):
        if notice.mailbox in (TEST, APPROVAL):
            continue
        locate = before_oldest_unread if notice.mailbox == notice.account_id else mailbox.position
        done = locate(tx, notice.mailbox, notice.connection_id).seq
        if not mailbox.holds_any(tx, notice.mailbox, max(done, notice.after), notice.through):
            _end(tx, notice, "cancelled", "The message was dealt with first.")


def _within_lifetime(notice: Notice, moment: datetime) -> datetime:
    return min(moment, notice.created_at + LIFETIME)


def _end(tx: Transaction, notice: Notice, state: State, detail: str) -> None:
    _save(tx, notice, replace(notice, state=state, detail=detail))
    if not notice.attempts:
        _free_slot(tx, notice)


def _free_slot(tx: Transaction, notice: Notice) -> None:
    """Or else notices that never went out would put off later ones by hour after hour."""
    budget = BUDGETS.get(tx, notice.key[:2])
    if budget and notice.due_at in budget.slots:
        at = budget.slots.index(notice.due_at)
        BUDGETS.put(tx, notice.key[:2], replace(budget, slots=budget.slots[:at] + budget.slots[at + 1 :]))


def _save(tx: Transaction, old: Notice | None, new: Notice) -> None:
    if old:
        DUE.delete(tx, (microseconds(old.due_at), old.id))
        PENDING.delete(tx, old.key)
    if new.state == "pending":
        DUE.put(tx, (microseconds(new.due_at), new.id), new)
        PENDING.put(tx, new.key, new)
    NOTICES.put(tx, new.key, new)
    tx.announce(activity.topic(new.account_id))
    # Merging into a notice that waits is no news to the loop that delivers.
    if old is None or old.due_at != new.due_at:
        tx.announce(TOPIC)


def _forget(tx: Transaction, now: datetime, name: str) -> None:
    account_id, connection_id, notice_id = name.split()
    if notice := PENDING.get(tx, (account_id, connection_id, notice_id)):
        _end(tx, notice, "expired", "")
    NOTICES.delete(tx, (account_id, connection_id, notice_id))


_EXPIRY = Expiry("notice", _forget)
