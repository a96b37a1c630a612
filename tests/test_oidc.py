import re
import time

import pytest
from joserfc import jwt
from joserfc.jwk import RSAKey
from msgspec.structs import replace

from ryvna.core.identity import joining, openid, suspension

from .support.browser import check_accessible, make_account, serve_fresh
from .support.ports import reserved_port
from .support.provider import query_of
from .support.sign_in import PASSWORD, enrol, find_account, is_signed_in

pytest_plugins = ["tests.support.provider"]
# The mock provider's, which runs in threads of Flask.
pytestmark = pytest.mark.filterwarnings("ignore::authlib.deprecate.AuthlibDeprecationWarning")

METHODS = "/settings/sign-in"


async def configure(server, **settings):
    server.settings = replace(server.settings, **settings)
    await server.restart()


@pytest.fixture
async def site(server, provider):
    """Ana has a password, and has linked the subject `ana-1`. The provider also knows Ben, who has no account."""
    await configure(server, **provider.settings_for(server.url))
    await enrol(server)
    await server.as_owner(openid.link, openid.Proof(provider.url, "ana-1", "ana@id.example", True))
    provider.know("ben-1", email="ben@example.org", email_verified=True)
    return server


async def come_back(browser, provider, subject, **query):
    """The first page on returning from the provider, or the redirect that a signed-in browser gets."""
    answer = await browser.get(provider.approve(await browser.get("/oidc/start", params=query), subject))
    return await browser.get("/oidc/join") if answer.headers.get("location") == "/oidc/join" else answer


async def link(browser, provider, subject):
    leaving = await browser.post(f"{METHODS}/link", data={"current_password": PASSWORD})
    return await browser.get(provider.approve(leaving, subject))


async def unlink(browser, provider, subject, issuer=None):
    identity = openid.Proof(issuer or provider.url, subject, "", False).id
    return await browser.post(f"{METHODS}/unlink", data={"identity": identity, "current_password": PASSWORD})


async def invitation(server, email=None):
    return (await server.service.write(lambda tx, now: joining.invite(tx, now, email))).rpartition("/")[2]


async def signs_in(server, provider, subject):
    """The address of the account that the subject opens, if any."""
    browser = server.visitor()
    await come_back(browser, provider, subject)
    shown = re.search(r"<strong>(\S+)</strong> is", (await browser.get(METHODS)).text)
    return shown and shown[1]


@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post", "none"])
async def test_a_linked_identity_signs_in_and_goes_where_it_was_going(site, provider, method):
    provider.metadata = {"token_endpoint_auth_methods_supported": [method]}
    await configure(site, **provider.settings_for(site.url, method) | {"oidc_issuer": provider.url + "/"})
    browser, wanted = site.visitor(), "/oauth/authorize?state=" + "x" * 2000
    assert (await come_back(browser, provider, "ana-1", next=wanted)).headers["location"] == wanted
    assert await is_signed_in(browser)
    assert "ryvna_oidc" not in browser.cookies


async def test_next_cannot_lead_to_another_site_or_overflow_the_cookie(site, provider):
    assert (await come_back(site.visitor(), provider, "ana-1", next="//other.example")).headers[
        "location"
    ] == "/"
    assert "too long" in (await site.visitor().get("/oidc/start", params={"next": "/" + "x" * 3000})).text


async def test_an_answer_counts_once_in_time_and_only_in_the_browser_that_asked(site, provider):
    browser, other = site.visitor(), site.visitor()
    back = provider.approve(await browser.get("/oidc/start"), "ana-1")
    await other.get("/oidc/start")
    wrong_state = back.replace(query_of(back)["state"], "é")
    for client, url in ((site.visitor(), back), (other, back), (browser, wrong_state)):
        assert "Start again" in (await client.get(url)).text
        assert not await is_signed_in(client)
    copied = site.visitor(cookies=dict(browser.cookies))
    assert (await browser.get(back)).status_code == 303
    assert (await copied.get(back)).status_code == 400

    late = provider.approve(await other.get("/oidc/start"), "ana-1")
    site.jump(minutes=16)
    assert "Start again" in (await other.get(late)).text


async def test_a_stolen_code_fails_without_its_verifier(site, provider, caplog):
    stolen = query_of(provider.approve(await site.visitor().get("/oidc/start"), "ana-1"))["code"]
    thief = site.visitor()
    state = query_of((await thief.get("/oidc/start")).headers["location"])["state"]
    assert (await thief.get("/oidc/callback", params={"code": stolen, "state": state})).status_code == 400
    assert "invalid_grant" in caplog.text


@pytest.mark.parametrize(
    "claims",
    [
        *({"nonce": "other"}, {"nonce": None}, {"aud": "other"}, {"iss": "https://other.example"}),
        *({"exp": 1}, {"azp": "other"}, {"sub": None}),
    ],
    ids=str,
)
async def test_an_id_token_with_a_wrong_claim_is_refused(site, provider, claims, caplog):
    browser, provider.claims = site.visitor(), claims
    answer = await come_back(browser, provider, "ana-1")
    assert (answer.status_code, await is_signed_in(browser)) == (400, False)
    assert re.search(rf"refused: .*{next(iter(claims))}", caplog.text)


@pytest.mark.filterwarnings("ignore::joserfc.errors.SecurityWarning")
@pytest.mark.parametrize("algorithm", ["RS256", "none"])
async def test_an_id_token_that_the_provider_did_not_sign_is_refused(site, provider, algorithm):
    provider.metadata = {"id_token_signing_alg_values_supported": ["RS256", "none"]}
    provider.forge = lambda header, claims: jwt.encode(
        header | {"alg": algorithm}, claims, RSAKey.generate_key(), algorithms=[algorithm]
    )
    browser = site.visitor()
    assert (await come_back(browser, provider, "ana-1")).status_code == 400
    assert not await is_signed_in(browser)


@pytest.mark.parametrize(
    ("metadata", "status"),
    [
        ({"issuer": "https://other.example"}, 400),
        ({"authorization_endpoint": "javascript:alert(1)"}, 502),
        ({"authorization_endpoint": None}, 502),
    ],
)
async def test_a_browser_is_not_sent_on_by_bad_metadata(site, provider, metadata, status):
    provider.metadata = metadata
    assert (await site.visitor().get("/oidc/start")).status_code == status


async def test_metadata_cannot_name_another_private_host_unless_it_is_listed(site, provider):
    provider.metadata = {"jwks_uri": provider.url.replace("127.0.0.1", "localhost") + "/jwks"}
    assert await signs_in(site, provider, "ana-1") is None
    await configure(site, private_hosts=["localhost"])
    assert await signs_in(site, provider, "ana-1") == "ana@example.org"


async def test_a_provider_that_is_down_stops_only_its_own_sign_in(site, provider):
    browser = site.visitor()
    back = provider.approve(await browser.get("/oidc/start"), "ana-1")
    provider.down = True
    await site.restart()
    for url in (back, "/oidc/start"):
        answer = await browser.get(url)
        assert (answer.status_code, "not answering" in answer.text) == (502, True)
    provider.down = False
    assert await signs_in(site, provider, "ana-1") == "ana@example.org"


async def test_cancelling_at_the_provider_is_explained(site, provider):
    browser = site.visitor()
    denied = provider.http.post(
        (await browser.get("/oidc/start")).headers["location"], data={"action": "deny"}
    )
    assert "cancelled" in (await browser.get(denied.headers["location"])).text


async def test_without_a_provider_there_is_nothing_to_start(server):
    assert (await server.visitor().get("/oidc/start")).status_code == 404


async def test_a_stranger_stores_nothing_and_cannot_use_up_the_owners_turns(site, provider):
    owner, stranger = site.visitor(), site.visitor()
    await come_back(owner, provider, "ana-1")
    before = site.contents()
    assert "ask this server&#39;s administrator" in (await come_back(stranger, provider, "ben-1")).text
    assert (await stranger.post("/oidc/join", data={"handle": "ben"})).status_code == 404
    for _ in range(100):
        if (answer := await stranger.get("/oidc/start")).status_code != 303:
            break
    assert (answer.status_code, site.contents()) == (429, before)
    assert (await come_back(owner, provider, "ana-1")).headers["location"] == "/"


async def test_a_suspended_account_stays_out(site, provider):
    await site.as_owner(suspension.suspend)
    assert (await come_back(site.visitor(), provider, "ana-1")).status_code == 403


async def test_the_same_subject_at_another_issuer_is_someone_else(site, provider):
    await site.as_owner(openid.link, openid.Proof("https://former.example", "ben-1", "", False))
    assert await signs_in(site, provider, "ben-1") is None


@pytest.mark.parametrize("open_registration", [True, False])
async def test_a_matching_address_opens_no_account(site, provider, open_registration):
    await configure(site, open_registration=open_registration)
    provider.know("twin", email="ANA@example.org", email_verified=True)
    browser, before = site.visitor(), site.contents()
    assert "link this sign-in in Settings" in (await come_back(browser, provider, "twin")).text
    await browser.post("/oidc/join", data={"handle": "twin"})
    assert (await is_signed_in(browser), site.contents()) == (False, before)


async def test_an_invitation_makes_one_account_with_a_chosen_handle(site, provider):
    secret, browser, rival = await invitation(site), site.visitor(), site.visitor()
    assert "read its disk" in (await come_back(browser, provider, "ben-1", invitation=secret)).text
    await come_back(rival, provider, "cara@example.org", invitation=secret)
    assert "is taken" in (await browser.post("/oidc/join", data={"handle": "ana"})).text
    await browser.post("/oidc/join", data={"handle": "ben", "email": "other@example.org"})
    ben = find_account(site, "ben")
    assert (ben.email, ben.email_verified, ben.admin) == ("ben@example.org", True, False)
    assert await is_signed_in(browser)
    assert await signs_in(site, provider, "ben-1") == "ben@example.org"
    assert (
        await rival.post("/oidc/join", data={"handle": "cara", "email": "c@example.org"})
    ).status_code == 404
    assert (await rival.get("/oidc/start", params={"invitation": secret})).status_code == 404


@pytest.mark.parametrize(
    ("invited", "expected"),
    [(None, ("typed@example.org", False)), ("to@example.org", ("to@example.org", True))],
)
async def test_only_an_address_that_was_vouched_for_is_verified(site, provider, invited, expected):
    browser = site.visitor()
    await come_back(browser, provider, "cara@example.org", invitation=await invitation(site, invited))
    await browser.post("/oidc/join", data={"handle": "cara", "email": "typed@example.org"})
    cara = find_account(site, "cara")
    assert (cara.email, cara.email_verified) == expected


@pytest.mark.parametrize(
    ("verified", "admitted"), [(True, True), ("true", True), (False, False), ("false", False)]
)
async def test_open_registration_needs_a_verified_address(site, provider, verified, admitted):
    await configure(site, open_registration=True)
    provider.know("ben-1", email="ben@example.org", email_verified=verified)
    # Some providers give the address only at their UserInfo endpoint.
    browser, provider.claims = site.visitor(), {"email": None, "email_verified": None}
    await come_back(browser, provider, "ben-1")
    await browser.post("/oidc/join", data={"handle": "ben", "email": "ben@example.org"})
    assert await is_signed_in(browser) == admitted


async def test_open_registration_is_rationed(site, provider):
    await configure(site, open_registration=True)
    for number in range(11):
        provider.know(f"p{number}", email=f"p{number}@example.org", email_verified=True)
        browser = site.visitor()
        await come_back(browser, provider, f"p{number}")
        answer = await browser.post("/oidc/join", data={"handle": f"p{number}"})
        assert answer.status_code == (303 if number < 10 else 429)
    assert find_account(site, "p10") is None


async def test_the_first_visitor_gets_nothing_even_with_open_registration(server, provider):
    await configure(server, open_registration=True, **provider.settings_for(server.url))
    provider.know("ben-1", email="ben@example.org", email_verified=True)
    assert (await come_back(server.visitor(), provider, "ben-1")).status_code == 404


async def test_linking_needs_the_password_and_a_fresh_proof_from_the_same_sign_in(site, provider):
    browser = await site.browser()
    assert (await browser.get(f"{METHODS}/link")).status_code == 405
    assert (await browser.post(f"{METHODS}/link", data={"current_password": "wrong"})).status_code == 400
    await come_back(browser, provider, "ben-1")

    leaving = await browser.post(f"{METHODS}/link", data={"current_password": PASSWORD})
    assert {"prompt": "login", "max_age": "0"}.items() <= query_of(leaving.headers["location"]).items()
    other = await site.browser("cara", cookies={"ryvna_oidc": browser.cookies["ryvna_oidc"]})
    assert "Start again" in (await other.get(provider.approve(leaving, "ben-1"))).text

    provider.claims = {"auth_time": int(time.time()) - 3600}
    assert "did not ask you to sign in again" in (await link(browser, provider, "ben-1")).text
    assert await signs_in(site, provider, "ben-1") is None

    provider.claims = {"auth_time": int(time.time())}
    assert (await link(browser, provider, "ben-1")).headers["location"] == METHODS
    assert await signs_in(site, provider, "ben-1") == "ana@example.org"


async def test_an_identity_stays_with_its_account(site, provider):
    cara = await site.browser("cara")
    assert (await link(cara, provider, "ana-1")).status_code == 409
    assert (await unlink(cara, provider, "ana-1")).status_code == 404
    assert await signs_in(site, provider, "ana-1") == "ana@example.org"


async def test_unlinking_shuts_the_identity_out_and_keeps_this_browser_in(site, provider):
    browser, elsewhere = await site.browser(), site.visitor()
    await come_back(elsewhere, provider, "ana-1")
    assert (await unlink(browser, provider, "ana-1")).status_code == 303
    assert (await is_signed_in(browser), await is_signed_in(elsewhere)) == (True, False)
    assert await signs_in(site, provider, "ana-1") is None


async def test_the_last_way_in_that_works_cannot_be_unlinked(site, provider):
    await site.as_owner(openid.link, openid.Proof("https://former.example", "old", "", False), account="cara")
    cara = await site.browser("cara")
    await link(cara, provider, "cara-1")
    assert (await unlink(cara, provider, "cara-1")).status_code == 400
    await link(cara, provider, "cara-2")
    assert (await unlink(cara, provider, "cara-1")).status_code == 303
    assert (await unlink(cara, provider, "old", "https://former.example")).status_code == 303
    assert await signs_in(site, provider, "cara-2") == "cara@example.org"


def test_a_browser_links_the_provider_and_signs_in_with_it(installation, provider, browser):
    port = reserved_port()
    settings = provider.settings_for(f"http://127.0.0.1:{port}")
    server = serve_fresh(
        installation, port=port, env={f"RYVNA_{name.upper()}": value for name, value in settings.items()}
    )
    provider.know("ana-1", email="<b>ana</b>@id.example")
    page = browser.open(server.setup_link)
    make_account(page)
    page.goto(server.url + METHODS)
    page.get_by_label("Your password here").fill("a long enough password")
    page.get_by_role("button", name="Link Example ID").click()
    page.get_by_role("button", name="Approve").click()
    page.get_by_text("<b>ana</b>@id.example").wait_for()
    check_accessible(page)

    page = browser.open(f"{server.url}/login?next={METHODS}")
    page.get_by_role("link", name="Sign in with Example ID").click()
    page.get_by_role("button", name="Approve").click()
    page.wait_for_url(server.url + METHODS)
