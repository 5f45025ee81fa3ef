"""Cutting a text or conversations into examples for `finetune`, and holding out a tenth of them.

An Example is a pair: token ids, and for each one whether the model is to learn to predict it.
"""

import hashlib
import json
from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from gptcourse.models.training.text_file import read_text
from gptref import CourseError
from gptref.conversations import Chat
from gptref.fast.lora import Example
from gptref.io.chat_templates import ChatTemplate

MIN_QUESTIONS = 2  # One to train on, and one to hold out.
MAX_HELD_OUT = 24
# These three are in tokens. --context-length overrides the first two.
DEFAULT_WINDOW = 128
DEFAULT_CHAT_LENGTH = 512
TEXT_PROMPT_LENGTH = 8


@dataclass(frozen=True)
class Examples:
    training: list[Example]
    held_out: list[Example]
    prompt: list[int]  # The start of a held-out example, which each sample continues.
    stop_ids: Collection[int]  # The tokens that end a sample.
    description: str

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps([self.training, self.held_out]).encode()).hexdigest()


def examples_from_chats(
    path: Path, chats: dict[int, Chat], template: ChatTemplate, max_length: int
) -> Examples:
    """Return an example for each conversation. `chats` has them by their line in `path`.

    Those that open with the same question stay together, so that no held-out question is trained
    on. The questions are ordered by their hashes, so the split does not depend on the file's order.
    """
    by_question: dict[str, list[Example]] = {}
    for line_number, chat in chats.items():
        try:
            example = _encode_chat(chat, template, max_length)
        except CourseError as error:
            raise CourseError(f"{path}, line {line_number}: {error}") from None
        question = next(message["content"] for message in chat if message["role"] == "user")
        question_hash = hashlib.sha256(question.encode()).hexdigest()
        by_question.setdefault(question_hash, []).append(example)
    if len(by_question) < MIN_QUESTIONS:
        raise CourseError(
            f"{path} has only one opening question: write more. Fifty is a good start."
        )

    groups = [by_question[question_hash] for question_hash in sorted(by_question)]
    n_held_out = min(max(1, len(groups) // 10), MAX_HELD_OUT)
    held_out = list(chain.from_iterable(groups[:n_held_out]))
    training = list(chain.from_iterable(groups[n_held_out:]))
    ids, is_target = held_out[0]
    prompt = ids[: is_target.index(True)]  # All that comes before the first reply.
    description = f"{len(training):,} conversations, with {len(held_out):,} more held out"
    return Examples(training, held_out, prompt, template.stop_ids, description)


def _encode_chat(chat: Chat, template: ChatTemplate, max_length: int) -> Example:
    ids, is_target = template.example(chat)
    if len(ids) > max_length:
        raise CourseError(
            f"it has {len(ids)} tokens with its template, and the limit is {max_length}. "
            "Shorten it, or raise --context-length if the model allows."
        )
    return ids, is_target


def examples_from_text(path: Path, template: ChatTemplate, window: int) -> Examples:
    """Return an example for each `window` tokens of a text, whose last tenth is held out."""
    # The length only sets the shortest text that is accepted.
    text = read_text(path, context_length=DEFAULT_WINDOW // 2).decode()
    ids = template.tokenizer.encode_ordinary(text)
    n_held_out = max(2, len(ids) // 10)
    n_training = len(ids) - n_held_out
    training = _cut_into_windows(ids[:n_training], window)
    held_out = _cut_into_windows(ids[n_training:], window)
    first_held_out_ids, _ = held_out[0]
    prompt = first_held_out_ids[: min(TEXT_PROMPT_LENGTH, window)]
    description = f"{n_training:,} tokens of text, with {n_held_out:,} more held out"
    return Examples(training, held_out, prompt, template.stop_ids, description)


def _cut_into_windows(ids: list[int], window: int) -> list[Example]:
    """Return examples that overlap by one token, so that each token is a target once."""
    examples = []
    for start in range(0, len(ids) - 1, window):
        window_ids = ids[start : start + window + 1]
        examples.append((window_ids, [True] * len(window_ids)))
    return examples
