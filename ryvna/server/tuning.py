"""Settings of the interpreter and the allocator, for a process that serves for months."""

import ctypes
import gc
import platform
import sys

import trio

from ..service import seats

TIDY_EVERY_SECONDS = 30
_M_ARENA_MAX = -8
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def tune_runtime() -> None:
    seats.raise_file_limit()
    if _GLIBC:
        # Otherwise each thread gets a heap of its own, and keeps the most that it ever needed.
        _GLIBC.mallopt(_M_ARENA_MAX, 1)
    # The event loop gives up the interpreter at every read of the store, and should soon have it back.
    sys.setswitchinterval(0.0005)
    # What was built at start-up lives for good, so the garbage collector need not look at it again.
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)
    gc.enable()


async def keep_tidy() -> None:
    """With that threshold a full collection is rare, and by itself glibc gives back only the top of its heap."""
    while True:
        await trio.sleep(TIDY_EVERY_SECONDS)
        gc.collect()
        if _GLIBC:
            await trio.to_thread.run_sync(_GLIBC.malloc_trim, 0)
