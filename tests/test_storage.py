import os
import random
import threading

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from ryvna_blobs import CHUNK_BYTES, BlobDamaged, Blobs
from ryvna_storage import Damaged, Schema, Store, StoreError, StoreFull, StoreMissing
from ryvna_storage import store as store_module
from ryvna_storage.writer import Writer

SCHEMA = Schema()
THINGS = SCHEMA.table("things", object)


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "store", SCHEMA, create=True) as opened:
        yield opened


def stored(store):
    with store.read() as tx:
        return list(THINGS.scan(tx))


def test_scans_follow_the_order_of_key_tuples(store):
    keys = st.tuples(
        st.sampled_from(["", "a", "ab", "é"]), st.sampled_from([0, 1, 255, 256, 2**62]), st.sampled_from("xy")
    )

    @given(st.sets(keys), keys, st.integers(0, 2), st.integers(0, 3), st.booleans())
    def check(present, probe, cut, end, reverse):
        prefix, after = probe[:cut], probe[cut:end]
        with store.write() as tx:
            tx.raw.drop(tx.databases["things"], delete=False)
            for key in present:
                THINGS.put(tx, key, key)
            found = [tuple(key) for key in THINGS.scan(tx, prefix, after, reverse)]
        expected = [key for key in sorted(present, reverse=reverse) if key[:cut] == prefix]
        if after:
            expected = [
                key for key in expected if (key[cut:end] < after if reverse else key[cut:end] > after)
            ]
        assert found == expected

    check()


def test_every_flipped_bit_and_every_misplaced_record_is_noticed(store):
    with store.write() as tx:
        things = tx.databases["things"]
        THINGS.put(tx, ("a",), "value")
        good = tx.raw.get(b"a\0", db=things)
        flipped = [(int.from_bytes(good) ^ 1 << bit).to_bytes(len(good)) for bit in range(len(good) * 8)]
        for key, value in [*(("a", each) for each in flipped), ("b", good)]:
            tx.raw.put(key.encode() + b"\0", value, db=things)
            with pytest.raises(Damaged):
                THINGS.get(tx, (key,))
            with pytest.raises(Damaged):
                THINGS.first(tx, (key,))


def test_a_store_is_private_and_made_only_when_asked(tmp_path, store):
    assert {
        path.stat().st_mode & 0o077 for path in (tmp_path / "store", *(tmp_path / "store").iterdir())
    } == {0}
    assert {name: store._env.flags()[name] for name in ("sync", "metasync", "writemap")} == {
        "sync": True,
        "metasync": True,
        "writemap": False,
    }
    with pytest.raises(StoreMissing):
        Store(tmp_path / "elsewhere", SCHEMA)
    assert not (tmp_path / "elsewhere").exists()


def test_migrations_run_once_in_order_and_a_newer_store_is_refused(tmp_path):
    def schema(*migrations):
        made = Schema(migrations)
        made.declare("things")
        return made

    def append(letter):
        return lambda tx: THINGS.put(tx, ("a",), (THINGS.get(tx, ("a",)) or "") + letter)

    Store(tmp_path, schema(), create=True).close()
    with pytest.raises(StoreError, match="older format 1"):
        Store(tmp_path, schema(append("x")))
    with pytest.raises(ZeroDivisionError):
        Store(tmp_path, schema(append("x"), lambda tx: 1 / 0), migrate=True)
    for _ in range(2):
        with Store(tmp_path, schema(append("x"), append("y")), migrate=True) as store:
            assert stored(store) == ["xy"]
    with pytest.raises(StoreError, match="newer release"):
        Store(tmp_path, schema(append("x")), migrate=True)


def putting(number, then=lambda: None):
    def change(tx):
        THINGS.put(tx, (number,), number)
        tx.announce(str(number))
        then()
        return tx.raw.id()

    return change


async def write_together(store, changes):
    """Queue all the changes before the writer starts. Returns their outcomes, and what was announced."""
    announced, outcomes = [], {}
    writer = Writer(store, announced.extend)

    async def write(number, change):
        try:
            outcomes[number] = await writer.write(change)
        except Exception as error:
            outcomes[number] = type(error)

    async with trio.open_nursery() as nursery:
        for numbered in enumerate(changes):
            nursery.start_soon(write, *numbered)
            await trio.testing.wait_all_tasks_blocked()
        writer.close()
        await writer.run()
    return [outcomes[number] for number in range(len(changes))], announced


async def test_queued_writes_share_a_commit_and_a_refusal_rolls_back_alone(store):
    (first, refused, third), announced = await write_together(
        store, [putting(1), putting(2, lambda: 1 / 0), putting(3)]
    )
    assert first == third and refused is ZeroDivisionError
    assert (stored(store), announced) == ([1, 3], ["1", "3"])


async def test_a_write_that_does_not_fit_fails_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "MAP_BYTES", 2**20)
    with Store(tmp_path, SCHEMA, create=True) as store:
        outcomes, _ = await write_together(store, [lambda tx: THINGS.put(tx, (0,), bytes(2**21)), putting(1)])
        assert (outcomes[0], stored(store)) == (StoreFull, [1])


async def test_a_failed_commit_fails_its_whole_batch_and_announces_nothing(store, tmp_path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    large = bytes(2**25)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**24, limits[1]))
    try:
        outcomes, announced = await write_together(
            store, [putting(1), lambda tx: THINGS.put(tx, (2,), large)]
        )
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert all(issubclass(outcome, StoreError) for outcome in outcomes)
    assert (stored(store), announced) == ([], [])


async def test_a_caller_that_leaves_cancels_neither_its_write_nor_the_announcement(store, nursery):
    announced, begun, resume = [], threading.Event(), threading.Event()
    writer = Writer(store, announced.extend)
    nursery.start_soon(writer.run)
    async with trio.open_nursery() as caller:
        caller.start_soon(writer.write, putting(1, lambda: (begun.set(), resume.wait())))
        await trio.to_thread.run_sync(begun.wait)
        caller.cancel_scope.cancel()
    resume.set()
    await writer.write(putting(2))
    writer.close()
    assert (stored(store), announced) == ([1, 2], ["1", "2"])


def write_blob(blobs, name, data, chance):
    writer = blobs.create(name)
    while writer.size < len(data):
        writer.write(data[writer.size : writer.size + chance.randint(1, 2 * CHUNK_BYTES)])
    writer.commit()
    writer.close()


@pytest.mark.parametrize("size", [0, 1, CHUNK_BYTES, 3 * CHUNK_BYTES + 5])
def test_any_range_of_a_blob_reads_back(tmp_path, size):
    chance, blobs = random.Random(size), Blobs(tmp_path / "blobs")
    data = chance.randbytes(size)
    write_blob(blobs, "one", data, chance)
    for start, stop in [(0, size), *(sorted(chance.choices(range(size + 1), k=2)) for _ in range(50))]:
        assert blobs.read("one", size, start, stop) == data[start:stop]


def test_a_damaged_blob_is_never_served(tmp_path):
    blobs, size = Blobs(tmp_path), 2 * CHUNK_BYTES
    write_blob(blobs, "one", bytes(size), random.Random(0))
    with (tmp_path / "one").open("r+b") as file:
        os.pwrite(file.fileno(), b"\1", size - 1)
    assert blobs.read("one", size, 0, 10) == bytes(10)
    for harm, start in (
        (lambda: None, CHUNK_BYTES),
        (lambda: os.truncate(tmp_path / "one", size), 0),
        (lambda: blobs.remove(["one"]), 0),
    ):
        harm()
        with pytest.raises(BlobDamaged):
            blobs.read("one", size, start, start + 10)


def test_a_blob_that_is_not_committed_leaves_nothing(tmp_path):
    writer = Blobs(tmp_path).create("one")
    writer.write(b"half")
    writer.close()
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []
