"""Importing, in Chromium."""

from urllib.parse import urlsplit

from playwright.sync_api import expect

from .support.browser import check_accessible, make_account, press, serve_fresh

FILE = {"name": "<b>.jsonl", "mimeType": "", "buffer": b'{"name": "Rex", "observations": ["A beagle"]}\n{oh'}


def test_a_dry_run_and_then_an_import_report_without_a_reload(browser, installation):
    served = serve_fresh(installation)
    page = browser.open(served.url + urlsplit(served.setup_link).path)
    make_account(page)
    page.goto(f"{served.url}/memory")
    press(page, "Import memories", "link")
    page.get_by_label("File to import").set_input_files(FILE)
    for dry_run, heading in ((True, "Dry run of <b>.jsonl"), (False, "Import of <b>.jsonl")):
        page.get_by_role("checkbox", name="Dry run").set_checked(dry_run)
        page.get_by_role("button", name="Import", exact=True).click()
        expect(page.get_by_role("heading", name=heading)).to_be_visible(timeout=30_000)
        expect(page.get_by_role("status")).to_contain_text("1 imported, 0 skipped, 1 failed.")
    expect(page.get_by_text("<b>.jsonl:2: ")).to_be_visible()
    check_accessible(page)
    page.get_by_role("link", name="Memories", exact=True).click()
    expect(page.get_by_text("A beagle")).to_be_visible()
