"""What an administrator can do from the dashboard, and what nobody else can."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ryvna.core import erasure
from ryvna.core.identity import accounts, administration, joining
from ryvna.core.limits import Limits
from ryvna.server.dashboard.admin import amounts
from ryvna.server.dashboard.admin import overview as admin_pages
from ryvna.server.dashboard.admin.account import LIMITS

from .support.browser import LAN_NAME
from .support.sign_in import find_account

PAGES = ["/admin", "/admin/invitations", "/admin/search", "/admin/health", "/admin/people/ben"]
ACTS = [
    "/admin/invitations",
    "/admin/invitations/cancel",
    "/admin/search/install",
    "/admin/search/remove",
] + [f"/admin/people/ben/{act}" for act in ("suspend", "reactivate", "promote", "demote", "revoke", "limits")]


@pytest.fixture
async def admin(server):
    await server.as_owner(administration.set_admin, True)
    return await server.browser(follow_redirects=True)


def link_in(response):
    return re.search(r"/join/\w+", response.text)[0]


async def test_only_a_signed_in_administrator_reaches_any_of_it(server, admin, laptop, stranger):
    member, form = await server.browser("ben"), {"connection": stranger.id, "memories": "1"}
    await server.service.write(joining.invite)
    key_as_cookie = server.visitor(cookies={"ryvna_session": laptop.key})
    before = server.contents(without=["last_used"])
    for method, path in [("GET", path) for path in PAGES] + [("POST", path) for path in ACTS]:
        assert (await member.request(method, path, data=form)).status_code == 404, path
        for assistant in (server.visitor(headers=laptop.headers), key_as_cookie):
            refused = await assistant.request(method, path, data=form)
            assert refused.headers["location"].startswith("/login"), path
    assert server.contents(without=["last_used"]) == before


async def test_no_content_is_shown(admin, stranger):
    await stranger.call("memory_save", title="Hidden title", content="Hidden content")
    await stranger.call("connection_message_send", to="@owner", body="Hidden body")
    await stranger.upload("Hidden.txt", b"Hidden bytes")
    for path in PAGES:
        shown = await admin.get(path)
        assert shown.status_code == 200
        assert "Hidden" not in shown.text


async def test_an_invitation_is_shown_once_and_can_be_cancelled(server, admin):
    made = await admin.post("/admin/invitations", data={"email": "dan@example.org"})
    link = link_in(made)
    assert link[6:] not in str(made.url)
    assert "dan@example.org" in (await server.visitor().get(link)).text

    again = await admin.get("/admin/invitations")
    assert "dan@example.org" in again.text
    assert "/join/" not in again.text
    invitation = re.search(r'name="invitation" value="(\w+)"', again.text)[1]
    cancelled = await admin.post("/admin/invitations/cancel", data={"invitation": invitation})
    assert "No open invitations" in cancelled.text
    assert (await server.visitor().get(link)).status_code == 404


async def test_a_form_sent_twice_leaves_one_invitation_and_shows_its_link(server, admin):
    for key in ("one", "two", "two"):
        made = await admin.post("/admin/invitations", data={"idempotency_key": key})
    assert made.text.count('name="invitation"') == 2
    assert (await server.visitor().get(link_in(made))).status_code == 200


async def test_a_refused_invitation_keeps_the_address(admin):
    refused = await admin.post("/admin/invitations", data={"email": "ana@example.org"})
    assert "already has that e-mail address" in refused.text
    assert 'value="ana@example.org"' in refused.text


async def test_suspending_reactivating_and_revoking_take_effect_and_name_an_administrator(
    server, admin, stranger
):
    await admin.post("/admin/people/ben/suspend")
    await stranger.refused("ACCOUNT_SUSPENDED", "account_get")
    await admin.post("/admin/people/ben/reactivate")
    await stranger.call("account_get")
    await admin.post("/admin/people/ben/revoke", data={"connection": stranger.id})
    await stranger.refused("CONNECTION_REVOKED", "account_get")
    await admin.post("/admin/people/ben/limits", data={"memories": "5"})

    home = (await (await server.browser("ben")).get("/")).text
    for act in ("was suspended", "was reactivated", "access revoked", "limits changed"):
        assert f"{act} by an administrator" in home


async def test_the_last_administrator_stays_until_there_is_another(server, admin, stranger):
    for act in ("demote", "suspend"):
        refused = await admin.post(f"/admin/people/ana/{act}")
        assert (refused.status_code, "This is the last administrator" in refused.text) == (400, True)
    await admin.post("/admin/people/ben/promote")
    await admin.post("/admin/people/ben/suspend")
    assert (await admin.post("/admin/people/ana/demote")).status_code == 400

    await admin.post("/admin/people/ben/reactivate")
    assert (await admin.post("/admin/people/ana/demote")).url.path == "/"
    assert (await admin.post("/admin/people/ana/promote")).status_code == 404
    assert (await (await server.browser("ben")).get("/admin")).status_code == 200


async def test_limits_are_read_as_people_write_them_and_only_changes_are_kept(server, admin, stranger):
    form = {limit.name: limit.shown() for limit in LIMITS}
    assert set(form) == set(Limits.__struct_fields__)
    changes = {"storage_bytes": " 1.5  gib", "file_size_bytes": "500MB", "memories": "1,200"}
    saved = await admin.post("/admin/people/ben/limits", data=form | changes)
    expected = {"storage_bytes": 3 << 29, "file_size_bytes": 500_000_000, "memories": 1200}
    assert find_account(server, "ben").changed_limits == expected
    assert 'value="1.5 GiB"' in saved.text

    await admin.post("/admin/people/ben/limits", data={"memories": ""})
    assert (await stranger.call("account_get"))["limits"]["memories"] == 100_000


async def test_a_limit_that_is_unclear_is_refused_and_kept(server, admin, stranger):
    sizes = [("storage_bytes", size) for size in ("10", "1,5 GB", "-1 GB", "1e9 B", "99999999 TB", "ten")]
    for name, written in [*sizes, ("memories", "1.5"), ("memories", "²"), ("memories", "9" * 5000)]:
        refused = await admin.post("/admin/people/ben/limits", data={"contacts": "7", name: written})
        assert refused.status_code == 400, written
        assert f'value="{written}"' in refused.text
    assert find_account(server, "ben").changed_limits is None


@given(
    st.integers(0, 2**53) | st.builds(lambda n, shift: n << shift, st.integers(0, 4000), st.integers(0, 40))
)
def test_a_size_reads_back_exactly_as_it_is_shown(size):
    assert amounts.read_size(amounts.show_size(size), "It") == size


async def test_people_are_paged_and_leave_out_the_deleted(server, admin, monkeypatch):
    monkeypatch.setattr(admin_pages, "PEOPLE_A_PAGE", 2)
    for handle in ("eve", "dan", "cara"):
        await server.as_owner(accounts.set_display_name, "Someone", account=handle)
    await server.as_owner(erasure.begin, account="ben")
    first = (await admin.get("/admin")).text
    second = (await admin.get("/admin" + re.search(r'href="(\?cursor=\w+)"', first)[1])).text
    listed = [re.findall(r"/admin/people/(\w+)", text) for text in (first, second)]
    assert listed == [["ana", "cara"], ["dan", "eve"]]
    assert "?cursor" not in second
    assert (await admin.get("/admin/people/ben")).status_code == 404


async def test_health_gives_the_uptime_and_says_where_oauth_works(server, admin):
    server.jump(days=2, hours=3)
    health = (await admin.get("/admin/health")).text
    assert "2 d 3 h 0 min" in health
    assert f":{server.port}</div>" in health
    assert "Works here" in health
    cookie = f"ryvna_session={admin.cookies['ryvna_session']}"
    by_lan_name = await admin.get("/admin/health", headers={"host": LAN_NAME, "cookie": cookie})
    assert "It needs HTTPS" in by_lan_name.text
