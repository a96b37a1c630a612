"""Reading other tools' memories from real files, folders and ZIPs."""

import json
import os
import stat
import struct
import zipfile
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ryvna.core.errors import RyvnaError
from ryvna.service.importing import archives, formats, memory_servers
from ryvna.service.importing.found import Note, Problem, Skipped
from ryvna.service.importing.sources import open_source

THEN = datetime(2024, 3, 25, 14, 30, tzinfo=UTC)
LATER = datetime(2024, 3, 26, tzinfo=UTC)
GRAPH = (
    '{"type":"entity","name":"Café","entityType":"place","observations":["Opens at nine","Has tea"]}\n'
    '{"name":"Harbour","entityType":"district","observations":[]}\n'
    '{"from":"Café","to":"Harbour","relationType":"lies_in"}'
)


def found_in(path, name=None):
    with open_source(path, name) as source:
        return list(formats.read(source))


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return folder


def zipped(folder, files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(folder / "upload", "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return folder / "upload"


def patched(path, offset, data):
    """Changes the last entry of the ZIP's directory."""
    raw = bytearray(path.read_bytes())
    at = raw.rindex(b"PK\x01\x02") + offset
    raw[at : at + len(data)] = data
    path.write_bytes(raw)
    return path


@pytest.fixture
def read(tmp_path):
    return lambda name, data: found_in(write(tmp_path, {name: data}) / name)


def test_entities_and_relations_become_memories(read):
    assert read("memory.json", GRAPH) == [
        Note("memory.json:1", "Opens at nine\nHas tea", "Café", ("place",)),
        Note("memory.json:2", "Harbour", "Harbour", ("district",)),
        Note("memory.json:3", "Café lies_in Harbour", None, ("relation",)),
    ]


def test_mcp_memory_service_keeps_tags_and_times(read):
    memory = {"content": "Tea", "tags": ["a", "b"], "memory_type": "fact", "metadata": {}}
    times = {"created_at": THEN.timestamp(), "updated_at": LATER.timestamp()}
    export = json.dumps({"export_metadata": {}, "memories": [memory | times]}, indent=2)
    assert read("x.json", export) == [Note("x.json:4", "Tea", None, ("a", "b", "fact"), THEN, LATER)]


@pytest.mark.parametrize("shape", ["[%s]", '{"count": 1, "results": [%s], "relations": []}', "%s"])
def test_mem0_is_recognised_whatever_its_name(read, shape):
    memory = (
        '{"memory": "Tea", "categories": ["food"], "metadata": null, "created_at": "2024-03-25T07:30-07:00"}'
    )
    assert read("x.txt", shape % memory) == [Note("x.txt:1", "Tea", None, ("food",), THEN, THEN)]


def test_openmemory_gives_categories_and_leaves_out_the_deleted(tmp_path):
    memories = [
        {"content": "Tea", "state": "paused", "category_ids": ["7"]},
        {"content": "x", "state": "deleted"},
    ]
    export = json.dumps(
        {"apps": [{"id": "1"}], "memories": memories, "categories": [{"id": "7", "name": "food"}]}
    )
    assert found_in(zipped(tmp_path, {"memories.json": export, "memories.jsonl.gz": b"\x1f\x8b\0"})) == [
        Note("memories.json:1", "Tea", None, ("food",)),
        Skipped("memories.json:1"),
    ]


@pytest.mark.parametrize(
    "tags",
    ["[a, b/c]", "a, b/c", "#a #b/c", "[#a, #b/c]", '["#a", "b/c"]', "\n  - a\n  - #b/c", "\n- a\n- b/c"],
)
def test_front_matter_gives_title_tags_and_times(read, tags):
    page = f"---\nTitle: No\ntags: {tags}\ncreated: 2024-03-25 14:30\nmodified: 2024-03-26\n---\n\n    code\n"
    assert read("a.MD", page) == [Note("a.MD", "    code", "No", ("a", "b/c"), THEN, LATER)]


@pytest.mark.parametrize("text", ["Between rules", "# A heading"])
def test_a_bare_page_takes_its_name_and_time_from_the_file(tmp_path, text):
    path = write(tmp_path, {"upload": f"---\n{text}\n---\nTea"}) / "upload"
    os.utime(path, (0, THEN.timestamp()))
    assert found_in(path, "C:\\Notes\\Tea.md") == [Note("Tea.md", path.read_text(), "Tea", (), THEN, THEN)]


@pytest.mark.parametrize("kind", ["type: feedback", "metadata:\n  type: feedback"])
def test_claude_code_topics_keep_description_and_type(read, kind):
    [note] = read("a.md", f"---\nname: Style\ndescription: Rule: see PR #12\n{kind}\n---\nBe brief.")
    assert (note.title, note.content, note.tags) == ("Style", "Rule: see PR #12\n\nBe brief.", ("feedback",))


@pytest.mark.parametrize("inside", ["", ".claude"])
def test_only_the_memory_of_a_claude_folder_is_read(tmp_path, inside):
    memory = ["CLAUDE.md", "projects/-app/memory/MEMORY.md", "projects/-app/memory/style.md"]
    others = ["plugins/x/README.md", "projects/-app/talk.jsonl", "settings.json"]
    write(tmp_path / ".claude", dict.fromkeys(memory + others, "Tea"))
    assert [each.where.removeprefix(".claude/") for each in found_in(tmp_path / inside)] == memory


@pytest.mark.parametrize("pack", [write, zipped])
def test_a_vault_gives_only_its_pages(tmp_path, pack):
    hidden = dict.fromkeys([".obsidian/a.md", "v/.trash/a.md", "__MACOSX/a.md", "._a.md", "a.png"], "x")
    note, *rest = found_in(pack(tmp_path, hidden | {"a/b.md": "Tea", "empty.md": "\n", "p.json": '{"a": 1}'}))
    assert (note.where, note.content, rest) == ("a/b.md", "Tea", [Skipped("empty.md"), Skipped("p.json")])


def test_links_out_of_a_folder_are_not_followed(tmp_path):
    write(tmp_path, {"vault/a.md": "Tea", "private/b.md": "Secret"})
    (tmp_path / "vault/b.md").symlink_to(tmp_path / "private/b.md")
    (tmp_path / "vault/more").symlink_to(tmp_path / "private")
    assert [each.content for each in found_in(tmp_path / "vault")] == ["Tea"]


def test_a_file_saved_on_windows_gives_the_same(read):
    saved = "\ufeff" + GRAPH.replace("\n", "\r\n\r\n").replace("entityType", "Entity_Type") + "\r\n"
    clean, windows = (
        [(n.content, n.title, n.tags) for n in read("m.JSONL", each)] for each in (GRAPH, saved)
    )
    assert windows == clean


@pytest.mark.parametrize(
    "date",
    [
        1711377000,
        "1711377000000",
        202403251430,
        "20240325143000",
        "2024/03/25 14:30",
        "25/03/2024 14:30",
        "3/25/2024 2:30 PM",
        "25.03.2024 14:30",
        "March 25th, 2024 14:30 UTC",
        "Mon, 25 Mar 2024 15:30:00 +0100",
        "Mon Mar 25 2024 15:30:00 GMT+0100 (Central European Standard Time)",
    ],
)
def test_dates_may_be_spelled_in_many_ways(read, date):
    assert read("m.json", json.dumps([{"memory": "Tea", "createdAt": date}]))[0].created_at == THEN


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("---\ncreated: 01/02/2024\n---\nTea", "'01/02/2024' is ambiguous"),
        ("---\ncreated: March 2024\n---\nTea", "lacks a day"),
        ("---\ncreated: 2024-03-25 14:30 CST\n---\nTea", "CST does not say"),
        ("---\ncreated: 45376\n---\nTea", "not a date"),
        ("---\ntags: [a\n---\nTea", "not valid YAML"),
        ("---\na: " + "[" * 60_000 + "\n---\nTea", "nest"),
        ("---\na: &a [x]\ntags: [" + "*a," * 99 + "]\n---\nTea", "aliases"),
        ("\n", "empty"),
        ("Tea".encode("utf-16"), "UTF-16"),
        ("Café".encode("cp1252"), "UTF-8"),
    ],
    ids=range(10),
)
def test_what_cannot_be_read_gets_its_cause_and_no_guess(read, data, cause):
    [problem] = read("a.md", data)
    assert cause in problem.why


def test_yaml_builds_no_objects(read):
    assert read("a.md", "---\ntitle: !!python/name:os.getcwd x\n---\nTea")[0].title == "x"


@pytest.mark.parametrize(
    "bad", ['{"memory": "cut', '{"memory": oops}', '{"memory": {}}', '{"memory": null}', "7"]
)
@pytest.mark.parametrize(
    "shape", ["\n%s\n%s\n%s", "[\n%s,\n%s,\n%s\n]", '{"results": [\n  %s,\n  %s,\n  %s\n]}']
)
def test_a_bad_record_is_named_and_the_rest_go_on(read, shape, bad):
    first, problem, last = read("m.json", shape % ('{"memory": "a"}', bad, '{"memory": "b"}'))
    assert (first.content, type(problem), problem.where, last.content) == ("a", Problem, "m.json:3", "b")


@pytest.mark.parametrize("indent", [None, 2])
def test_a_broken_record_inside_an_export_spoils_only_itself(read, indent):
    export = json.dumps({"memories": [{"content": each, "metadata": {}} for each in "abc"]}, indent=indent)
    assert [type(each) for each in read("x.json", export.replace('"b"', '"b'))] == [Note, Problem, Note]


def test_an_export_cut_off_anywhere_says_so():
    export = json.dumps({"memories": [{"content": "a", "tags": ["b"]}] * 2, "more": [1]}, indent=1)
    for length in range(1, len(export)):
        assert Problem in map(type, memory_servers.read("x", export[:length])), export[:length]


@given(st.lists(st.sampled_from([*'{}[]",:\n 1', '"memories":', '"content":', '"tags":', '"a"', '"date":'])))
def test_no_json_stops_the_reader(parts):
    assert all(each.where.startswith("x:") for each in memory_servers.read("x", "".join(parts)))


def test_long_records_are_read_whole(read):
    contents = ["é\n" * size + "." for size in (*range(240, 260), 100_000)]
    assert [
        n.content for n in read("m.json", json.dumps([{"memory": each} for each in contents]))
    ] == contents


def test_an_unknown_file_is_named(read):
    assert "not a format" in read("a.csv", "a,b\n1,2")[0].why


def test_a_file_too_large_to_hold_is_not_read(tmp_path):
    with (tmp_path / "a.md").open("wb") as file:
        file.truncate(formats.MAX_FILE_BYTES + 1)
    assert "over 128 MiB" in found_in(tmp_path)[0].why


@pytest.mark.parametrize("name", ["../a.md", "a/../../b.md", "/a.md", "..\\a.md", "C:\\a.md"])
def test_a_zip_that_points_outside_is_refused(tmp_path, name):
    with pytest.raises(RyvnaError, match="outside"):
        found_in(zipped(tmp_path, {name: "x"}))


def test_a_zip_with_a_link_out_is_refused(tmp_path):
    link = zipfile.ZipInfo("a.md")
    link.external_attr = stat.S_IFLNK << 16
    with pytest.raises(RyvnaError, match="outside"):
        found_in(zipped(tmp_path, {link: "../b.md"}))


@pytest.mark.parametrize(
    ("offset", "data", "cause"),
    [
        (24, struct.pack("<I", 2**30), "too large"),
        (42, struct.pack("<I", 0), "overlap"),
        (8, b"\1", "encrypted"),
        (10, b"\x0c", "another method"),
        (46, b"a", "two files"),
        (0, b"??", "damaged"),
    ],
)
def test_a_zip_is_refused_by_its_directory(tmp_path, offset, data, cause):
    with pytest.raises(RyvnaError, match=cause):
        found_in(patched(zipped(tmp_path, {"a.md": "x", "b.md": "y"}), offset, data))


def test_a_zip_too_deep_or_too_full_is_refused(tmp_path, monkeypatch):
    with pytest.raises(RyvnaError, match="too deep"):
        found_in(zipped(tmp_path, {"a/" * 33 + "a.md": "x"}))
    monkeypatch.setattr(archives, "MAX_ENTRIES", 2)
    with pytest.raises(RyvnaError, match="too many"):
        found_in(zipped(tmp_path, dict.fromkeys("abc", "x")))


def test_an_entry_that_lies_about_its_size_spoils_only_itself(tmp_path):
    path = patched(zipped(tmp_path, {"a.md": "Tea", "b.md": "y" * 10**6}), 24, struct.pack("<I", 9))
    note, problem = found_in(path)
    assert (note.content, problem.where, "damaged" in problem.why) == ("Tea", "b.md", True)
