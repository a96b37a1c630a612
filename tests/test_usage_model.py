"""Random changes at tight limits, against a model that adds up what each account holds afresh at every step."""

import hashlib
import random
from collections import Counter
from dataclasses import dataclass, field

import pytest

from ryvna.core import activity, expiry
from ryvna.core.contacts import relations
from ryvna.core.files import removal, trash
from ryvna.core.identity import accounts
from ryvna.core.memory import owner as memory_owner
from ryvna.core.messages.deleting import delete_message

LIMITS = {
    "storage_bytes": 4000,
    "memories": 5,
    "file_versions": 6,
    "messages": 6,
    "pending_uploads": 3,
    "mutations": 14,
}
UPLOAD_HOURS, KEY_HOURS = 24, 30 * 24


@dataclass
class Thing:
    """A memory or a file."""

    id: str
    version: int | str = 0
    name: str = ""
    sizes: list = field(default_factory=list)
    blobs: list = field(default_factory=list)
    trashed: bool = False


@dataclass
class Upload:
    begun: dict
    arguments: dict
    data: bytes
    ticket_hour: int
    last_hour: int
    arrived: bool = False


@dataclass
class Person:
    handle: str
    contact: str
    assistant: object
    memories: list = field(default_factory=list)
    files: list = field(default_factory=list)
    messages: dict = field(default_factory=dict)
    uploads: dict = field(default_factory=dict)
    keyed_calls: list = field(default_factory=list)

    def usage(self):
        return {
            "file_bytes": sum(sum(file.sizes) for file in self.files),
            # Every revision, and the record with the newest text.
            "memory_bytes": sum(sum(memory.sizes) + memory.sizes[-1] for memory in self.memories),
            "message_bytes": sum(self.messages.values()),
            "reserved_bytes": sum(len(upload.data) for upload in self.uploads.values()),
            "memories": len(self.memories),
            "file_versions": sum(len(file.sizes) for file in self.files),
            "messages": len(self.messages),
            "contacts": 1,
            "connections": 1,
            "pending_uploads": len(self.uploads),
            "mutations": len(self.keyed_calls),
        }

    def blobs(self):
        arrived = [upload.data for upload in self.uploads.values() if upload.arrived]
        return arrived + [blob for file in self.files for blob in file.blobs]

    def file(self, file_id):
        return next((file for file in live(self.files) if file.id == file_id), None)

    def obstacle(self, target):
        """Why content cannot go to that name and version, if it cannot."""
        file = self.file(target.get("file_id"))
        if "file_id" in target and file is None:
            return "NOT_FOUND"
        if file and file.version != target["expected_current_version_id"]:
            return "VERSION_CONFLICT"
        taken = any(other.name == target["name"] and other is not file for other in live(self.files))
        return "NAME_EXISTS" if taken else None

    def add_version(self, saved, name, size):
        if (file := self.file(saved["file_id"])) is None:
            self.files.append(file := Thing(saved["file_id"]))
        file.version, file.name = saved["version_id"], name
        file.sizes.append(size)
        return file


def live(things):
    return [thing for thing in things if not thing.trashed]


class Model:
    def __init__(self, server, people, chance):
        self.server, self.people, self.chance = server, people, chance
        self.hour = 0
        self.seen = Counter()

    def text(self):
        text = "".join(self.chance.choices("aé語🙂", k=self.chance.randint(1, 160)))
        return text, len(text.encode())

    def pick(self, things):
        return self.chance.choice(list(things)) if things else None

    def target(self, me):
        target = {"name": f"file {self.chance.randrange(6)}"}
        if (file := self.pick(live(me.files))) and self.chance.random() < 0.4:
            target |= {"file_id": file.id, "expected_current_version_id": file.version}
        return target

    async def call(self, me, operation, arguments, refusal=None, **growth):
        """The call's data, or None if the model says that it is refused. The server must agree."""
        if keyed := self.chance.random() < 0.5:
            arguments = arguments | {"idempotency_key": self.chance.randbytes(8).hex()}
            growth["mutations"] = not operation.endswith("_delete")
        usage = me.usage()
        usage["storage_bytes"] = sum(amount for name, amount in usage.items() if name.endswith("_bytes"))
        over = [name for name, more in growth.items() if more > 0 and usage[name] + more > LIMITS[name]]
        if refusal or over:
            error = await me.assistant.refused(refusal or "QUOTA_EXCEEDED", operation, **arguments)
            assert refusal or error["details"]["limit"] in over
            self.seen[refusal or error["details"]["limit"]] += 1
            return None
        data = await me.assistant.call(operation, **arguments)
        if keyed:
            me.keyed_calls.append((self.hour, operation, arguments))
        self.seen[operation] += 1
        return data

    async def save_memory(self, me):
        text, size = self.text()
        arguments = {"content": text, "title": "é", "tags": ["a", "b"]}
        if saved := await self.call(me, "memory_save", arguments, memories=1, storage_bytes=2 * (size + 4)):
            me.memories.append(Thing(saved["memory_id"], 1, sizes=[size + 4]))

    async def edit_memory(self, me):
        if memory := self.pick(live(me.memories)):
            text, size = self.text()
            arguments = {"memory_id": memory.id, "expected_version": memory.version, "content": text}
            if await self.call(
                me, "memory_update", arguments, storage_bytes=2 * (size + 4) - memory.sizes[-1]
            ):
                memory.version += 1
                memory.sizes.append(size + 4)

    async def delete_memory(self, me):
        if memory := self.pick(live(me.memories)):
            await self.call(me, "memory_delete", {"memory_id": memory.id, "expected_version": memory.version})
            memory.trashed = True

    async def send(self, me):
        text, size = self.text()
        if self.chance.random() < 0.4:
            operation, arguments = "connection_message_send", {"to": "@owner"}
        else:
            attached = [file.version for file in live(me.files) if self.chance.random() < 0.5]
            operation, arguments = "message_send", {"to": me.contact, "attachment_version_ids": attached}
        if sent := await self.call(me, operation, arguments | {"body": text}, messages=1, storage_bytes=size):
            me.messages[sent["message_id"]] = size
            self.seen["attachment"] += bool(arguments.get("attachment_version_ids"))

    async def delete_message(self, me):
        if message_id := self.pick(me.messages):
            for _ in range(self.chance.randint(1, 2)):
                await self.server.as_owner(delete_message, message_id, account=me.handle)
            del me.messages[message_id]

    async def save_text(self, me):
        (text, size), target = self.text(), self.target(me)
        arguments, refusal = target | {"text": text}, me.obstacle(target)
        if saved := await self.call(
            me, "file_save_text", arguments, refusal, file_versions=1, storage_bytes=size
        ):
            me.add_version(saved, target["name"], size)

    async def delete_file(self, me):
        if file := self.pick(live(me.files)):
            await self.call(
                me, "file_delete", {"file_id": file.id, "expected_current_version_id": file.version}
            )
            file.trashed = True

    async def begin(self, me):
        data, target = self.chance.randbytes(self.chance.randint(2, 600)), self.target(me)
        arguments = target | {"size": len(data), "sha256": hashlib.sha256(data).hexdigest()}
        # Each upload under way needs room for the version that it is to become.
        growth = {"pending_uploads": 1, "file_versions": len(me.uploads) + 1, "storage_bytes": len(data)}
        if begun := await self.call(me, "file_upload_begin", arguments, me.obstacle(target), **growth):
            me.uploads[begun["upload_id"]] = Upload(begun, arguments, data, self.hour, self.hour)

    async def put(self, me):
        if upload := self.pick(me.uploads.values()):
            data = upload.data
            sent = self.pick([data] * 6 + [data[:-1], data + b"!", bytes(len(data))])
            url, headers = upload.begun["upload_url"], upload.begun["upload_headers"]
            status = (await self.server.http.put(url, headers=headers, content=sent)).status_code
            spent = upload.arrived or upload.ticket_hour < self.hour
            assert status == (401 if spent else 200 if sent == data else 400)
            self.seen[f"PUT {status}"] += 1
            if status == 200:
                upload.arrived, upload.last_hour = True, self.hour

    async def complete(self, me):
        if upload_id := self.pick(me.uploads):
            upload, arguments = me.uploads[upload_id], {"upload_id": upload_id}
            refusal = me.obstacle(upload.arguments) if upload.arrived else "UPLOAD_INCOMPLETE"
            if saved := await self.call(me, "file_upload_complete", arguments, refusal, file_versions=1):
                del me.uploads[upload_id]
                me.add_version(saved, upload.arguments["name"], len(upload.data)).blobs.append(upload.data)
                assert (await me.assistant.call("file_upload_complete", **arguments))["replayed"]

    async def replay(self, me):
        if me.keyed_calls:
            _, operation, arguments = self.pick(me.keyed_calls)
            again = await me.assistant.call(operation, **arguments)
            assert again["replayed"]
            self.seen["replay"] += 1
            if (upload := me.uploads.get(again.get("upload_id"))) and not upload.arrived:
                upload.begun, upload.ticket_hour, upload.last_hour = again, self.hour, self.hour

    async def empty_trash(self, me):
        for step in (memory_owner.empty_trash_step, trash.empty_trash_step):
            while await self.server.as_owner(step, self.server.clock(), account=me.handle):
                pass
        self.seen["blob erased"] += any(file.trashed and file.blobs for file in me.files)
        me.memories, me.files = live(me.memories), live(me.files)

    async def jump(self, _):
        hours = self.pick([13] * 5 + [KEY_HOURS + 1])
        self.hour += hours
        self.server.jump(hours=hours)
        for person in self.people:
            person.keyed_calls = [call for call in person.keyed_calls if self.hour - call[0] < KEY_HOURS]
            for upload_id, upload in list(person.uploads.items()):
                if self.hour - upload.last_hour >= UPLOAD_HOURS:
                    del person.uploads[upload_id]
                    self.seen["swept with bytes" if upload.arrived else "swept without"] += 1

    async def restart(self, _):
        await self.server.restart()
        self.seen["restart"] += 1

    def is_swept(self):
        with self.server.service.store.read() as tx:
            due = filter(None, (expiry.next_due(tx), activity.next_due(tx)))
            return not removal.DOOMED.first(tx) and all(moment > self.server.clock() for moment in due)

    async def check(self):
        await self.server.until(self.is_swept)
        for person in self.people:
            assert (await person.assistant.call("account_get"))["usage"] == person.usage()
        # A blob this small is its bytes and then one checksum.
        stored = [
            path.read_bytes()[:-4] for path in (self.server.folder / "blobs").rglob("*") if path.is_file()
        ]
        assert sorted(stored) == sorted(blob for person in self.people for blob in person.blobs())


WEIGHTS = {
    Model.save_memory: 4,
    Model.edit_memory: 3,
    Model.delete_memory: 3,
    Model.send: 6,
    Model.delete_message: 4,
    Model.save_text: 4,
    Model.delete_file: 3,
    Model.begin: 9,
    Model.put: 12,
    Model.complete: 8,
    Model.replay: 4,
    Model.empty_trash: 2,
    Model.jump: 2,
    Model.restart: 0.5,
}
MUST_HAPPEN = {
    *LIMITS,
    *(
        "memory_save",
        "memory_update",
        "memory_delete",
        "connection_message_send",
        "message_send",
        "attachment",
    ),
    *("file_save_text", "file_delete", "file_upload_complete", "UPLOAD_INCOMPLETE", "NAME_EXISTS"),
    *("PUT 400", "PUT 401", "swept with bytes", "swept without", "blob erased", "replay", "restart"),
}


@pytest.mark.parametrize("seed", range(3))
async def test_usage_is_always_what_is_stored_and_reserved(server, laptop, stranger, seed):
    people = [Person("ana", "ben", laptop), Person("ben", "ana", stranger)]
    for person in people:
        await server.as_owner(relations.request, person.contact, account=person.handle)
        await server.as_owner(accounts.set_limits, LIMITS, account=person.handle)
    chance = random.Random(seed)
    model = Model(server, people, chance)
    for step in chance.choices(list(WEIGHTS), list(WEIGHTS.values()), k=700):
        await step(model, chance.choice(people))
        await model.check()
    assert MUST_HAPPEN - set(+model.seen) == set(), "the run must reach every case"
