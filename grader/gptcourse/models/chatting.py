"""The `chat` command: a turn for each line of stdin, and only the replies on stdout."""

import io
import sys
from collections.abc import Iterable, Iterator

import click

from gptcourse.models.generating import Writer
from gptref import CourseError, decode_stream
from gptref.conversations import Chat
from gptref.io.chat_templates import PLAIN_TEMPLATE, ChatTemplate

NEXT_TURN = "\nuser:"  # In the plain template, where a model that has not learned to stop goes on.
LONGEST_TOKEN = 200  # In characters. A line that cannot fit is refused without being encoded.


class TooLong(CourseError):
    """One message is refused, and the conversation can go on."""


class Conversation:
    """The messages so far. The model's cache keeps their keys and values between turns."""

    def __init__(self, writer: Writer, system: str | None = None) -> None:
        self.writer, self.template = writer, ChatTemplate(writer.model_name, writer.tokenizer)
        self.opening: Chat = [{"role": "system", "content": system}] if system else []
        self.turns: Chat = []
        self.room = min(writer.max_new_tokens, writer.context // 2)  # Kept free for a reply.

    def reply(self, said: str) -> Iterator[str]:
        """The reply's text, as it comes."""
        message = {"role": "user", "content": said}
        ids = self._prompt(message)
        most, new = min(self.writer.max_new_tokens, self.writer.context - len(ids)), list[int]()

        def noted() -> Iterator[int]:
            for token in self.writer.new_ids(ids, self.template.stop_ids, most):
                new.append(token)
                yield token

        pieces = decode_stream(self.writer.tokenizer, noted())
        answer = {"role": "assistant", "content": ""}
        self.turns += [message, answer]
        for piece in (
            _before(NEXT_TURN, pieces) if self.template.source == PLAIN_TEMPLATE else pieces
        ):
            answer["content"] += piece
            yield piece
        yield "\n"
        if len(new) == most:
            limit = "--max-new-tokens" if most == self.writer.max_new_tokens else "the context"
            _note(f"The reply was cut off at {most} tokens, by {limit}.")

    def _prompt(self, message: dict[str, str]) -> list[int]:
        """When the context is full, the oldest turns go, until it is half empty.

        That moves every token, so the cache starts again. Dropping one turn at a time would do so
        in every later turn too.
        """

        def from_turn(first: int) -> list[int]:
            return self.template.prompt([*self.opening, *self.turns[2 * first :], message])

        context, count = self.writer.context, len(self.turns) // 2
        if len(message["content"]) > LONGEST_TOKEN * context or len(from_turn(count)) >= context:
            raise TooLong(
                f"That does not fit, with its template, in the model's context of {context} "
                "tokens: shorten it."
            )
        ids, limit, dropped = from_turn(0), context - self.room, 0
        if len(ids) > limit:
            while len(ids) > limit // 2 and dropped < count:
                ids = from_turn(dropped := dropped + 1)
        if dropped:
            del self.turns[: 2 * dropped]
            _note(f"The context is full, so the oldest {dropped} of {count} turns are forgotten.")
        return ids


def _before(marker: str, pieces: Iterable[str]) -> Iterator[str]:
    """The text up to a marker. What may be the start of one is held back."""
    held = ""
    for piece in pieces:
        held, found, _ = (held + piece).partition(marker)
        if found:
            break
        safe = next(at for at in range(len(held) + 1) if marker.startswith(held[at:]))
        yield held[:safe]
        held = held[safe:]
    yield held


def _note(text: str) -> None:
    click.echo(text, err=True)


def _lines() -> Iterator[str]:
    is_typed = sys.stdin.isatty()
    if isinstance(sys.stdin, io.TextIOWrapper) and not is_typed:
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="replace", newline=None)
    if is_typed:
        _note("Type a message, and press Enter. Ctrl+C ends the chat.")
    while True:
        click.echo("> " * is_typed, err=True, nl=False)
        if not (line := sys.stdin.readline()):
            return
        if line.strip():
            yield line.strip()


def chat(writer: Writer, system: str | None) -> bool:
    """Returns whether every line was answered."""
    conversation, is_whole = Conversation(writer, system), True
    if not conversation.template.is_own:
        _note(
            f"{writer.model_name} has no chat template, so this uses chapter 18's. A model that "
            "was not tuned on conversations will ramble: try smollm2-instruct, or `finetune`."
        )
    try:
        for line in _lines():
            try:
                for piece in conversation.reply(line):
                    click.echo(piece, nl=False)
            except TooLong as refusal:
                _note(f"Error: {refusal}")
                is_whole = False
    except KeyboardInterrupt:
        click.echo()
    return is_whole
