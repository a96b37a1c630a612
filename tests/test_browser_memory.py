"""The owner's work on a memory, in Chromium, with markup in every text."""

import httpx2
from playwright.sync_api import expect

from .support.browser import check_accessible, confirm, make_account, press, serve_fresh

MARKUP = "</textarea><img src=x onerror=alert(1)>"


def check(page):
    expect(page.locator("main img")).to_have_count(0)
    check_accessible(page)


def test_the_owner_edits_restores_and_erases_a_memory(browser, installation):
    served = serve_fresh(installation)
    page = browser.open(served.setup_link)
    make_account(page)
    headers = {"authorization": f"Bearer {installation.key(MARKUP)['api_key']}"}

    def assistant(method, path="", **body):
        url = f"{served.url}/api/v1/memories{path}"
        return httpx2.request(method, url, headers=headers, json=body or None).json()["data"]

    page.goto(f"{served.url}/memory")
    content, tags = f"\nThe gate code is 2071\r\n{MARKUP}\r\0", ["home, garden", MARKUP]
    path = "/" + assistant("POST", content=content, title=MARKUP, tags=tags)["memory_id"]
    press(page, "home, garden", "link")
    page.get_by_role("searchbox").fill("gates")
    press(page, "Search")
    check(page)
    page.get_by_role("link", name="The gate code").click()
    check(page)

    press(page, "Edit", "link")
    page.get_by_label("Title").fill("Gate")
    press(page, "Save")
    whole = assistant("GET", path)
    assert (whole["title"], whole["content"], whole["tags"]) == ("Gate", content, tags)

    press(page, "Edit", "link")
    page.get_by_role("textbox", name="Text").fill(f"The gate code is 1111\n{MARKUP}")
    assistant("PATCH", path, expected_version=2, content="The gate code is 2222")
    press(page, "Save")
    expect(page.locator("#theirs")).to_contain_text("The gate code is 2222")
    check(page)
    press(page, "Save my version")
    expect(page.locator("#memory")).to_contain_text("1111")

    press(page, "History", "link")
    check(page)
    press(page, "Version 3", "link")
    expect(page.locator("ins")).to_contain_text(["2222"])
    check(page)
    press(page, "Earlier", "link")
    press(page, "Restore this version")
    assert assistant("GET", path)["content"] == content

    confirm(page, "Delete")
    press(page, "Trash", "link")
    check(page)
    press(page, "Restore Gate")
    confirm(page, "Delete")
    press(page, "Trash", "link")
    confirm(page, "Empty the trash")
    press(page, "Back to memories", "link")
    press(page, "Add a memory", "link")
    check(page)
    page.get_by_role("textbox", name="Text").fill("Water the plums")
    press(page, "Save")

    press(page, "Activity", "link")
    expect(page.get_by_text("You erased a memory for good")).to_be_visible()
    assistant("POST", content="Pick the pears")
    expect(page.locator("#activity li").first).to_contain_text(f"{MARKUP} saved a memory")
    check(page)
