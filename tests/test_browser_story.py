"""The owner's work from first run to last, through the pages alone, in Chromium."""

import zipfile

import httpx2
from playwright.sync_api import expect

from .support.browser import check_accessible, confirm, copy, drop_file, make_account, press, serve_fresh

PLAN = "Plant the plums in March."


class Assistant:
    def __init__(self, url, key):
        self._url, self._headers = f"{url}/api/v1", {"authorization": f"Bearer {key}"}

    def ask(self, method, path, **body):
        return httpx2.request(method, self._url + path, headers=self._headers, json=body or None)

    def __call__(self, method, path, **body):
        return self.ask(method, path, **body).raise_for_status().json()["data"]


def test_the_owner_does_all_her_work_through_the_pages(browser, installation):
    served = serve_fresh(installation)
    ana = browser.open(served.setup_link)
    make_account(ana)

    desk = connect_an_assistant(ana, served.url)
    give_it_an_alias_and_a_policy(ana, desk)
    ping_it(ana, desk)
    edit_and_restore_its_memory(ana, desk)
    drop_a_file(ana, desk)

    ben = browser.open(invitation(ana))
    make_account(ben, "ben", "Ben")
    become_contacts(ana, ben)
    share_the_file(ana, ben)

    export(ana)
    revoke(ana, desk)
    suspend_and_reactivate(ana, ben)
    delete_the_second_account(ana, ben, served.url)


def go(page, section, *links):
    press(page.get_by_role("navigation", name="Main"), section, "link")
    for link in links:
        press(page.get_by_role("main"), link, "link")


def connect_an_assistant(ana, url):
    go(ana, "Home", "Show me the steps", "Claude Code")
    ana.get_by_text("Use a key instead").click()
    ana.get_by_label("Connection name").fill("Desk")
    press(ana, "Make the key")
    desk = Assistant(url, copy(ana, "the key"))

    light = ana.locator("#arrival .light")
    expect(light).to_have_text("Waiting for its first call")
    assert desk("GET", "/account")["account"]["handle"] == "ana"
    expect(light).to_have_text("Connected")
    return desk


def give_it_an_alias_and_a_policy(ana, desk):
    press(ana, "Give it an alias, or ping it", "link")
    ana.get_by_label("Alias").fill("desk")
    press(ana, "Save name")
    ana.get_by_label("Answer some topics").check()
    ana.get_by_label("What it may answer").fill("The garden")
    press(ana, "Save policy")

    assert desk("GET", "/account")["connection"]["alias"] == "desk"
    assert desk("GET", "/direct/inbox")["response_policy"]["instructions"] == "The garden"


def ping_it(ana, desk):
    reached = ana.locator("#ping .light.good")
    press(ana, "Send a ping")
    expect(reached).to_have_text(["Queued"])
    inbox = desk("GET", "/direct/inbox")
    desk("POST", "/direct/inbox/ack", receipt=inbox["receipt"])
    expect(reached).to_have_text(["Queued", "Acknowledged"])
    desk("POST", "/direct/messages", reply_to_message_id=inbox["messages"][0]["message_id"], body="Pong")
    expect(reached).to_have_text(["Queued", "Acknowledged", "Answered"])


def edit_and_restore_its_memory(ana, desk):
    go(ana, "Memory")
    path = "/memories/" + desk("POST", "/memories", title="Gate", content="The code is 2071")["memory_id"]
    press(ana, "Gate The code is 2071", "link")
    press(ana, "Edit", "link")
    ana.get_by_role("textbox", name="Text").fill("The code is 1111")
    press(ana, "Save")
    assert desk("GET", path)["content"] == "The code is 1111"

    press(ana, "History", "link")
    press(ana, "Version 1", "link")
    press(ana, "Restore this version")
    assert desk("GET", path)["content"] == "The code is 2071"


def drop_a_file(ana, desk):
    go(ana, "Files")
    drop_file(ana, "plan.txt", PLAN)
    expect(ana.locator("#files li")).to_contain_text(["plan.txt"])
    assert [(file["name"], file["size"]) for file in desk("GET", "/files")["files"]] == [
        ("plan.txt", len(PLAN))
    ]


def invitation(ana):
    go(ana, "Admin", "Invitations")
    press(ana, "Make a link")
    return copy(ana, "the invitation link")


def become_contacts(ana, ben):
    go(ben, "Contacts")
    go(ana, "Contacts")
    ana.get_by_label("Add someone").fill("ben")
    press(ana, "Send request")
    press(ben, "Accept @ana")
    expect(ana.get_by_role("link", name="Message @ben")).to_be_visible()


def share_the_file(ana, ben):
    go(ben, "Files", "Shared with me")
    go(ana, "Files", "plan.txt")
    ana.get_by_label("Share with").select_option("ben")
    press(ana, "Share")
    press(ben, "plan.txt", "link")
    check_accessible(ben)
    assert downloaded(ben.get_by_role("link", name="Download", exact=True)).read_text() == PLAN


def export(ana):
    go(ana, "Settings")
    with zipfile.ZipFile(downloaded(ana.get_by_role("button", name="Download my data"))) as archive:
        texts = {name: archive.read(name).decode() for name in archive.namelist()}
    (memory,) = (text for name, text in texts.items() if name.startswith("memories/Gate"))
    (file,) = (text for name, text in texts.items() if name.endswith("/plan.txt"))
    assert ("The code is 2071" in memory, file) == (True, PLAN)
    for kept in ("The code is 1111", "Pong"):
        assert any(kept in text for text in texts.values()), kept


def revoke(ana, desk):
    go(ana, "Connections", "Desk")
    confirm(ana, "Revoke")
    assert desk.ask("GET", "/account").json()["error"]["code"] == "CONNECTION_REVOKED"


def suspend_and_reactivate(ana, ben):
    go(ana, "Admin", "Ben")
    confirm(ana, "Suspend")
    expect(ben.get_by_role("alert")).to_contain_text("suspended")
    press(ana, "Reactivate")


def delete_the_second_account(ana, ben, url):
    ben.goto(f"{url}/settings")
    ben.get_by_text("I want to delete my account").click()
    ben.get_by_label("Type your handle").fill("ben")
    ben.get_by_label("Your password").fill("a long enough password")
    confirm(ben, "Delete my account")
    expect(ben.get_by_role("heading")).to_have_text("Your account is deleted")

    go(ana, "Contacts")
    expect(ana.get_by_text("No contacts yet")).to_be_visible()
    go(ana, "Files", "plan.txt")
    expect(ana.locator("#shares")).to_contain_text("Only you")


def downloaded(control):
    with control.page.expect_download() as download:
        control.click()
    return download.value.path()
