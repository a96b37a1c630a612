"""The parts that pages are made of, as docs/design.md shows them, and the checks that guard every page."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from ryvna.server.dashboard import Section
from ryvna.server.pages.guards import POLICY
from ryvna.server.pages.rendering import TEMPLATES

from .support.browser import PHONE, check_accessible

MOMENT = datetime(2030, 5, 6, 7, 8, tzinfo=UTC)
NAMES = ["Home", "Connections", "Memory", "Messages", "Files", "Contacts", "Activity", "Settings", "Admin"]


def gallery(typed=None, admin=True):
    manual = (Path(__file__).parents[1] / "docs/design.md").read_text()
    layout, *parts = re.findall(r"```jinja\n(.*?)```", manual, re.DOTALL)
    return TEMPLATES.from_string(layout + "{% block content %}" + "".join(parts) + "{% endblock %}").render(
        me=SimpleNamespace(display_name="Ana", handle="ana", admin=admin),
        sections=[Section(name, f"/{name.lower()}", name.lower(), name == "Admin") for name in NAMES],
        path="/files/1",
        moment=MOMENT,
        typed=typed or {},
        error=None,
    )


@pytest.fixture
def show(browser, installation):
    """Opens HTML as a page of a real server, under its policy."""
    url = installation.serve().url

    def open_page(html, **options):
        page = browser.open("about:blank", **options)
        page.clock.set_fixed_time(MOMENT + timedelta(hours=3))
        headers = {"content-type": "text/html", "content-security-policy": f"{POLICY}; form-action 'self'"}
        page.route(f"{url}/gallery", lambda route: route.fulfill(body=html, headers=headers))
        page.goto(f"{url}/gallery")
        return page

    return open_page


def test_every_part_is_accessible(show):
    check_accessible(show(gallery()))


def test_nine_sections_fit_on_a_phone_and_admin_is_for_administrators(show):
    page = show(gallery(), viewport=PHONE)
    page.get_by_role("button", name="Menu").click()
    links = page.get_by_role("navigation", name="Main").get_by_role("link")
    expect(links).to_have_text(NAMES)
    expect(links.and_(page.locator("[aria-current]"))).to_have_text("Files")
    expect(page.get_by_role("button", name="Sign out")).to_be_in_viewport(ratio=1)
    assert "/admin" not in gallery(admin=False)


def test_a_time_is_relative_with_the_exact_local_one_on_hover(show):
    time = show(gallery(), timezone_id="Asia/Tokyo", locale="en-GB").locator("time")
    expect(time).to_have_text("3 hours ago")
    expect(time).to_have_attribute("title", re.compile("6 May 2030 at 16:08:00"))


def test_a_form_that_asks_first_is_sent_only_after_a_yes(show):
    page, posts = show(gallery()), []
    page.route("**/revoke", lambda route: (posts.append(route.request.post_data), route.fulfill(body="Done")))
    for answer in ("Cancel", "Revoke"):
        page.get_by_role("main").get_by_role("button", name="Revoke").click()
        expect(page.get_by_role("dialog")).to_contain_text("Laptop will lose its access at once.")
        assert posts == []
        page.get_by_role("dialog").get_by_role("button", name=answer).click()
    expect(page.locator("body")).to_have_text("Done")
    assert posts == ["id=laptop"]


def test_a_refused_form_keeps_every_kind_of_field(show):
    typed = {"alias": '"><b>', "topics": "\n</textarea>", "days": "30", "access": "read", "archived": "on"}
    page = show(gallery(typed))
    posted = page.locator("form.card").evaluate("form => [...new FormData(form)]")
    assert dict(reversed(posted)) == typed


def test_the_checks_notice_a_policy_violation_a_script_error_and_a_nameless_button(browser, show):
    page = show(gallery().replace("</main>", '<button style="color: red"></button></main>'))
    with page.expect_event("pageerror"):
        page.evaluate("queueMicrotask(() => { throw new Error('broken') })")
    violation, script_error = browser.problems
    assert "Content Security Policy" in violation
    assert "broken" in script_error
    with pytest.raises(AssertionError, match="button-name"):
        check_accessible(page)
    browser.problems.clear()
