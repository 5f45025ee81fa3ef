"""The forms in which a topic states its known mistakes, and what its exceptions mean."""

from dataclasses import dataclass


class Edit:
    """Text replacements in the source of one or more reference answers.

    `exercises` holds their names, separated by spaces, and `texts` alternates old and new text.
    The name FIT in a new text stands for a number that is fitted to the answer's results,
    starting from `fit`. With `spreads` off, the edit is not tried in the exercises that call
    these: a loop there would never end.
    """

    def __init__(
        self, exercises: str, *texts: str, fit: float | None = None, spreads: bool = True
    ) -> None:
        self.exercises = exercises.split()
        self.replacements = list(zip(texts[::2], texts[1::2], strict=True))
        self.fit = fit
        self.spreads = spreads

    def apply(self, source: str) -> str | None:
        """Return the edited source, or None if another edit has taken text that this one needs."""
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
        self.id = id
        self.message = message
        self.edits = edits

    def made_by(self, *edits: Edit) -> "Mistake":
        """Return the same mistake with other edits, for one that several chapters share."""
        return Mistake(self.id, self.message, *edits)


@dataclass(frozen=True)
class Meaning:
    """What an exception means, if `pattern` is found in "ErrorName: its message"."""

    pattern: str
    cause: str | None
    text: str  # May refer to the pattern's groups, as in `re.sub`.
    hint: str = ""  # Where to look. It is left out once the place is known.
    later_too: bool = True  # A topic's meaning also holds in the chapters after its own.
    on_large_case: bool | None = None  # True if it holds only there, False if only elsewhere.
    is_about_error_site: bool = False  # The text says "this line", meaning the one that raised.
