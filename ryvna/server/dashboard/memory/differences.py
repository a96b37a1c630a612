"""What changed between two texts, word by word."""

import re
from typing import Literal, NamedTuple

# Beyond this many changes, marking each one makes a heavy page that nobody can read.
MOST_CHANGES = 500

# Scripts from Thai onwards may have no spaces, so there a character stands for a word.
_WORDS = re.compile(r"[^\W\u0e00-\U0010ffff]+|\s+|.")


class Piece(NamedTuple):
    kind: Literal["kept", "removed", "added"]
    text: str


def differences(old: str, new: str) -> list[Piece]:
    """Without the added pieces they spell `old`, and without the removed ones `new`."""
    # Not difflib, which takes minutes over a long text that repeats itself.
    from rapidfuzz.distance import Levenshtein

    before, after = _WORDS.findall(old), _WORDS.findall(new)
    # A space that two rewritten passages happen to share would only cut them into single words.
    shared = [
        block
        for block in Levenshtein.opcodes(before, after).as_matching_blocks()
        if block.size != 1 or not before[block.a].isspace()
    ]
    if len(shared) > MOST_CHANGES:
        shared = shared[-1:]  # The empty block at the end of both.
    pieces, a, b = [], 0, 0
    for block in shared:
        pieces += [
            Piece("removed", "".join(before[a : block.a])),
            Piece("added", "".join(after[b : block.b])),
            Piece("kept", "".join(before[block.a : block.a + block.size])),
        ]
        a, b = block.a + block.size, block.b + block.size
    return [piece for piece in pieces if piece.text]
