import os
import signal

import hypothesis
import pytest
import trio.testing

pytest.register_assert_rewrite("tests.support")

from .support.browser import Browser, launched  # noqa: E402
from .support.model import hub, model_folder  # noqa: E402, F401
from .support.process import Installation  # noqa: E402
from .support.server import running_server  # noqa: E402

# A run in the background ignores Ctrl-C, and the programs that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _private_environment(request, monkeypatch, tmp_path):
    """No test sees the settings, data or proxy of the person who runs it."""
    if request.node.get_closest_marker("install"):
        return  # Installers need the person's own way to a package index.
    for name in list(os.environ):
        if name.startswith(("RYVNA_", "RESEND_", "XDG_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HF_ENDPOINT", "no-hub:")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


@pytest.fixture
async def server(tmp_path):
    """A server in this process, on a real socket and store, with a clock that can jump."""
    async with running_server(tmp_path / "data") as running:
        yield running


@pytest.fixture
def timers():
    """Trio's own clock, which runs as usual and can `jump(seconds)`. A timeout made short would race the test."""
    return trio.testing.MockClock(rate=1)


@pytest.fixture
async def laptop(server):
    return await server.connect("Laptop", alias="laptop")


@pytest.fixture
async def phone(server, laptop):
    """A second assistant of the same person."""
    return await server.connect("Phone", alias="phone")


@pytest.fixture
async def stranger(server):
    """An assistant of someone else."""
    return await server.connect("Tablet", account="ben")


@pytest.fixture
async def friend(server, laptop):
    """An assistant of a contact."""
    assistant = await server.connect("Desk", account="cara")
    await server.introduce("ana", "cara")
    return assistant


@pytest.fixture
def installation(tmp_path):
    """The real `ryvna` command, with a data folder of its own."""
    with Installation(tmp_path / "data") as installed:
        yield installed


@pytest.fixture(scope="module")
def chromium():
    """Not for the whole run, because Playwright occupies the thread with an event loop of its own."""
    with launched() as running:
        yield running


@pytest.fixture
def browser(chromium, installation):
    """Fails the test on any console error or policy violation. It closes before the server stops."""
    opened = Browser(chromium)
    yield opened
    opened.close()
    assert opened.problems == []
