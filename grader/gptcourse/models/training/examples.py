"""What `finetune` trains on: a file, cut into examples, of which a tenth are held out."""

import hashlib
import json
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from gptcourse.models.training.text import read_text
from gptref import CourseError
from gptref.conversations import Chat
from gptref.fast.lora import Example
from gptref.io.chat_templates import ChatTemplate

FEWEST_QUESTIONS, MOST_HELD_OUT = 2, 24
WINDOW, LONGEST_CHAT = 128, 512  # In tokens, unless --context-length says otherwise.


@dataclass(frozen=True)
class Examples:
    training: list[Example]
    held_out: list[Example]
    prompt: list[int]  # Held out, for the samples.
    stops: Collection[int]
    description: str

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps([self.training, self.held_out]).encode()).hexdigest()


def from_chats(
    path: Path, chats: dict[int, Chat], template: ChatTemplate, longest: int
) -> Examples:
    """Chats that open with the same question stay together, so that none is on both sides."""
    by_question: dict[str, list[Example]] = {}
    for line, chat in chats.items():
        try:
            example = template.example(chat)
        except CourseError as error:
            raise CourseError(f"{path}, line {line}: {error}") from None
        if len(example[0]) > longest:
            raise CourseError(
                f"{path}, line {line}: it has {len(example[0])} tokens with its template, and the "
                f"limit is {longest}. Shorten it, or raise --context-length if the model allows."
            )
        question = next(message["content"] for message in chat if message["role"] == "user")
        by_question.setdefault(hashlib.sha256(question.encode()).hexdigest(), []).append(example)
    if len(by_question) < FEWEST_QUESTIONS:
        raise CourseError(
            f"{path} has only one opening question: write more. Fifty is a good start."
        )
    groups = [by_question[digest] for digest in sorted(by_question)]
    kept_back = min(max(1, len(groups) // 10), MOST_HELD_OUT)
    held_out, training = (
        [example for group in part for example in group]
        for part in (groups[:kept_back], groups[kept_back:])
    )
    ids, learned = held_out[0]
    description = f"{len(training):,} conversations, with {len(held_out):,} more held out"
    return Examples(training, held_out, ids[: learned.index(True)], template.stop_ids, description)


def from_text(path: Path, template: ChatTemplate, window: int) -> Examples:
    """The last tenth is held out. Windows overlap by one token, so that each is a target once."""
    ids = template.tokenizer.encode_ordinary(read_text(path, WINDOW // 2).decode())
    cut = len(ids) - max(2, len(ids) // 10)
    training, held_out = (
        [
            (piece, [True] * len(piece))
            for start in range(0, len(part) - 1, window)
            for piece in [part[start : start + window + 1]]
        ]
        for part in (ids[:cut], ids[cut:])
    )
    description = f"{cut:,} tokens of text, with {len(ids) - cut:,} more held out"
    return Examples(
        training, held_out, held_out[0][0][: min(8, window)], template.stop_ids, description
    )
