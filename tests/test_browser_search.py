"""Installing and removing the search model, in Chromium."""

import threading

from playwright.sync_api import expect

from .support.browser import check_accessible, confirm, make_account, press, serve_fresh


def test_the_first_run_installs_the_model_and_admin_shows_and_changes_it(browser, installation, hub):
    released = threading.Event()
    hub.alter = lambda data: released.wait(30) and data
    page = browser.open(serve_fresh(installation).setup_link)
    expect(page.get_by_label("Search by meaning")).to_be_checked()
    make_account(page, with_model=True)
    for link in ("Admin", "Search"):
        press(page, link, "link")
    expect(page.get_by_role("progressbar")).to_be_visible()
    check_accessible(page)
    released.set()
    expect(page.get_by_text("On", exact=True)).to_be_visible(timeout=30_000)

    confirm(page, "Remove")
    expect(page.get_by_text("Off", exact=True)).to_be_visible()
    hub.alter = lambda data: data[:-1]
    press(page, "Install")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was installed")
    check_accessible(page)
