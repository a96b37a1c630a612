"""Accounts with passwords, and the forms that use them."""

from functools import cache

from ryvna.core.identity import accounts, passwords
from ryvna.service.identity.hashing import hash_password

PASSWORD = "correct horse battery"
ANOTHER = "a different password"

_hashed_once = cache(hash_password)


async def enrol(server, account="ana", verified=True):
    """Give an account `PASSWORD`."""

    def prepare(owner):
        accounts.set_email(owner, owner.account.email, verified=verified)
        passwords.store(owner, _hashed_once(PASSWORD))

    await server.as_owner(prepare, account=account)


async def sign_in(browser, email="ana@example.org", password=PASSWORD, **fields):
    return await browser.post("/login", data={"email": email, "password": password} | fields)


async def is_signed_in(browser):
    return (await browser.get("/settings/sign-in")).status_code == 200


def find_account(server, handle="ana"):
    with server.service.store.read() as tx:
        return accounts.find(tx, handle)
