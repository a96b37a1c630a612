"""The Activity page."""

import ast
import html
import re
from pathlib import Path

import ryvna
from ryvna.core import activity
from ryvna.core.memory import changes
from ryvna.server.dashboard.activity_wording import WORDING


def sentences(response):
    rows = re.findall(r"</svg>\s*<div>(.*)</div>\s*<small>", response.text)
    return [html.unescape(re.sub("<.*?>", "", row)) for row in rows]


def recorded_actions():
    """Whatever the source passes as `action` to `activity.record`, or to a function that hands it on."""
    trees = [(path.stem, ast.parse(path.read_text())) for path in Path(ryvna.__file__).parent.rglob("*.py")]
    calls = [
        (module, function, call)
        for module, tree in trees
        for function in ast.walk(tree)
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef)
        for call in ast.walk(function)
        if isinstance(call, ast.Call)
    ]
    actions, takers = set(), [("activity", "record", 1)]
    for home, name, position in takers:
        for module, function, call in calls:
            if ast.unparse(call.func) not in (f"{home}.{name}", name if module == home else None):
                continue
            given = call.args[position:][:1] + [each.value for each in call.keywords if each.arg == "action"]
            for value in given:
                if isinstance(value, ast.Name):
                    names = [each.arg for each in function.args.args]
                    taker = (module, function.name, names.index(value.id))
                    takers += [] if taker in takers else [taker]
                    given += function.args.defaults[::-1][names[::-1].index(value.id) :][:1]
                elif isinstance(value, ast.IfExp):
                    given += [value.body, value.orelse]
                else:
                    actions.add(ast.literal_eval(value))
    return actions


def test_every_action_that_is_recorded_has_its_wording():
    assert recorded_actions() == set(WORDING)


async def test_every_wording_can_be_shown_when_its_subject_is_gone(server, laptop):
    def record_all(owner):
        for action in WORDING:
            activity.record(owner, action, laptop.id)

    await server.as_owner(record_all)
    shown = sentences(await (await server.browser()).get("/activity"))
    assert len(shown) >= min(len(WORDING), 50)
    assert not [each for each in shown if "{" in each]


async def test_activity_says_who_did_what_newest_first_with_links_and_no_content(
    server, laptop, phone, friend
):
    kept = await laptop.call("memory_save", content="Private", title="Private", tags=["Private"])
    gone = await laptop.call("memory_save", content="Private")
    await phone.call("memory_delete", memory_id=gone["memory_id"], expected_version=1)
    file = await phone.upload("Private.txt", b"Private")
    direct = await laptop.call("connection_message_send", to="@phone", body="Private", idempotency_key="1")
    await laptop.call("message_send", to="cara", body="Private", idempotency_key="2")
    await friend.call("memory_save", content="Private")
    page = await (await server.browser()).get("/activity")
    assert sentences(page) == [
        "Laptop sent a message to @cara",
        "Laptop sent a message to Phone",
        "Phone saved a file",
        "Phone began to upload a file",
        "Phone moved a memory to the trash",
        "Laptop saved a memory",
        "Laptop saved a memory",
        "You asked @cara to be a contact",
        "You changed the alias of Phone",
        "You added the connection Phone",
        "You changed the alias of Laptop",
        "You added the connection Laptop",
        "Your account was created",
    ]
    assert "Private" not in page.text
    assert gone["memory_id"] not in page.text
    assert set(re.findall(r'href="([^"]+)"', page.text)) >= {
        f"/memory/{kept['memory_id']}",
        "/memory/trash",
        f"/files/{file['file_id']}",
        f"/messages/thread/{direct['message_id']}",
        "/messages/with/cara",
        f"/connections/{phone.id}",
    }


async def test_activity_is_paged_and_ends_after_ninety_days(server):
    text = changes.text_of("Plum", None, ())
    await server.as_owner(lambda owner: [changes.create(owner, text) for _ in range(50)])
    server.jump(days=89)
    ana = await server.browser()
    first = await ana.get("/activity")
    assert sentences(first) == ["You saved a memory"] * 50
    older = await ana.get("/activity" + re.search(r'rel="next" href="([^"]+)"', first.text)[1])
    assert sentences(older) == ["Your account was created"]
    server.jump(days=2)
    assert "Nothing has changed lately" in (await ana.get("/activity")).text
