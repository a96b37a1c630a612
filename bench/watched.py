"""The `ryvna` command, which also notes each long step of its event loop and each garbage collection."""

import gc
import os
import time
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import trio

NOTES = "steps.jsonl"
_LONG_SECONDS = 0.001
COLLECTION = "garbage collection"


class Step(msgspec.Struct):
    task: str
    seconds: float
    # Of its own thread. The rest of `seconds` went to other threads and processes.
    cpu_seconds: float


class _Stopwatch(trio.abc.Instrument):
    def __init__(self, notes: Path) -> None:
        self._notes = notes.open("ab", buffering=0)

    def before_task_step(self, task: object = None) -> None:
        self._began = time.perf_counter(), time.thread_time()

    def after_task_step(self, task: trio.lowlevel.Task) -> None:
        self._note(task.name)

    def on_collection(self, phase: str, _: dict[str, Any]) -> None:
        """It holds up the loop in whichever thread it runs."""
        if phase == "start":
            self.before_task_step()
        else:
            self._note(COLLECTION)

    def _note(self, task: str) -> None:
        if (seconds := time.perf_counter() - self._began[0]) > _LONG_SECONDS:
            step = Step(task, seconds, time.thread_time() - self._began[1])
            self._notes.write(msgspec.json.encode(step) + b"\n")


if __name__ == "__main__":
    from ryvna.cli import main

    notes = Path(os.environ["RYVNA_DATA_DIR"]).with_name(NOTES)
    gc.callbacks.append(_Stopwatch(notes).on_collection)
    trio.run = partial(trio.run, instruments=[_Stopwatch(notes)])  # type: ignore[assignment]
    main()
