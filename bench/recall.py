"""How much search finds of what answers a question: `python -m bench.recall DATA`."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Annotated

import click
import msgspec
import numpy as np

from ryvna.core.search.matrix import Floats
from ryvna.service.model.encoder import Encoder

from . import servers
from .errors import BenchError
from .interfaces import REVISIONS, Call, Data, Mcp
from .load import Load
from .model import install, model_option, wait_until_embedded

_DEPTHS = (5, 10)
_PAGE = max(_DEPTHS)
_SOME = msgspec.Meta(min_length=1)

# For each question of a conversation, the places of the memories found, best first.
Rankings = list[list[int]]


class Memory(msgspec.Struct):
    content: str


class Question(msgspec.Struct):
    query: str
    evidence: Annotated[set[int], _SOME]


class Conversation(msgspec.Struct):
    memories: Annotated[list[Memory], _SOME]
    questions: Annotated[list[Question], _SOME]

    def __post_init__(self) -> None:
        if not all(0 <= place < len(self.memories) for each in self.questions for place in each.evidence):
            raise ValueError("Some evidence is not the index of a memory")


class _Account:
    """One conversation, saved over MCP."""

    def __init__(self, load: Load, key: str, conversation: Conversation) -> None:
        self._load, self._key, self._questions = load, key, conversation.questions
        self._mcp = Mcp(load, REVISIONS[-1])
        self._places = {
            self._call("memory_save", content=memory.content)["memory_id"]: place
            for place, memory in enumerate(conversation.memories)
        }

    def ask(self) -> Rankings:
        pages = (self._call("memory_search", query=each.query, limit=_PAGE) for each in self._questions)
        return [[self._places[hit["memory_id"]] for hit in page["results"]] for page in pages]

    def _call(self, operation: str, **arguments: object) -> Data:
        call = Call(self._key, operation, arguments)
        return self._mcp.data(call, self._load.one(self._mcp.request(call)))


@click.command()
@click.argument("data", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@model_option
def main(data: Path, model: str | None) -> None:
    """Print the recall of a real Ryvna server on the data set DATA, beside two baselines."""
    try:
        conversations: list[Conversation] = msgspec.json.decode(
            data.read_bytes(), type=Annotated[list[Conversation], _SOME]
        )
        found = dict(_methods(conversations, model))
    except msgspec.DecodeError as error:
        raise click.ClickException(f"{data} is not a data set: {error}") from error
    except (BenchError, OSError) as error:
        raise click.ClickException(str(error)) from error
    questions = [question for each in conversations for question in each.questions]
    memories = sum(len(each.memories) for each in conversations)
    click.echo(f"{memories:,} memories in {len(conversations):,} accounts, {len(questions):,} questions.\n")
    click.echo("| Method |" + "".join(f" Recall@{depth} |" for depth in _DEPTHS))
    click.echo("| --- |" + " --: |" * len(_DEPTHS))
    for method, rankings in found.items():
        recalls = (_recall(questions, list(chain(*rankings)), depth) for depth in _DEPTHS)
        click.echo(f"| {method} |" + "".join(f" {recall:.1f} |" for recall in recalls))


def _methods(
    conversations: Sequence[Conversation], source: str | None
) -> Iterator[tuple[str, list[Rankings]]]:
    with (
        TemporaryDirectory(prefix="ryvna-bench-") as folder,
        servers.start_ryvna(Path(folder)) as server,
        closing(Load(server.url)) as load,
    ):
        click.echo("Saving, and asking by words", err=True)
        accounts = [
            _Account(load, servers.make_keys(server.folder, 1, f"recall{number}x")[0], each)
            for number, each in enumerate(conversations)
        ]
        yield "Ryvna, words only", [account.ask() for account in accounts]
        click.echo("Embedding, and asking with the model", err=True)
        encoder = Encoder(install(server, source))
        wait_until_embedded(server)
        yield "Ryvna with the model", [account.ask() for account in accounts]
    click.echo("The baselines", err=True)
    yield "SQLite FTS5 with Porter stemming", [_by_fts5(each) for each in conversations]
    yield "The model alone", [_by_cosine(encoder, each) for each in conversations]


def _by_fts5(conversation: Conversation) -> Rankings:
    """Any word of the question, ranked by BM25."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE memories USING fts5(content, tokenize='porter unicode61')")
        rows = enumerate(memory.content for memory in conversation.memories)
        db.executemany("INSERT INTO memories (rowid, content) VALUES (?, ?)", rows)

        def find(query: str) -> list[int]:
            match = '"' + '" OR "'.join(re.findall(r"\w+", query)) + '"'
            best = db.execute("SELECT rowid FROM memories(?) ORDER BY rank LIMIT ?", (match, _PAGE))
            return [place for (place,) in best]

        return [find(each.query) for each in conversation.questions]


def _by_cosine(encoder: Encoder, conversation: Conversation) -> Rankings:
    def unit(text: str) -> Floats:
        vector = np.frombuffer(encoder.embed(text), np.int8).astype(np.float32)
        return vector / np.linalg.norm(vector)

    memories = np.array([unit(each.content) for each in conversation.memories])
    return [np.argsort(-(memories @ unit(each.query)))[:_PAGE].tolist() for each in conversation.questions]


def _recall(questions: Sequence[Question], rankings: Rankings, depth: int) -> float:
    """The mean share of a question's evidence among its first results, in percent."""
    return 100 * mean(
        len(question.evidence.intersection(ranking[:depth])) / len(question.evidence)
        for question, ranking in zip(questions, rankings, strict=True)
    )


if __name__ == "__main__":
    main()
