"""The inputs of a check, and the records of running an answer on them.

A `Case` is one input, an `Outcome` is what one function did with it, and a `Trial` holds a case
with the outcomes of both the reference and the answer.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor

from gptcheck.judging.comparing import Difference

Weights = dict[str, Tensor]

# Each is just past a power of two, which is where a fixed table or window usually ends.
SHORTER_LENGTHS = (66, 130, 260, 520, 1030, 2060)


class Call:
    """The arguments of one call."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.args = args
        self.kwargs = kwargs


@dataclass(frozen=True)
class Case:
    """One input on which an answer must agree with the reference."""

    call: Call
    when: str = ""  # What is special about it. Completes "It goes wrong ...".
    build: Call | None = None  # For a module: the constructor's arguments.
    training: bool = False  # For a module: whether it is put in training mode.
    gradients: bool = True  # Whether gradients are compared too.
    tolerance: float = 1e-5  # As a fraction of the largest expected value.
    large: bool = False  # Slow, so it is run only on an answer that passes all else.
    sliced: bool = False  # Its tensors arrive as slices of larger ones, and so are not contiguous.
    forgive_nan: bool = False  # For extreme values, where the contract does not ask for stability.
    shorter: "tuple[Case, ...]" = ()  # For an answer that is too slow for a large case.


def large_case(length: int, of_length: Callable[[int], Case]) -> Case:
    """Return a case on a long input, with shorter ones to fall back on.

    The cases that `of_length` makes must all share one `build`.
    """
    shorter = [replace(of_length(size), large=True) for size in SHORTER_LENGTHS if size < length]
    return replace(of_length(length), large=True, shorter=tuple(shorter))


def on_slices(call: Call, build: Call | None = None, tolerance: float = Case.tolerance) -> Case:
    """Return a case for an answer that later chapters give sliced or transposed tensors."""
    when = "on sliced or transposed tensors"
    return Case(call, when, build, gradients=False, tolerance=tolerance, sliced=True)


@dataclass
class Outcome:
    """Everything that one call did."""

    value: Any = None  # What is compared.
    returned: Any = None  # The same, unless the exercise observes or summarises it.
    error: BaseException | None = None
    call: Call = field(default_factory=Call)  # The arguments as the answer left them.
    torch_calls: set[str] = field(default_factory=set)
    dropouts: list[float] = field(default_factory=list)  # The probability of each one applied.
    drew_random: bool = False
    random_state: Tensor | None = None  # That of torch's generator before the call, if it drew.
    printed: str = ""
    changed_settings: list[str] = field(default_factory=list)  # A sentence for each of torch's.


@dataclass
class Trial:
    """One case, run by the reference and then by an answer."""

    case: Case
    reference: Any  # The function, or the module built and given `weights`.
    weights: Weights
    expected: Outcome  # For a large case, empty until an answer gets that far.
    subject: Any = None  # The answer's counterpart of `reference`.
    actual: Outcome = None  # type: ignore[assignment]  # Set when the answer is run.
    difference: Difference | None = None
    is_skipped: bool = False  # It is a large case, and the answer was too slow to finish it.
    # The reference's slower results, if `trials.prepare_in_advance` has computed them.
    large_result: Outcome | None = None
    expected_gradients: dict[int | str, Tensor] | None = None

    @property
    def has_run(self) -> bool:
        return self.actual is not None

    @property
    def failed(self) -> bool:
        """Return whether the answer has been run, and raised or gave a wrong result."""
        return self.has_run and (self.actual.error is not None or self.difference is not None)


def first_failed(trials: list[Trial]) -> Trial | None:
    """Return the first trial that the answer failed, which is the one that messages show."""
    return next((trial for trial in trials if trial.failed), None)
