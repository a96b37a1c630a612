"""Takes the README's pictures, of a real server with a made-up account. `make screenshots` runs it."""

from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2

from tests.support.browser import Browser, launched, make_account, serve_fresh
from tests.support.process import Installation

IMAGES = Path(__file__).with_name("images")
ASSISTANTS = {"desk": "Claude Code", "codex": "Codex", "gemini": "Gemini CLI"}
MEMORIES = [
    ("gemini", "Units", "Prefers metric units and 24-hour times.", ["preferences"]),
    ("desk", "Backups", "The home server is backed up to the NAS every night at 03:00.", ["home"]),
    ("codex", "Garden sensors", "Readings go to SQLite, one row a minute. Keep two years.", ["garden"]),
    ("desk", "Lisbon in May", "Going by train, 12 to 19 May. Wants to stay near Alfama.", ["travel"]),
]


@contextmanager
def new_account():
    """An installation, its URL, and a page that is signed in to its first account."""
    with TemporaryDirectory() as folder, Installation(Path(folder)) as installation, launched() as chromium:
        server = serve_fresh(installation)
        page = Browser(chromium).open(server.setup_link, reduced_motion="reduce")
        make_account(page)
        yield installation, server.url, page


def caller(url, key):
    def call(path, **body):
        headers = {"authorization": f"Bearer {key['api_key']}"}
        method = "POST" if body else "GET"
        response = httpx2.request(method, f"{url}/api/v1{path}", headers=headers, json=body or None)
        return response.raise_for_status().json()["data"]

    return call


def answer(call, body):
    inbox = call("/direct/inbox")
    call("/direct/messages", reply_to_message_id=inbox["messages"][-1]["message_id"], body=body)
    call("/direct/inbox/ack", receipt=inbox["receipt"])


def fill(installation, url, page):
    """Leaves the page at a connection that has answered a ping."""
    calls = {
        alias: caller(url, installation.key(label, "--alias", alias)) for alias, label in ASSISTANTS.items()
    }
    desk, codex, gemini = calls.values()
    installation.json("account", "create", "ben", "--email", "ben@example.org", "--name", "Ben")
    installation.run("contact", "add", "ana", "ben")
    ben = caller(url, installation.key("Laptop", account="ben"))
    ben("/messages", to="ana", body="Could you send me the packing list?")

    desk("/direct/messages", to="@codex", body="Is the sensor import ready to merge?")
    answer(codex, "Yes. The tests pass, and the schema is in Ryvna's memory.")
    desk("/direct/inbox/ack", receipt=desk("/direct/inbox")["receipt"])
    gemini(
        "/direct/messages", to="@owner", body="The night train is sold out on the 12th. Shall I try the 11th?"
    )
    page.goto(f"{url}/connections")
    page.get_by_role("link", name="Claude Code").click()
    page.get_by_role("button", name="Send a ping").click()
    page.get_by_text("Queued").wait_for()
    answer(desk, "pong")

    for alias, title, content, tags in MEMORIES:
        calls[alias]("/memories", title=title, content=content, tags=tags)
    gemini("/files/text", name="packing-list.md", text="# Packing list\n\n- Passport\n- Rail pass\n")
    desk("/direct/listen", release=False)


def photograph(page, url, scheme, name):
    page.emulate_media(color_scheme=scheme)
    page.goto(url)
    page.screenshot(path=IMAGES / name)


if __name__ == "__main__":
    with new_account() as (installation, url, page):
        fill(installation, url, page)
        page.set_viewport_size({"width": 1280, "height": 925})
        page.mouse.move(0, 0)
        photograph(page, page.url.partition("#")[0], "dark", "connection.png")
        photograph(page, url, "light", "home.png")
