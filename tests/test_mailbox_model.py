"""Random sends, reads, ACKs, retries, deletes and restarts, against a list and a number for each mailbox."""

import random
from dataclasses import dataclass, field

import pytest

from ryvna.core.messages.deleting import delete_message


@dataclass
class Mailbox:
    assistant: object
    ids: list = field(default_factory=list)
    deleted: set = field(default_factory=set)
    position: int = 0
    receipts: list = field(default_factory=list)
    cursors: list = field(default_factory=list)

    def live(self, start, end=None):
        return [each for each in self.ids[start:end] if each not in self.deleted]


class Model:
    def __init__(self, server, boxes, chance):
        self.server, self.boxes, self.chance = server, boxes, chance
        self.sends = []

    async def send(self):
        sender, recipient = self.chance.sample(self.boxes, 2)
        name = f"message {len(self.sends)}"
        arguments = {"to": recipient.assistant.id, "body": name, "idempotency_key": name}
        sent = await sender.assistant.call("connection_message_send", **arguments)
        assert not sent["replayed"]
        recipient.ids.append(sent["message_id"])
        self.sends.append((sender, recipient, arguments, sent))

    async def retry(self):
        sender, _, arguments, sent = self.chance.choice(self.sends)
        assert await sender.assistant.call("connection_message_send", **arguments) == sent | {
            "replayed": True
        }

    async def delete(self):
        _, recipient, _, sent = self.chance.choice(self.sends)
        await self.server.as_owner(delete_message, sent["message_id"])
        recipient.deleted.add(sent["message_id"])

    async def read(self):
        box, limit = self.chance.choice(self.boxes), self.chance.randint(1, 4)
        cursor, shown, end = self.chance.choice([(None, 0, len(box.ids)), *box.cursors[-2:]])
        start = max(shown, box.position)
        due = box.live(start, end)
        page = await box.assistant.call("connection_inbox_get", limit=limit, cursor=cursor)
        assert [message["message_id"] for message in page["messages"]] == due[:limit]
        assert page["has_more"] == (len(due) > limit)
        if due:
            last = box.ids.index(due[:limit][-1]) + 1
            box.receipts.append((page["receipt"], start, last))
            if page["has_more"]:
                box.cursors.append((page["next_cursor"], last, end))

    async def acknowledge(self):
        box = self.chance.choice(self.boxes)
        if not box.receipts:
            return
        receipt, start, end = self.chance.choice(box.receipts[-4:])
        if box.live(box.position, start):
            await box.assistant.refused("ACK_GAP", "connection_inbox_ack", receipt=receipt)
            return
        passed, box.position = len(box.live(box.position, end)), max(box.position, end)
        answer = await box.assistant.call("connection_inbox_ack", receipt=receipt)
        assert answer == {"acknowledged": passed, "pending": len(box.live(box.position))}


@pytest.mark.parametrize("seed", range(4))
async def test_no_message_is_lost_doubled_or_reordered(server, seed):
    chance = random.Random(seed)
    boxes = [Mailbox(await server.connect(label)) for label in "ABC"]
    model = Model(server, boxes, chance)
    weights = {
        model.send: 30,
        model.read: 30,
        model.acknowledge: 20,
        model.retry: 8,
        model.delete: 6,
        server.restart: 2,
    }
    await model.send()
    for step in chance.choices(list(weights), list(weights.values()), k=300):
        await step()

    for box in boxes:
        pages = await box.assistant.pages("connection_inbox_get")
        assert [message["message_id"] for page in pages for message in page["messages"]] == box.live(
            box.position
        )
    usage = (await boxes[0].assistant.call("account_get"))["usage"]
    assert usage["messages"] == sum(len(box.live(0)) for box in boxes)
