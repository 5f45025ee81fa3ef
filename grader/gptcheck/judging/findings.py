"""What is wrong with an answer, as data, and the report that a caller of `evaluate` gets.

The judging and each stage of the diagnosis fill in fields of a `Finding`. Only
`gptcheck.diagnosis.message` turns one into the text that a learner reads.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto

Shape = tuple[int, ...]

# How the line that names a passage begins. A stored message is recognised by it.
READ_AGAIN = "To read about this again"


@dataclass(frozen=True)
class Place:
    """A line of the learner's code. Gradebooks store these fields, so their names are fixed."""

    function: str
    line: int
    text: str = ""
    # The columns of `text` to highlight. If they are equal, the whole line is highlighted.
    start: int = 0
    end: int = 0

    def __str__(self) -> str:
        """Return the line of a message that shows this place.

        Stored messages are matched with their stored places by this text, so it must not change.
        """
        code = self.text.strip()
        if code:
            return f"In `{self.function}`, line {self.line}: `{code}`"
        return f"In `{self.function}`, line {self.line}."


@dataclass(frozen=True)
class Sample:
    """A few entries of a wrong result beside the right ones. Gradebooks store these fields."""

    caption: str
    got: list[list[str]]
    expected: list[list[str]]
    wrong: list[list[bool]]


@dataclass(frozen=True)
class Passage:
    """The section of a chapter that teaches what an answer has got wrong."""

    chapter: str  # The name of its notebook, without ".ipynb".
    heading: str  # As the notebook has it, without the # signs.


@dataclass(frozen=True)
class Mismatch:
    """A wrong result and the right one, each cut down to a few characters."""

    got: str
    expected: str
    is_of_shape: bool = False  # `got` and `expected` are shapes, not values.
    item: str = ""  # Which item of a tuple or dict is wrong.
    index: tuple[int, ...] | None = None  # Which entry of a large tensor is shown.


class EvidenceKind(Enum):
    """What a piece of evidence says about its call."""

    CALL = auto()  # Only that it was made.
    CONSTRUCTOR = auto()  # It built the module.
    RAISES = auto()  # It raised the finding's `error`.
    WRONG_RESULT = auto()  # It gave the `mismatch`.
    WRONG_WITH_DROPOUT = auto()  # It went wrong, with numbers from the stand-in for dropout.


@dataclass(frozen=True)
class ShownCall:
    """A call in short form. An argument that is too large to write out goes by its name."""

    name: str  # The exercise's.
    build: tuple[str, ...] | None = None  # For a module: the constructor's arguments.
    arguments: tuple[str, ...] = ()
    described: Mapping[str, str] = field(default_factory=dict)  # What each such name stands for.


@dataclass(frozen=True)
class Evidence:
    """The call on which an answer goes wrong."""

    kind: EvidenceKind
    call: ShownCall
    when: str = ""  # What is special about it, as in "on a batch".
    is_training: bool = False
    has_random_weights: bool = False  # The learner cannot work its numbers out by hand.
    mismatch: Mismatch | None = None


@dataclass(frozen=True)
class ErrorSite:
    """The learner's line on which an exception was raised, or an endless run was stopped."""

    place: Place
    shapes: Mapping[str, Shape]  # Of the tensors that the line names.


@dataclass(frozen=True)
class Scope:
    """How far a fault with no known cause extends."""

    condition: str = ""  # The `when` of the first failing case, if the simplest case passes.
    axis: int | None = None  # An axis of the result along which only `indices` are wrong.
    indices: tuple[int, ...] = ()


class Reason(Enum):
    """Why some lines are shown, where that needs no further detail."""

    NAMED = auto()  # The explanation is about them.
    SIDE_EFFECT = auto()  # The line changes an argument for the worse.
    BEST_GUESS = auto()  # Nothing better is known.
    RELATED = auto()  # They bear on a line that is shown before them.
    FEEDS_PATCH = auto()  # They make the value that a patch corrects.


@dataclass(frozen=True)
class Substitution:
    """A reason to show a line: with the reference's value put there, the call comes out right."""

    line: int
    # Both are set if the shapes differ, and that is worth saying.
    right_shape: Shape | None = None
    actual_shape: Shape | None = None
    is_for_every_call: bool = False  # Otherwise it is proved only of the call that is shown.


@dataclass(frozen=True)
class Patched:
    """A reason to show a line: a patch there is part of a repair. It never holds the new code."""

    template: str  # The sentence of the patch's kind of mutation.
    quotes: Mapping[str, str]  # Code for the template's fields.
    detail: str  # For the template's `{detail}`.
    is_redundant: bool = False  # The finding's explanation has already said what this would.


@dataclass(frozen=True)
class Pointer:
    """Some lines to look at, and the reason for showing them."""

    reason: Reason | Substitution | Patched
    places: tuple[Place, ...]


def point_to(places: Iterable[Place], reason: Reason | Substitution | Patched) -> Pointer:
    """Return a pointer to these places, with each line once. Give the likeliest first."""
    by_line: dict[tuple[int, str], Place] = {}
    for place in places:
        by_line.setdefault((place.line, place.function), place)
    return Pointer(reason, tuple(by_line.values()))


@dataclass(frozen=True)
class Repair:
    """The patches that were found to help."""

    patches: tuple[Pointer, ...]  # Each has a `Patched` as its reason.
    size: int  # How many edits that is. Two that move one step share a pointer.
    is_complete: bool = True  # With them, the whole check passes.


@dataclass(frozen=True)
class FaultyHelper:
    """An earlier answer of the learner's, in which the fault really lies."""

    exercise: str
    attribute: str = ""  # Where a module holds it. Empty for a function that is called.


@dataclass(frozen=True)
class Finding:
    """Everything that is known about what is wrong with an answer."""

    # What is wrong.
    causes: tuple[str, ...] = ()  # Stable ids. Empty if no cause was found.
    explanation: tuple[str, ...] = ()  # Sentences from the rule, probe or topic that found them.
    hint: str = ""  # Where to look. It is dropped once a repair shows the line.
    is_from_catalogue: bool = False  # The explanation has one sentence for each known mistake.
    is_about_error_site: bool = False  # The explanation says "this line", meaning `site`.
    is_unproved: bool = False  # A cause was looked for, and none was found.
    is_whole: bool | None = None  # Whether the causes are all that is wrong, if that is known.
    needs_rewrite: bool = False  # The approach is wrong, so a patch that passes would mislead.

    # How it shows.
    evidence: Evidence | None = None
    error: str = ""  # The exception that was raised, on one line.
    scope: Scope = Scope()
    sample: Sample | None = None

    # Where it is.
    part: str = ""  # The parameter or layer that it is about.
    unwritten: str = ""  # The function that still has its `raise NotImplementedError()`.
    faulty_helpers: tuple[FaultyHelper, ...] = ()  # All other fields are about the last of these.
    # Where the mistake is made, if `site` or `repair` has only a line that it affects. Shown first.
    origins: tuple[Pointer, ...] = ()
    site: ErrorSite | None = None
    repair: Repair | None = None
    pointers: tuple[Pointer, ...] = ()

    # Separate mistakes that are proved too. Their ids are in `causes`. They are told last, with
    # their own explanations and lines, and with no evidence.
    further_faults: "tuple[Finding, ...]" = ()

    diagnosis_error: str = ""  # What stopped the diagnosis, if it did not finish.

    @property
    def places(self) -> tuple[Place, ...]:
        """Return every line that the finding shows, in the order in which it shows them."""
        places = [place for pointer in self.origins for place in pointer.places]
        places += [self.site.place] if self.site else []
        patches = self.repair.patches if self.repair else ()
        for pointer in (*patches, *self.pointers):
            places += pointer.places
        for fault in self.further_faults:
            places += fault.places
        return point_to(places, Reason.NAMED).places  # Each line is shown only once.

    def with_further(self, other: "Finding") -> "Finding":
        """Return this finding with a separate mistake added, and any that were added to that."""
        further = (replace(other, further_faults=()), *other.further_faults)
        causes = tuple(dict.fromkeys(self.causes + other.causes))
        return replace(self, causes=causes, further_faults=self.further_faults + further)


def finding(
    cause: str | None,
    *explanation: str,
    hint: str = "",
    part: str = "",
    evidence: Evidence | None = None,
) -> Finding:
    """Return a finding with one cause, or with none. Empty sentences are left out.

    Spell the cause out in the call: `gptcourse build` collects the ids from the source.
    """
    return Finding(
        causes=(cause,) if cause else (),
        explanation=tuple(sentence for sentence in explanation if sentence),
        hint=hint,
        part=part,
        evidence=evidence,
    )


@dataclass(frozen=True)
class Failure:
    """What the judging knows of a wrong answer. With nothing set, some trial's result is wrong."""

    finding: Finding | None = None  # A rule that it breaks.
    error: BaseException | None = None  # What it raised outside a trial, or what stopped it.
    evidence: Evidence | None = None  # The constructor's call, if the failure came from that.

    @property
    def is_wrong_result(self) -> bool:
        return self.finding is None and self.error is None


@dataclass(frozen=True)
class Report:
    """The verdict on one answer, with its message for the learner."""

    exercise: str
    passed: bool
    message: str
    causes: tuple[str, ...] = ()
    printed: str = field(default="", repr=False)  # What the answer printed or warned, in one run.
    places: tuple[Place, ...] = field(default=(), repr=False)
    sample: Sample | None = field(default=None, repr=False)
    is_whole: bool | None = field(default=None, repr=False)  # Partial credit rests on this.
    # The large cases that a passing answer was too slow for, as in "with 1024 tokens".
    skipped: tuple[str, ...] = field(default=(), repr=False)
    passage: Passage | None = field(default=None, repr=False)  # The message's last line names it.
