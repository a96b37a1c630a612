"""RYVNA_FAULTS=long runs the full counts, and RYVNA_FAULTS_SEED makes other choices."""

import os
import random
import shutil
from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("tests.faults.ledger", "tests.faults.rig", "tests.faults.tracing")

from ..support.process import Installation  # noqa: E402
from .rig import Rig  # noqa: E402

# Read now, because tests do not see these variables.
LONG = os.environ.get("RYVNA_FAULTS") == "long"
SEED = os.environ.get("RYVNA_FAULTS_SEED", "9")
_TABLE = []


def _need(met, reason):
    if not met:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture
def root():
    _need(os.geteuid() == 0, "Mounting a disk or attaching to a process needs root.")


@pytest.fixture
def strace():
    _need(shutil.which("strace"), "This needs strace.")


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    """A data folder with two people who are contacts, and their keys."""
    made = Installation(tmp_path_factory.mktemp("faults") / "data")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("RYVNA_", "RESEND_"))]:
            patch.delenv(name)
        made.account("ana")
        made.account("ben")
        made.run("contact", "add", "ana", "ben")
        people = {"writer": "ana", "reader": "ana", "contact": "ben"}
        keys = {who: made.key(who, "--alias", who, account=of)["api_key"] for who, of in people.items()}
    return made.folder, keys


@pytest.fixture
def rigs(template, request):
    """Starts a server on a new data folder at the path given."""
    with ExitStack() as stack:

        def make(folder):
            shutil.copytree(template[0], folder)
            rig = stack.enter_context(Rig(folder, template[1], random.Random(f"{SEED} {request.node.name}")))
            rig.start()
            return rig

        yield make


@pytest.fixture
def rig(rigs, tmp_path):
    return rigs(tmp_path / "data")


@pytest.fixture
def rounds():
    """Yields for each round a fraction from its own share of 0 to 1, and counts the rounds that passed."""

    def run(fault, rig, *, short, long):
        planned = long if LONG else short
        _TABLE.append(row := [fault, planned, 0, 0])
        for number in range(planned):
            yield (number + rig.chance.random()) / planned
            row[2:] = number + 1, len(rig.answered)

    return run


def pytest_terminal_summary(terminalreporter):
    if LONG:
        terminalreporter.section(f"Faults, with seed {SEED}")
        for row in [("Fault", "Rounds planned", "Rounds passed", "Writes answered"), ["---"] * 4, *_TABLE]:
            terminalreporter.line(f"| {' | '.join(map(str, row))} |")
