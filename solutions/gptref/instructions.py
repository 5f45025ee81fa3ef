"""Chapter 18's test set: instructions whose replies a program can check."""

import re
import tomllib
from dataclasses import dataclass, field
from importlib.resources import files


@dataclass(frozen=True)
class Instruction:
    """What is asked, and the rules that a reply must keep. data/instructions.toml explains them."""

    kind: str
    text: str
    example: str
    needs: list[str] = field(default_factory=list)
    forbids: str | None = None
    among: list[str] = field(default_factory=list)
    count: int | None = None
    most_words: int | None = None
    lines: int | None = None

    def is_followed_by(self, reply: str) -> bool:
        """Whether the reply keeps every rule. One that repeats the instruction never does."""
        reply = reply.strip()
        if self.text.lower() in reply.lower():
            return False
        if not all(_is_found(pattern, reply) for pattern in self.needs):
            return False
        if self.forbids is not None and _is_found(self.forbids, reply):
            return False
        if self.most_words is not None and len(reply.split()) > self.most_words:
            return False
        filled_lines = [line for line in reply.splitlines() if line.strip()]
        if self.lines is not None and len(filled_lines) != self.lines:
            return False
        named = [word for word in self.among if _is_found(rf"\b{word}(s|es)?\b", reply)]
        return self.count is None or len(named) == self.count


def _is_found(pattern: str, reply: str) -> bool:
    return re.search(pattern, reply, re.IGNORECASE) is not None


def checkable_instructions() -> list[Instruction]:
    """Return sixty instructions whose replies a program can check: six of each of ten kinds.

    Each has a `kind`, a `text` to give to the model, and an `example` of a good reply. Its method
    `is_followed_by(reply)` says whether a reply does what was asked.
    """
    stored = tomllib.loads(files("gptref").joinpath("data/instructions.toml").read_text("utf-8"))
    word_lists = stored.pop("word_lists")
    instructions = []
    for kind, entries in stored.items():
        for entry in entries:
            if "among" in entry:
                entry["among"] = word_lists[entry["among"]].split()
            instructions.append(Instruction(kind, **entry))
    return instructions
