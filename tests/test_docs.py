"""The manual against the product. That the reference page lists every declaration is in test_commands.py."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from itertools import takewhile
from pathlib import Path

import click
import httpx2
import pytest
import trio

from ryvna.cli import ryvna
from ryvna.core.catalog import OPERATIONS
from ryvna.core.errors import Code
from ryvna.core.identity.scopes import FULL_ACCESS

PROJECT = Path(__file__).parents[1]
README, DOCS = PROJECT / "README.md", PROJECT / "docs"
PAGES = {
    page: page.read_text(encoding="utf-8") for page in sorted([*PROJECT.glob("*.md"), *DOCS.glob("*.md")])
}
MANUAL = "\n".join(PAGES.values())
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.S | re.M)
DEFAULT_URL = "http://127.0.0.1:7986"


def scripts(text):
    return [code for language, code in BLOCK.findall(text) if language == "sh"]


def spans(text):
    """The `code` in running text."""
    return re.findall(r"`([^`]+)`", BLOCK.sub("", text))


def links(page):
    """Each link within the project, as a path and an anchor."""
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", BLOCK.sub("", PAGES[page])):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", PAGES[page]), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_no_link_is_dead():
    assert [
        (page.name, path.name, anchor)
        for page in PAGES
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ] == []


def test_the_readme_links_to_every_page():
    assert set(PAGES) - {path for path, _ in links(README)} == {README}


def test_every_entry_of_the_reference_is_explained():
    assert (
        re.findall(r"^\| `.*\| +\|$", PAGES[DOCS / "reference.md"].partition("## Error codes")[2], re.M) == []
    )
    assert [name for name, operation in OPERATIONS.items() if not operation.description] == []


def test_every_command_and_scope_also_has_a_place_in_the_manual():
    written = "\n".join(text for page, text in PAGES.items() if page.name != "reference.md")
    commands = {f"ryvna {name}" for name in ryvna.list_commands(click.Context(ryvna))}
    assert {name for name in {*commands, *FULL_ACCESS} if name not in written} == set()


def test_the_variables_in_the_manual_are_those_of_the_product():
    """Some are read by clients and the launcher, and so are not among the server's settings."""
    variable = re.compile(r"\bRYVNA_[A-Z_]*[A-Z]\b")
    files = [*PROJECT.glob("ryvna/**/*.py"), PROJECT / "packaging/launcher.sh"]
    known = set(variable.findall("\n".join(file.read_text(encoding="utf-8") for file in files)))
    documented = set(variable.findall(MANUAL))
    # The executable passes the first to itself, and the second is a prefix.
    assert known - documented == {"RYVNA_LAUNCHER", "RYVNA_WAKE"}
    elsewhere = [DOCS / "reference.md", *PROJECT.glob("bench/*.py")]
    known.update(variable.findall("\n".join(file.read_text(encoding="utf-8") for file in elsewhere)))
    assert documented - known == set()


def test_the_codes_operations_and_make_targets_that_are_named_exist():
    named = set(spans(MANUAL))
    codes = {name for name in named if re.fullmatch(r"(?!RYVNA|RESEND|HF)[A-Z]+(_[A-Z]+)+", name)}
    assert codes - {code.name for code in Code} == {"MAX_RETRY_LIMIT"}  # An example of a search.
    operation = r"(?:ryvna_)?((?:memory|file|connection|message|inbox|conversation)_\w+)"
    words = {match[1] for name in named if (match := re.fullmatch(operation, name))}
    assert words - set(re.findall(r"\w+", PAGES[DOCS / "reference.md"])) == {"memory_type"}  # Imported.
    targets = re.findall(r"^make ([\w-]+)", "\n".join([*named, *scripts(MANUAL)]), re.M)
    assert set(targets) - set(re.findall(r"^([\w-]+):", (PROJECT / "Makefile").read_text(), re.M)) == set()


def invocations(script):
    """The arguments of each `ryvna` in some shell."""
    start = r"(?:^|\| |&& )(?:\w+=\S+ )*ryvna "
    for rest in re.findall(f"{start}(.*)", script.replace("\\\n", ""), re.M):
        words = shlex.shlex(rest, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        yield list(takewhile(lambda word: word not in ("|", "<", ">", "&&"), words))


def parse(arguments, *, whole):
    """Raise what the command would for an unknown name or option, and if `whole`, for a missing or extra one."""
    command = ryvna
    while isinstance(command, click.Group) and arguments and not arguments[0].startswith("-"):
        _, command, arguments = command.resolve_command(click.Context(command), arguments)
    if not whole:
        options = {option for parameter in command.params for option in parameter.opts}
        assert {word for word in arguments if word.startswith("--")} <= options
        return
    given, extra, _ = command.make_parser(click.Context(command)).parse_args(arguments)
    assert not extra and not isinstance(command, click.Group)
    for parameter in command.params:
        value = given.get(parameter.name)
        assert isinstance(value, str | tuple | list) or not parameter.required, parameter.name
        if isinstance(parameter.type, click.Choice) and isinstance(value, str):
            parameter.type(value)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name != "reference.md"], ids=lambda p: p.name
)
def test_every_command_parses(page):
    for whole, sources in (True, scripts(PAGES[page])), (False, spans(PAGES[page])):
        for arguments in invocations("\n".join(sources)):
            print("ryvna", *arguments)
            parse(arguments, whole=whole)


def example(page, heading):
    """The first script under a heading."""
    return scripts(re.split(f"^#+ {heading}\n", PAGES[DOCS / page], flags=re.M)[1])[0]


@pytest.fixture
async def bash(server, laptop, tmp_path):
    """Runs a script on the server's machine with the key of ana's @terminal, and gives its output."""
    variables = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "RYVNA_DATA_DIR": str(server.folder),
        "RYVNA_URL": server.url,
        "RYVNA_API_KEY": (await server.connect("Terminal", alias="terminal")).key,
    }

    async def run(script):
        command = ["bash", "-e", "-o", "pipefail", "-c", script.replace(DEFAULT_URL, server.url)]
        done = await trio.run_process(command, cwd=tmp_path, env=os.environ | variables, capture_stdout=True)
        return done.stdout.decode()

    return run


NOTES = "mkdir -p ~/notes notes; echo 'Oil the gate.' | tee ~/notes/gate.md notes/gate.md > plan.pdf\n"


@pytest.mark.parametrize(
    ("page", "heading", "afterwards", "shown"),
    [
        ("api.md", "REST", "", '"excerpt":"The boiler is serviced in October."'),
        ("memory.md", "Memory", "", "The gate code is 2071."),
        ("connections.md", "Connections", "", "Claude Code  claude"),
        ("command-line.md", "Files", "cat copy.pdf", "Oil the gate."),
        ("command-line.md", "Any operation", "", '"version_id"'),
        ("import.md", "Import", "ryvna memory search gate", "Oil the gate."),
        ("signing-in.md", "More people", "", "/join/"),
    ],
)
async def test_an_example_runs(bash, page, heading, afterwards, shown):
    assert shown in await bash(NOTES + example(page, heading) + afterwards)


async def test_the_examples_of_messages_run(server, bash, laptop, stranger):
    await server.introduce("ana", "ben")
    await laptop.call("file_save_text", name="plan.pdf", text="A plan")
    asked = await laptop.call("connection_message_send", to="@terminal", body="Is it merged?")
    script = example("command-line.md", "Messages").replace("msg_...", asked["message_id"])
    assert "Is it merged?" in await bash(script.replace("git log -3", "echo Yes"))
    direct = (await laptop.call("connection_inbox_get"))["messages"]
    assert [message["body"] for message in direct] == ["The build is green.", "Yes"]
    (conversation,) = (await stranger.call("inbox_get"))["conversations"]
    assert conversation["messages"][0]["attachments"][0]["name"] == "plan.pdf"


@pytest.mark.skipif(not shutil.which("jq") and not os.environ.get("CI"), reason="jq is not installed")
async def test_the_example_script_answers(bash, laptop):
    script = example("watching.md", "Answering with a script").replace("ryvna inbox", "exec ryvna inbox")
    await laptop.call("connection_message_send", to="@terminal", body="Ping")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(bash, script)
        (reply,) = (await laptop.call("connection_inbox_get", wait_seconds=50))["messages"]
        nursery.cancel_scope.cancel()
    assert reply["body"] == "Pong"


def test_the_example_backup_restores(installation, tmp_path):
    installation.account()
    backup, _, restore = invocations(example("backups.md", "Backups").replace("/mnt/usb", str(tmp_path)))
    installation.run(*backup)
    installation.account("ben")
    installation.run(*restore)
    for arguments in invocations(example("checking.md", "Checking the data folder")):
        installation.run(*arguments)
    assert "ben" not in installation.run("account", "list").stdout


def test_the_gateways_commands_write_the_file_that_is_shown(installation):
    """No server runs, so nothing that they list is started."""
    page = PAGES[DOCS / "gateway.md"]
    for arguments in invocations("".join(scripts(page))):
        if arguments[:2] == ["mcp", "add"]:
            installation.run(*arguments)
    shown = next(code for language, code in BLOCK.findall(page) if language == "toml")
    assert tomllib.loads((installation.folder / "ryvna.toml").read_text()) == tomllib.loads(shown)


def test_the_readme_starts_a_server_that_an_assistant_can_sign_in_to():
    start, connect = scripts(PAGES[README])
    # With this environment as it is, and on a free port.
    command = [*shlex.split(start.splitlines()[0], comments=True), f"VENV={sys.prefix}", "ARGS=--port 0"]
    command += ["--old-file", f"{sys.prefix}/.installed"]
    with subprocess.Popen(command, cwd=PROJECT, stdout=subprocess.PIPE, text=True) as make:
        try:
            link = next(line.strip() for line in make.stdout if "/setup/" in line)
            assert "Make my account" in httpx2.get(link).text
            path = re.search(rf"{DEFAULT_URL}(\S+)", connect)[1]
            challenge = httpx2.post(httpx2.URL(link).join(path), json={}).headers["www-authenticate"]
            assert "resource_metadata=" in challenge
        finally:
            make.terminate()
