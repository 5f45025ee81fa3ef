"""The forms in which a topic states its known mistakes, and what its exceptions mean."""

from dataclasses import dataclass


class Edit:
    """Replacements in the source of one or more reference answers: old, new, old, new...

    The name FIT in the new text is a number that is fitted to the answer, starting from `fit`.
    With `spreads` off, the edit is not tried in callers: a loop there would never end.
    """

    def __init__(
        self, exercises: str, *texts: str, fit: float | None = None, spreads: bool = True
    ) -> None:
        self.exercises = exercises.split()
        self.replacements = list(zip(texts[::2], texts[1::2], strict=True))
        self.fit = fit
        self.spreads = spreads

    def apply(self, source: str) -> str | None:
        """The edited source, or None if another edit has taken the text that this one needs."""
        for old, new in self.replacements:
            if old not in source:
                return None
            source = source.replace(old, new)
        return source


@dataclass(init=False, eq=False)
class Mistake:
    """One cause, with each way of making it. `{fit}` in the message is the fitted number."""

    id: str  # Stable: class reports count by it.
    message: str
    edits: tuple[Edit, ...]

    def __init__(self, id: str, message: str, *edits: Edit) -> None:
        self.id, self.message, self.edits = id, message, edits

    def made_by(self, *edits: Edit) -> "Mistake":
        """The same cause and message, for a mistake that several chapters share."""
        return Mistake(self.id, self.message, *edits)


@dataclass(frozen=True)
class Meaning:
    r"""What an exception means, if "ErrorName: message" has the pattern. \1 is its first group."""

    pattern: str
    cause: str | None
    text: str
    hint: str = ""  # Where to look. It is left out once the place is known.
    later_too: bool = True  # A topic's meaning also holds in the chapters after its own.
    on_large_case: bool | None = None  # If it holds only there, or only elsewhere.
