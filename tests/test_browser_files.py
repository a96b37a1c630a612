"""The owner's work with files, in Chromium."""

from urllib.parse import urlsplit

from playwright.sync_api import expect

from .support.browser import check_accessible, confirm, drop_file, make_account, press, serve_fresh

NAME = "<img src=x onerror=alert(1)>.md"


def open_files(browser, installation, *args):
    served = serve_fresh(installation, *args)
    page = browser.open(served.url + urlsplit(served.setup_link).path)
    make_account(page)
    page.goto(f"{served.url}/files")
    return page


def choose(page, files):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose files").click()
    chooser.value.set_files([{"name": name, "mimeType": "", "buffer": data} for name, data in files.items()])


def test_a_file_is_dropped_shared_and_deleted_where_the_public_url_is_another(browser, installation):
    page = open_files(browser, installation, "--public-url", "https://ryvna.example")
    installation.account("ben")
    installation.run("contact", "add", "ana", "ben")
    states = page.locator("#uploads [role=status]")
    choose(page, {"shot.png": page.screenshot(), NAME: b"# First", "empty": b""})
    expect(states).to_have_text(["Saved"] * 3)
    drop_file(page, NAME, "# Second\n\n<script>alert(1)</script> ![x](https://example.org/x.png)")
    expect(states.last).to_have_text("You have a file with this name.")
    expect(page.locator("#files li")).to_have_count(3)
    check_accessible(page)
    page.get_by_role("button", name="Add as a new version").click()
    expect(states.last).to_have_text("Saved as a new version")

    page.get_by_role("link", name="shot.png", exact=True).click()
    expect(page.get_by_alt_text("shot.png")).to_have_js_property("naturalWidth", 1280)
    page.go_back()
    page.get_by_role("link", name=NAME, exact=True).click()
    expect(page.get_by_role("heading", name="Second")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download version 1").click()
    assert download.value.path().read_bytes() == b"# First"

    page.get_by_label("Share with").select_option("ben")
    press(page, "Share")
    expect(page.locator("#shares")).to_contain_text("Can open version 2")
    check_accessible(page)
    confirm(page, "Unshare")
    expect(page.locator("#shares")).to_contain_text("Only you")

    confirm(page, "Delete")
    choose(page, {NAME: b"Another"})
    expect(states).to_have_text(["Saved"])
    page.get_by_role("link", name="Trash", exact=True).click()
    check_accessible(page)
    page.get_by_role("button", name="Restore").click()
    expect(page.get_by_label("New name")).to_have_value(NAME)
    check_accessible(page)
    press(page, "Cancel", "link")
    confirm(page, "Empty the trash")
    expect(page.get_by_text("The trash is empty")).to_be_visible()
    page.get_by_role("link", name="Shared with me").click()
    check_accessible(page)


def test_an_upload_that_is_cancelled_or_fails_frees_its_room_and_can_be_tried_again(browser, installation):
    page = open_files(browser, installation)
    state, storage = page.locator("#uploads [role=status]"), page.locator("#storage")
    held = []
    page.route("**/content", lambda route: held.append(route))
    choose(page, {"film.bin": bytes(2048)})
    expect(state).to_have_text("Uploading")
    expect(storage).to_contain_text("2.0 KiB of")
    page.get_by_role("button", name="Cancel").click()
    expect(state).to_have_text("Cancelled")
    expect(storage).to_contain_text("0 Bytes of")

    page.get_by_role("button", name="Try again").click()
    expect(state).to_have_text("Uploading")
    expect(storage).to_contain_text("2.0 KiB of")
    held[1].abort()
    expect(state).to_contain_text("broke off")
    expect(storage).to_contain_text("0 Bytes of")
    assert "ERR_FAILED" in browser.problems.pop()

    page.unroute("**/content")
    page.get_by_role("button", name="Try again").click()
    expect(state).to_have_text("Saved")


def test_a_change_under_a_pressed_button_does_not_swallow_the_click(browser, installation):
    page = open_files(browser, installation)
    elsewhere = page.context.new_page()
    elsewhere.goto(page.url)
    drop_file(elsewhere, "first.txt", "1")
    expect(page.locator("#storage")).to_contain_text("1 Byte of")
    page.get_by_role("link", name="first.txt", exact=True).hover()
    page.mouse.down()
    drop_file(elsewhere, "second.txt", "2")
    expect(page.locator("#storage")).to_contain_text("2 Bytes of")
    page.mouse.up()
    expect(page.get_by_role("heading", level=1)).to_have_text("first.txt")
