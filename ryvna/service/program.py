import sys


def own_command(*arguments: str) -> list[str]:
    """Runs this same program, whether it is installed or one executable."""
    # -P keeps the working directory off the module path.
    module = [] if getattr(sys, "frozen", False) else ["-P", "-m", "ryvna"]
    return [sys.executable, *module, *arguments]
