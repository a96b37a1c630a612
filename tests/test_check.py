import json
import random
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
import trio
from msgspec.structs import replace

from ryvna.core import activity, erasure, expiry, quotas
from ryvna.core.catalog import SCHEMA
from ryvna.core.checking import naming, survey
from ryvna.core.checking.view import View
from ryvna.core.contacts import relations
from ryvna.core.contacts.records import CONTACTS
from ryvna.core.files import records as files
from ryvna.core.files import trash
from ryvna.core.identity import accounts
from ryvna.core.identity.records import ACCOUNTS, as_owner
from ryvna.core.memory import changes
from ryvna.core.memory import owner as memory_owner
from ryvna.core.messages import mailbox
from ryvna.core.search import vectors
from ryvna.service import checking
from ryvna.service.folder import open_blobs, open_store

from . import formats
from . import test_usage_model as usage_model
from .formats.make import call

TABLES = {table.name: table for table in SCHEMA.tables}
# Rebuilding mends these, though not to what they were.
MADE_AGAIN_LATER = {"search_vectors", "search_progress", "search_built", "expiries"}


def unseen(*_):
    pass


@pytest.fixture
def folder(tmp_path):
    formats.copy_of(SCHEMA.format_version, tmp_path / "data")
    return tmp_path / "data"


@pytest.fixture
def known(folder):
    return json.loads((folder / "known.json").read_text())


@pytest.fixture
def store(folder):
    with open_store(folder) as opened:
        yield opened


def problems(store):
    return list(checking.problems(store, open_blobs(store.folder.parent), unseen))


def messages(store):
    return [each.message for each in problems(store)]


def contents(store, names=SCHEMA.databases):
    with store.read() as tx:
        return {name: list(tx.raw.cursor(tx.databases[name])) for name in names}


def owner(tx, handle="ana"):
    return as_owner(tx, datetime.now(UTC), accounts.named(tx, handle))


def flip(tx, name, holding=b""):
    database = tx.databases[name]
    key, stored = next(row for row in tx.raw.cursor(database) if holding in b"".join(row))
    tx.raw.delete(key, stored if name not in TABLES else b"", database)
    tx.raw.put(key, stored[:-1] + bytes([stored[-1] ^ 1]), db=database)


def lose(tx, name, holding=b""):
    cursor = tx.raw.cursor(tx.databases[name])
    next(row for row in cursor if holding in b"".join(row))
    cursor.delete()


def add_stray(tx, name):
    if name in TABLES:
        TABLES[name].put(tx, ("nobody", 1), TABLES[name].first(tx))
    else:
        tx.raw.put(b"nobody", next(iter(tx.raw.cursor(tx.databases[name])))[1], db=tx.databases[name])


def test_every_table_is_known_as_a_source_or_is_rebuilt():
    assert sorted([*naming.SOURCES, *naming.DERIVED]) == sorted(SCHEMA.databases)
    assert set(naming.DERIVED) <= {name for part in survey.PARTS for name in part.names}


# These states also come about rightly.
UNSEEN = {
    *((name, add_stray) for name in ("expiries", "search_built")),
    *((name, lose) for name in ("expiries", "search_built", "search_progress", "activity_days")),
}


@pytest.mark.parametrize("name", naming.DERIVED)
def test_a_broken_derived_table_is_named_and_rebuilt(store, name):
    for damage in (add_stray, flip, lose):
        if (name, damage) in UNSEEN:
            continue
        with store.write() as tx:
            if name in MADE_AGAIN_LATER - {"expiries", "search_built"}:
                me = owner(tx).account.id
                made = [
                    vectors.Vectors(each.serial, bytes(384)) for each in vectors.waiting(tx, me, str(damage))
                ]
                vectors.store(tx, me, str(damage), 0, made)
        exact = set(SCHEMA.databases) - (MADE_AGAIN_LATER if name in MADE_AGAIN_LATER else set())
        if name == "file_listing":  # A running server is told, by a new stamp, to read it again.
            exact.remove("memo_stamps")
        before = contents(store, exact)
        with store.write() as tx:
            damage(tx, name)
        found = problems(store)
        assert found and all(each.rebuildable for each in found), (damage, found)
        assert {each.table for each in found} & {
            name,
            "search_progress" if name == "search_vectors" else name,
        }
        assert checking.rebuild_derived(store, unseen)
        assert problems(store) == []
        assert contents(store, exact) == before, damage


def test_rebuilding_never_lowers_a_number_that_was_given_out(store):
    with store.write() as tx:
        TABLES["memory_last_serial"].put(tx, (owner(tx).account.id,), 99)
        lose(tx, "mail", b"Thank")
    before = contents(store, numbering := ["memory_last_serial", "mail_heads"])
    with store.write() as tx:
        for name in numbering:
            add_stray(tx, name)
    assert set(numbering) <= set(checking.rebuild_derived(store, unseen))
    assert contents(store, numbering) == before


def test_wrong_counts_are_counted_again(store):
    before = contents(store)
    with store.write() as tx:
        me = owner(tx).account.id
        quotas.adjust(tx, me, file_bytes=1)
        side, at = CONTACTS.first(tx, (me,)), mailbox.POSITIONS.first(tx, (me,))
        CONTACTS.put(tx, (me, side.other_id), replace(side, unread=7))
        mailbox.place_reader(tx, me, replace(at, holes=3))
        day = activity.DAYS.first(tx, (me,))
        activity.DAYS.put(tx, (me, day.ordinal), replace(day, saves=99))
        vectors.PROGRESS.put(tx, (me,), replace(vectors.PROGRESS.first(tx), embedded=99))
        lose(tx, "expiries", b"mutation")
    wrong = {"usage", "contacts", "mail_positions", "activity_days", "search_progress", "expiries"}
    assert {(each.account, each.table) for each in problems(store)} == {("ana", name) for name in wrong}
    assert set(checking.rebuild_derived(store, unseen)) == wrong
    assert contents(store) == before


@pytest.mark.parametrize("name", naming.SOURCES)
def test_a_damaged_source_is_named_alone_and_left_as_it_is(store, name):
    with store.write() as tx:
        flip(tx, name)
    before = contents(store)
    assert [(each.table, each.rebuildable) for each in problems(store)] == [(name, False)]
    checking.rebuild_derived(store, unseen)
    assert contents(store) == before


def test_a_record_that_cannot_be_decoded_is_named(store):
    with store.write() as tx:
        files.FILES.put(tx, (owner(tx).account.id, "fil_1"), 7)
    assert messages(store) == ["ana's file is damaged."]


@pytest.mark.parametrize(
    ("name", "holding", "complaint"),
    [
        ("memories", b"jasmine", "has lost its memory"),
        ("memory_revisions", b"green", "has lost a revision"),
        ("memory_revisions", b"harbour", "has lost a revision"),
        ("files", b"notes.md", "has lost its file"),
        ("files", b"old.md", "has lost its file"),
        ("file_versions", b"notes.md", "has lost a version"),
        ("file_texts", b"First", "has lost its text"),
        ("mail", b"oven", "has lost messages"),
        ("mail", b"Thank", "has lost messages from contacts"),
        ("mail_positions", b"", "has lost its place"),
        ("connections", b"Laptop", "has lost its connection"),
        ("accounts", b"ben@", "has lost its account"),
        ("contacts", b"", "has lost its other side"),
    ],
)
def test_a_lost_record_is_missed_and_rebuilding_does_not_hide_it(store, name, holding, complaint):
    with store.write() as tx:
        lose(tx, name, holding)
    for _ in range(2):
        assert any(complaint in each.message and not each.rebuildable for each in problems(store))
        checking.rebuild_derived(store, unseen)


def test_damage_is_named_by_whose_and_what_it_is(installation, folder, known):
    blob = folder / "blobs" / known["photo_blob"]
    blob.write_bytes(b"!" + blob.read_bytes()[1:])
    with open_store(folder) as store, store.write() as tx:
        flip(tx, "memories", b"jasmine")
        flip(tx, "file_texts", b"First")
        lose(tx, "file_listing", b"notes.md")
    lasting = [
        f"ana's file version ('photo.bin', version 1) has missing or damaged bytes in blobs/{blob.name}.",
        f"ana's memory ({known['tea']}) is damaged.",
        "ana's file text ('notes.md', version 1) is damaged.",
    ]
    done = installation.run("check", check=False)
    assert done.returncode == 1 and "--rebuild" in done.stderr and "ryvna restore" in done.stderr
    mendable = "ana's file ('notes.md') is missing or wrong in the list of files."
    assert sorted(done.stdout.splitlines()) == sorted([*lasting, mendable])
    done = installation.run("check", "--rebuild", "--json", check=False)
    assert done.returncode == 1 and json.loads(done.stdout)["rebuilt"] == ["file_listing"]
    assert sorted(each["message"] for each in json.loads(done.stdout)["problems"]) == sorted(lasting)


def test_a_blob_with_good_checksums_and_other_bytes_is_named(store, folder, known):
    with closing(open_blobs(folder).create(known["photo_blob"])) as blob:
        blob.write(bytes(1024))
        blob.commit()
    assert [each.table for each in problems(store)] == ["file_versions"]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: data[:-8192] + b"\xff" * 8192,
        lambda data: data[:40960] + bytes(4096) + data[45056:],
        lambda data: bytes(8192) + data[8192:],
        lambda data: data[: len(data) // 2],
        lambda data: b"",
    ],
    ids=["root", "leaf", "header", "cut short", "empty"],
)
def test_a_damaged_page_is_named_and_nothing_is_written(installation, folder, spoil):
    file = folder / "store" / "data.mdb"
    file.write_bytes(spoilt := spoil(file.read_bytes()))
    done = installation.run("check", "--rebuild", "--json", check=False)
    assert done.returncode == 1
    assert json.loads(done.stdout)["problems"][0]["message"].startswith("The store's file is damaged")
    assert file.read_bytes() == spoilt


@pytest.mark.parametrize(
    ("good", "bad", "complaint"),
    [
        (b"gateway_grants", b"gateway_grantz", "unknown table"),
        (b"lone_writes", b"lone_writez", "about itself"),
    ],
)
def test_damage_outside_the_tables_is_named(folder, good, bad, complaint):
    file = folder / "store" / "data.mdb"
    file.write_bytes(file.read_bytes().replace(good, bad))
    (found,) = checking.check(folder, unseen).problems
    assert complaint in found.message


def test_an_entry_whose_length_is_damaged_is_rebuilt_without_harm_to_its_page(installation, folder):
    with open_store(folder) as store:
        before = contents(store, ["mail_threads"])
    data = (file := folder / "store" / "data.mdb").read_bytes()

    def with_length(key, more=0):
        return (len(key) + more).to_bytes(2, sys.byteorder) + key

    # The second in its page, so that a longer key still ends inside it.
    key = sorted(dict(before["mail_threads"]), key=lambda key: data.index(with_length(key)))[1]
    file.write_bytes(data.replace(with_length(key), with_length(key, 128)))
    assert "mail_threads" in installation.json("check", "--rebuild")["rebuilt"]
    assert checking.check(folder, unseen).problems == []
    with open_store(folder) as store:
        assert contents(store, ["mail_threads"]) == before


def test_what_a_crash_leaves_among_the_blobs_is_no_problem(store, folder):
    blobs = open_blobs(folder)
    (blobs.folder / "upl_left").write_bytes(b"left")
    (blobs.folder / "partial" / "upl_half").write_bytes(b"half")
    assert problems(store) == []


def in_steps(store, step):
    """Every state between two steps must be clean. Returns how many there were."""
    count, more = 0, True
    while more:
        with store.write() as tx:
            count, more = count + 1, step(tx)
        assert problems(store) == []
    return count


def test_a_half_emptied_trash_is_no_problem(store, known, monkeypatch):
    monkeypatch.setattr(trash, "VERSIONS_PER_STEP", 1)
    monkeypatch.setattr(memory_owner, "REVISIONS_PER_STEP", 1)
    with store.write() as tx:
        me = owner(tx)
        changes.move_to_trash(me, changes.require(me, known["tea"]))
        notes = files.FILES.require(tx, (me.account.id, known["notes"]["file_id"]))
        call(me, "file_delete", file_id=notes.id, expected_current_version_id=notes.current_version_id)
    for empty in (trash.empty_trash_step, memory_owner.empty_trash_step):
        assert (
            in_steps(store, lambda tx, empty=empty: empty(owner(tx), datetime.max.replace(tzinfo=UTC))) == 4
        )


@pytest.mark.parametrize("handles", [("ana", "ben"), ("ben", "ana")])
def test_an_account_being_erased_is_no_problem(store, monkeypatch, handles):
    monkeypatch.setattr(erasure, "_STEP_RECORDS", 2)
    with store.write() as tx:
        accounts.create(tx, datetime.now(UTC), "cara", "cara@example.org", None, admin=True)
    for handle in handles:
        with store.write() as tx:
            erasure.begin(owner(tx, handle))
            job = erasure.next_job(tx)
        assert in_steps(store, job.step) > 5
    with store.write() as tx:
        assert [each.handle for each in ACCOUNTS.scan(tx)] == ["cara"]
        lose(tx, "handles", b"cara")
    assert checking.rebuild_derived(store, unseen) == ["handles"]
    assert len(contents(store)["handles"]) == 3, "an erased account's handle stays taken"


def test_a_half_done_sweep_is_no_problem(store):
    def sweep(module, tx):
        later = ACCOUNTS.first(tx).created_at + timedelta(days=1000)
        module.sweep(tx, later, 3)
        return module.next_due(tx)

    for module in (expiry, activity):
        assert in_steps(store, partial(sweep, module)) > 2


async def test_a_busy_server_raises_no_alarm(server, laptop, stranger, installation):
    people = [usage_model.Person("ana", "ben", laptop), usage_model.Person("ben", "ana", stranger)]
    for person in people:
        await server.as_owner(relations.request, person.contact, account=person.handle)
        await server.as_owner(accounts.set_limits, usage_model.LIMITS, account=person.handle)
    chance, outcomes = random.Random(9), []
    model = usage_model.Model(server, people, chance)

    async def check_twice():
        for flags in ((), ("--rebuild",)):
            outcomes.append(await trio.to_thread.run_sync(installation.json, "check", *flags))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(check_twice)
        steps = 0
        while (steps := steps + 1) < 300 or len(outcomes) < 2:
            (step,) = chance.choices(list(usage_model.WEIGHTS), list(usage_model.WEIGHTS.values()))
            await step(model, chance.choice(people))
            await model.check()
            if steps % 5 == 0:
                with server.service.store.read() as tx:
                    assert list(survey.problems(View(tx), unseen)) == []
    assert outcomes == [{"rebuilt": [], "problems": [], "unnamed": 0}] * 2
