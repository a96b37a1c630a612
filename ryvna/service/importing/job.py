"""One import, from a source to a report. It blocks, and has a process to itself beside the server.

The source is read to its end before anything is added, which gives the total and meets a bad archive early.
"""

import pickle
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from ryvna_storage import Store, StoreFull, disk

from ...core import activity, quotas
from ...core.errors import Code, RyvnaError
from ...core.files.records import VERSIONS
from ...core.identity import accounts
from ...core.identity.records import Actor, as_owner
from ...core.importing import files, fitting, memories
from ...core.importing.memories import Incoming
from ...core.limits import INLINE_TEXT_BYTES
from ..folder import open_blobs
from . import formats
from .found import Found, Note, Problem, Skipped
from .own_export import ExportedFile, OwnExport, exports_in
from .report import Report
from .sources import Source

Item = Incoming | ExportedFile | Problem | Skipped

PROBLEMS_NAMED = 1000
_PROBLEM_CHARACTERS = 500
# Everyone else's writes wait behind a transaction, so batches are sized to take about this long.
_BATCH_SECONDS = 0.04
_FIRST_BATCH_BYTES = 8_000
_BATCH_BYTES = range(2_000, 200_000)
# What a memory costs besides its text.
_MEMORY_BYTES = 100
# LMDB's lock is not fair: without a pause, a writer that waits might not get its turn.
_PAUSE_SECONDS = 0.001


class Import:
    def __init__(self, store: Store, folder: Path, handle: str, *, dry_run: bool) -> None:
        self._store, self._folder, self._handle, self._dry_run = store, folder, handle, dry_run
        self._report = Report()
        self._batch_bytes = _FIRST_BATCH_BYTES
        # What the store cannot tell of a dry run: what it would hold by now.
        self._seen: set[str] = set()
        with self._owner(write=False) as owner:
            self._usage = quotas.usage_of(owner.tx, owner.account.id)

    def run(self, source: Source, progress: Callable[[int, int], None]) -> Report:
        roots, report = exports_in(source), self._report
        is_export = len(roots) == 1 and not any(formats.candidates(source, roots))
        export = OwnExport(source, roots[0]) if is_export else None
        items = export.read(datetime.now(UTC)) if export else _fitted(formats.read(source, roots))
        with tempfile.TemporaryFile(dir=self._folder) as spool:
            total = 0
            for item in items:
                pickle.dump(item, spool)
                total += 1
            spool.seek(0)
            try:
                for _ in self._steps((pickle.load(spool) for _ in range(total)), export):
                    progress(report.imported + report.skipped + report.failed, total)
            except (RyvnaError, StoreFull) as refusal:
                report.stopped = str(refusal)
        return report

    def _steps(self, items: Iterator[Item], export: OwnExport | None) -> Iterator[None]:
        batch: list[Incoming] = []
        size = 0
        for item in items:
            if isinstance(item, Incoming):
                batch.append(item)
                size += _MEMORY_BYTES + item.usage["memory_bytes"] // 2
            if batch and (size >= self._batch_bytes or isinstance(item, ExportedFile)):
                self._add_memories(batch, size)
                batch, size = [], 0
                yield
            if isinstance(item, ExportedFile):
                assert export
                self._try_file(export, item)
                yield
            elif isinstance(item, Problem):
                self._fail(item)
            elif isinstance(item, Skipped):
                self._report.skipped += 1
        if batch:
            self._add_memories(batch, size)

    def _add_memories(self, batch: Sequence[Incoming], size: int) -> None:
        new: list[Incoming] = []
        full = None
        with self._owner(write=True) as owner:
            began = time.perf_counter()
            for memory in batch:
                if (key := memory.key) in self._seen or memory.is_held(owner):
                    self._report.skipped += 1
                    continue
                try:
                    self._usage = quotas.grown(owner.account, self._usage, **memory.usage)
                except RyvnaError as refusal:
                    full = refusal
                    break
                self._seen.add(key)
                new.append(memory)
            if new and not self._dry_run:
                memories.add(owner, new)
                self._account_for(owner)
        self._report.imported += len(new)
        if full:
            raise full
        if len(new) > len(batch) // 2:
            fitting_bytes = size * _BATCH_SECONDS / (time.perf_counter() - began)
            wanted = int(self._batch_bytes + fitting_bytes) // 2
            self._batch_bytes = min(max(wanted, _BATCH_BYTES.start), _BATCH_BYTES.stop)

    def _try_file(self, export: OwnExport, file: ExportedFile) -> None:
        try:
            with ExitStack() as cleanup:
                added = self._add_file(export, file.versions, cleanup)
        except RyvnaError as refusal:
            if refusal.code not in (Code.INVALID_ARGUMENT, Code.NAME_EXISTS, Code.TOO_LARGE):
                raise
            self._fail(Problem(file.where, refusal.message))
        else:
            self._report.imported += added
            self._report.skipped += not added

    def _add_file(self, export: OwnExport, versions: Sequence[files.Listed], cleanup: ExitStack) -> bool:
        with self._owner(write=False) as owner:
            if not files.is_wanted(owner, versions):
                return False
            quotas.grown(owner.account, self._usage, **files.usage(versions))
        checked = [self._take(export, listed, cleanup) for listed in versions]
        with self._owner(write=True) as owner:
            if not files.is_wanted(owner, versions):
                return False
            self._usage = quotas.grown(owner.account, self._usage, **files.usage(versions))
            if not self._dry_run:
                files.add(owner, checked)
                self._account_for(owner)
        return True

    def _take(self, export: OwnExport, listed: files.Listed, cleanup: ExitStack) -> files.Checked:
        if self._dry_run:
            return files.Checked(listed, export.copy(listed, len), b"")
        if listed.size <= INLINE_TEXT_BYTES:
            data = bytearray()
            if export.copy(listed, data.extend):
                return files.Checked(listed, True, bytes(data))
        disk.require_room(self._folder, listed.size)
        with self._owner(write=True) as owner:
            name = files.announce_blob(owner)
        cleanup.callback(self._remove_unless_added, name)
        with closing(open_blobs(self._folder).create(name)) as blob:
            is_text = export.copy(listed, blob.write)
            blob.commit()
        return files.Checked(listed, is_text, name)

    def _remove_unless_added(self, blob: str) -> None:
        """No quota counts it."""
        with self._store.read() as tx:
            added = VERSIONS.holds(tx, (blob,))
        if not added:
            open_blobs(self._folder).remove([blob])

    def _account_for(self, owner: Actor) -> None:
        disk.require_room(self._folder)
        quotas.USAGE.put(owner.tx, (owner.account.id,), self._usage)
        if not self._report.imported:
            activity.record(owner, "memory.imported", owner.account.id)

    def _fail(self, problem: Problem) -> None:
        self._report.failed += 1
        if len(self._report.problems) < PROBLEMS_NAMED:
            words = f"{problem.where[-_PROBLEM_CHARACTERS:]}: {problem.why[:_PROBLEM_CHARACTERS]}"
            self._report.problems.append(words.encode(errors="replace").decode())

    @contextmanager
    def _owner(self, *, write: bool) -> Iterator[Actor]:
        """The account as it is now: others may use it, suspend it or delete it meanwhile."""
        write = write and not self._dry_run
        with self._store.write() if write else self._store.read() as tx:
            account = accounts.named(tx, self._handle)
            if account.suspended:
                raise RyvnaError(Code.ACCOUNT_SUSPENDED, "The account is suspended.")
            if not self._dry_run:
                self._usage = quotas.usage_of(tx, account.id)
                self._seen.clear()
            yield as_owner(tx, datetime.now(UTC), account)
        if write:
            time.sleep(_PAUSE_SECONDS)


def _fitted(found: Iterator[Found]) -> Iterator[Item]:
    for each in found:
        try:
            yield from _memories_of(each) if isinstance(each, Note) else [each]
        except RyvnaError as refusal:
            yield Problem(each.where, refusal.message)


def _memories_of(note: Note) -> list[Incoming]:
    now = datetime.now(UTC)
    created_at = fitting.past(note.created_at or note.updated_at or now, now)
    at = max(created_at, fitting.past(note.updated_at or created_at, now))
    return [Incoming(created_at, [(text, at)]) for text in fitting.texts(note.content, note.title, note.tags)]
