"""A real Chromium that reaches only loopback. Its tests are synchronous, and serve with `installation`."""

import os
import shutil
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

# A name that the server answers to, and that a browser does not trust as it trusts localhost.
LAN_NAME = f"{socket.gethostname().lower().partition('.')[0]}.local"
DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 360, "height": 740}

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP {LAN_NAME} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
_DROP = """([name, text]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([text], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


@contextmanager
def launched():
    from playwright.sync_api import expect, sync_playwright

    # It only turns a hang into a failure. Under the live stream's keep-alive, so that a missed event fails.
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        program = next(filter(None, map(shutil.which, _PROGRAMS)), playwright.chromium.executable_path)
        if not Path(program).exists():
            give_up = pytest.fail if os.environ.get("CI") else pytest.skip
            give_up("There is no Chromium. `make browser` gets one.")
        with playwright.chromium.launch(executable_path=program, args=_FLAGS) as chromium:
            yield chromium


class Browser:
    """Opens pages, and collects their script errors and console errors, which include policy violations."""

    def __init__(self, chromium):
        self.problems = []
        self._chromium = chromium
        self._refused = set()

    def open(self, url, **options):
        """A page with cookies of its own. The options are those of Playwright's `new_context`."""
        context = self._chromium.new_context(**{"viewport": DESKTOP} | options)
        context.on("weberror", lambda failure: self.problems.append(str(failure.error)))
        context.on("response", self._note_refusal)
        context.on("console", self._note_error)
        page = context.new_page()
        page.goto(url)
        return page

    def _note_refusal(self, response):
        if response.request.is_navigation_request() and 400 <= response.status < 500:
            self._refused.add(response.url)
            # A live refresh can meet the refusal just before the page is loaded again to show it.
            self.problems = [each for each in self.problems if not self._is_explained(each)]

    def _note_error(self, message):
        problem = f"{message.location['url']}: {message.text}"
        if message.type == "error" and not self._is_explained(problem):
            self.problems.append(problem)

    def _is_explained(self, problem):
        """A page that explains a refusal has its status, which Chromium logs as an error."""
        url, _, text = problem.partition(": ")
        return "status of 4" in text and url in self._refused

    def close(self):
        for context in self._chromium.contexts:
            context.close()


def check_accessible(page):
    """Narrow and dark, then wide and light: no serious problem for axe-core, and no scrolling sideways."""
    from axe_playwright_python.sync_playwright import Axe

    page.wait_for_load_state()
    for viewport, scheme in ((PHONE, "dark"), (DESKTOP, "light")):
        page.set_viewport_size(viewport)
        page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
        serious = [
            (violation["id"], node["html"], node["failureSummary"])
            for violation in Axe().run(page).response["violations"]
            if violation["impact"] in ("serious", "critical")
            for node in violation["nodes"]
        ]
        assert not serious, (scheme, serious)
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]


def press(within, name, role="button"):
    follow(within.get_by_role(role, name=name, exact=True))


def follow(control):
    """Use a button or link that leads to a page, and wait until that has loaded, with its scripts."""
    with control.page.expect_navigation():
        control.click()


def confirm(page, name):
    page.get_by_role("main").get_by_role("button", name=name, exact=True).click()
    press(page.get_by_role("dialog"), name)


def drop_file(page, name, text):
    page.evaluate(_DROP, [name, text])


def copy(within, what):
    """What the button "Copy <what>" gives. Its name changes when it has done so."""
    within.get_by_role("button", name=f"Copy {what}").click()
    done = within.get_by_role("button", name=f"Copied {what}")
    done.wait_for()
    return pasted(done.page)


def pasted(page):
    """What is on the clipboard, found by pasting it."""
    with page.context.new_page() as scratch:
        scratch.set_content("<textarea></textarea>")
        scratch.press("textarea", "ControlOrMeta+V")
        return scratch.input_value("textarea")


@contextmanager
def other_site(html="<h1>Another site</h1>"):
    """Someone else's site on loopback, with one page. Its `visits` are the paths that were asked for."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.visits.append(self.path)
            self.send_response_only(200)
            self.send_header("content-type", "text/html")
            self.end_headers()
            # A page without an icon has Chromium ask for one later, when this site may be gone.
            self.wfile.write(f'<link rel="icon" href="data:,">{html}'.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        site.visits, site.url = [], f"http://127.0.0.1:{site.server_port}"
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield site
        finally:
            site.shutdown()


def serve_fresh(installation, *args, **options):
    """Start a server with no account. The process gains `setup_link`, as it was printed."""
    server = installation.serve(*args, **options)
    server.setup_link = next(line.strip() for line in server.stdout if "/setup/" in line)
    return server


def make_account(page, handle="ana", name="Ana", with_model=False):
    if "/setup/" in page.url:
        page.get_by_label("Search by meaning").set_checked(with_model)
    page.get_by_label("Handle").fill(handle)
    page.get_by_label("Name (optional)").fill(name)
    _submit_credentials(page, handle, "Make my account")


def sign_in(page, handle="ana"):
    _submit_credentials(page, handle, "Sign in")


def _submit_credentials(page, handle, button):
    page.get_by_label("E-mail address").fill(f"{handle}@example.org")
    page.get_by_label("Password").fill("a long enough password")
    with page.expect_navigation():
        page.get_by_role("button", name=button, exact=True).click()
