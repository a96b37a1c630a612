"""How to run Ryvna again, whether it is installed or one executable."""

import sys
from pathlib import Path

IS_EXECUTABLE: bool = getattr(sys, "frozen", False)


def own_command(*arguments: str) -> list[str]:
    """Runs this very build, also after the executable was replaced."""
    # -P keeps the working directory off the module path.
    module = [] if IS_EXECUTABLE else ["-P", "-m", "ryvna"]
    return [sys.executable, *module, *arguments]


def lasting_command(*arguments: str) -> list[str]:
    """To be written down: it outlasts an upgrade, which the executable's unpacked copy does not."""
    return [str(Path(sys.argv[0]).absolute()), *arguments] if IS_EXECUTABLE else own_command(*arguments)
