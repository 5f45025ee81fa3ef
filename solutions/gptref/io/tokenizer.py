"""Tokenizers, and the two ways across them: text to ids, and ids to text."""

import codecs
import json
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import tiktoken
import tokenizers
import torch
from tiktoken_ext.openai_public import r50k_pat_str
from torch import Tensor

from gptref.errors import CourseError
from gptref.io.hub import (
    damaged_file_error,
    find_local_file,
    first_file,
    is_modern,
    local_folder,
    model_file,
    read_json,
)

END_OF_TEXT = "<|endoftext|>"
# A vocabulary file writes a printable byte as itself, and the others as U+0100 onwards.
_PRINTABLE = [byte for byte in range(256) if chr(byte).isprintable() and byte != ord(" ")]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
BYTE_OF = {chr(byte): byte for byte in _PRINTABLE}
BYTE_OF |= {chr(256 + i): byte for i, byte in enumerate(_OTHERS)}
BYTE_VOCABULARY = BYTE_OF | {END_OF_TEXT: 256}


class Tokenizer(Protocol):
    """What the course needs of a decoder's tokenizer. A tiktoken Encoding is one."""

    @property
    def eot_token(self) -> int: ...

    def encode_ordinary(self, text: str) -> list[int]: ...

    def decode_single_token_bytes(self, token: int) -> bytes: ...


def gpt2_tokenizer(model: str | Path = "gpt2") -> tiktoken.Encoding:
    """GPT-2's tokenizer, built from the vocabulary of a model on the hub or in a folder."""
    # tiktoken's own "gpt2" comes from a host that many networks block.
    path = first_file(model, "vocab.json", "tokenizer.json").absolute()
    return _read_tokenizer(path, path.stat().st_mtime_ns)


def byte_tokenizer() -> tiktoken.Encoding:
    """GPT-2's tokenizer without any merge. A byte's id is its value, and 256 is end-of-text."""
    return _encoding(BYTE_VOCABULARY, {END_OF_TEXT: BYTE_VOCABULARY[END_OF_TEXT]})


@lru_cache
def _read_tokenizer(path: Path, saved_at: int) -> tiktoken.Encoding:
    stored = read_json(path)
    try:
        if path.name == "vocab.json":
            return _encoding(stored, {END_OF_TEXT: stored[END_OF_TEXT]})
        added = {each["content"]: each["id"] for each in stored["added_tokens"]}
        return _encoding(stored["model"]["vocab"], added | {END_OF_TEXT: added[END_OF_TEXT]})
    except (KeyError, TypeError):
        raise damaged_file_error(path) from None


def _encoding(vocabulary: dict[str, int], special: dict[str, int]) -> tiktoken.Encoding:
    ordinary = {token: rank for token, rank in vocabulary.items() if token not in special}
    ranks = {bytes(BYTE_OF[c] for c in token): rank for token, rank in ordinary.items()}
    return tiktoken.Encoding(
        "gpt2", pat_str=r50k_pat_str, mergeable_ranks=ranks, special_tokens=special
    )


def _read_tokenizer_json(model: str | Path) -> tokenizers.Tokenizer:
    path = model_file(model, "tokenizer.json")
    try:
        return tokenizers.Tokenizer.from_buffer(path.read_bytes())
    except ValueError:
        raise damaged_file_error(path) from None


def bert_tokenizer(model: str | Path = "bert") -> tokenizers.Tokenizer:
    """BERT's tokenizer, which reads "[MASK]" as a blank, and pads a batch with id 0."""
    tokenizer = _read_tokenizer_json(model)
    tokenizer.enable_padding()
    return tokenizer


class HubTokenizer:
    """A model's tokenizer.json, by default SmolLM2's, behind the methods of GPT-2's tokenizer."""

    def __init__(self, model: str | Path = "smollm2") -> None:
        self._inner = _read_tokenizer_json(model)
        self._inner.encode_special_tokens = True  # Typed, they are ordinary text.
        if (end := self._inner.token_to_id(END_OF_TEXT)) is None:
            raise CourseError(f"{model} has no {END_OF_TEXT} token: choose a SmolLM2 model.")
        self.eot_token = end
        self._inner.no_truncation()
        self._inner.no_padding()
        self._added = self._inner.get_added_tokens_decoder()
        self.special_ids = {each.content: i for i, each in self._added.items() if each.special}

    def encode_ordinary(self, text: str) -> list[int]:
        valid = text.encode(errors="replace").decode()  # The library refuses a lone surrogate.
        return self._inner.encode(valid, add_special_tokens=False).ids

    def decode_single_token_bytes(self, token: int) -> bytes:
        if token in self._added:
            return self._added[token].content.encode()
        return bytes(BYTE_OF[c] for c in self._inner.id_to_token(token) or "")

    def as_json(self) -> dict[str, Any]:
        return json.loads(self._inner.to_str())

    def decode(self, ids: Iterable[int]) -> str:
        return "".join(decode_stream(self, ids))


def model_tokenizer(model: str | Path) -> tiktoken.Encoding | HubTokenizer:
    """The tokenizer of a decoder of either architecture."""
    # A folder's tokenizer.json may hold more than its vocab.json: added tokens, or other rules.
    if is_modern(model) or (local_folder(model) and find_local_file(model, "tokenizer.json")):
        return HubTokenizer(model)
    return gpt2_tokenizer(model)


def special_ids(tokenizer: tiktoken.Encoding | HubTokenizer) -> dict[str, int]:
    """The tokens that no text is ever encoded as."""
    if isinstance(tokenizer, HubTokenizer):
        return tokenizer.special_ids
    return {text: tokenizer.encode_single_token(text) for text in tokenizer.special_tokens_set}


def merge_ranks(tokenizer: tiktoken.Encoding) -> dict[bytes, int]:
    """The tokenizer's table for `bpe_merge`: each token's bytes, and its rank, which is its id."""
    return {token: tokenizer.encode_single_token(token) for token in tokenizer.token_byte_values()}


def encode_prompt(tokenizer: Tokenizer, text: str) -> Tensor:
    """Ids (1, T) for a model to continue.

    A typed "<|endoftext|>" is ordinary text. An empty prompt becomes the real end-of-text token,
    which GPT-2 saw before the start of each document.
    """
    return torch.tensor([tokenizer.encode_ordinary(text) or [tokenizer.eot_token]])


def decode_stream(tokenizer: Tokenizer, ids: Iterable[int]) -> Iterator[str]:
    """The text of `ids` as they arrive. A character split across tokens waits until it is whole."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    for token in ids:
        yield decoder.decode(tokenizer.decode_single_token_bytes(token))
    yield decoder.decode(b"", final=True)
