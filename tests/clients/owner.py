"""The person who runs the server, and approves an assistant in a browser."""

from html.parser import HTMLParser

import httpx2

EMAIL, PASSWORD = "ana@example.org", "seven quiet herons"


class Form(HTMLParser):
    """Where a page's first form goes, and what it sends when left as it is."""

    def __init__(self, page):
        super().__init__()
        self.url, self.fields = page.url, {}
        self.feed(page.raise_for_status().text.partition("</form>")[0])

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "form" and given.get("action"):
            self.url = self.url.join(given["action"])
        elif tag == "input" and (given.get("type") not in ("radio", "checkbox") or "checked" in given):
            self.fields[given["name"]] = given.get("value", "")


class Owner:
    def __init__(self, installation):
        self.installation = installation
        installation.run("account", "create", "ana", "--email", EMAIL, "--password-stdin", input=PASSWORD)

    def serve(self, settings=""):
        (self.installation.folder / "ryvna.toml").write_text(settings)
        self.url = self.installation.serve().url

    @property
    def mcp_url(self):
        return f"{self.url}/api/mcp"

    def approve(self, authorization_url):
        """Sign in and allow, without following the last redirect, which is returned."""
        self.asked = httpx2.URL(authorization_url).params
        with httpx2.Client(headers={"accept": "text/html", "origin": self.url}) as browser:
            login = Form(browser.get(authorization_url, follow_redirects=True))
            credentials = {"email": EMAIL, "password": PASSWORD}
            consent = Form(browser.post(login.url, data=login.fields | credentials, follow_redirects=True))
            return browser.post(consent.url, data=consent.fields | {"decision": "allow"}).headers["location"]

    def connections(self):
        listed = self.installation.json("connection", "list", "ana")
        return [each["connection_id"] for each in listed if each["alias"] != "owner"]

    def memories(self):
        """The content and author of everything stored."""
        key = self.installation.key("Reader", "--read-only")["api_key"]
        with httpx2.Client(base_url=f"{self.url}/api/v1", headers={"authorization": f"Bearer {key}"}) as api:
            found = api.get("/memories").json()["data"]["results"]
            memories = [api.get(f"/memories/{each['memory_id']}").json()["data"] for each in found]
        return [(memory["content"], memory["updated_by"]["connection_id"]) for memory in memories]
