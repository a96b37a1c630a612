"""The model, on onnxruntime. Only a server that has the model imports this, and with it the libraries."""

import os
from functools import lru_cache
from pathlib import Path

import numpy as np

from ...core.search.matrix import Floats, quantised
from ...core.search.meaning import Reading
from . import model_files

# onnxruntime reads this as it starts, and otherwise reports to its maker.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime  # type: ignore[import-untyped]
import tokenizers

# As many as the model was trained on.
MOST_TOKENS = 256
# Enough to carry a query from its thread to its search, and on to its next page.
_QUERIES_KEPT = 64


class Encoder:
    """Safe to share between threads. Texts go one at a time: in a batch, each would change the others' rounding."""

    name = model_files.NAME

    def __init__(self, folder: Path) -> None:
        onnxruntime.disable_telemetry_events()
        tokenizer = tokenizers.Tokenizer.from_file(folder / model_files.TOKENIZER.name)
        tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(MOST_TOKENS)
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            folder / model_files.WEIGHTS.name, options, providers=["CPUExecutionProvider"]
        )
        self._kept = lru_cache(_QUERIES_KEPT)(self._read)

    def embed(self, text: str) -> bytes:
        return quantised(self._states(self._tokenizer.encode(text).ids).mean(axis=0, keepdims=True))

    def read(self, query: str) -> Reading:
        return self._kept(query)

    def _read(self, query: str) -> Reading:
        ids = self._tokenizer.encode(query).ids
        words: list[str] = []
        starts = []
        for at, token in enumerate(self._tokenizer.decode_tokens(ids)):
            if token.startswith("##"):
                words[-1] += token[2:]
            else:
                # "[CLS]" and the like stand for no word.
                words.append("" if token.startswith("[") else token)
                starts.append(at)
        return Reading(
            words, np.diff([*starts, len(ids)]).tolist(), np.add.reduceat(self._states(ids), starts)
        )

    def _states(self, ids: list[int]) -> Floats:
        row = np.array([ids])
        inputs = {"input_ids": row, "attention_mask": np.ones_like(row), "token_type_ids": np.zeros_like(row)}
        states: Floats = self._session.run(None, inputs)[0][0]
        return states
