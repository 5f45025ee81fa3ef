"""Finding which of the hidden bugs a learner's model still has, from its results alone.

The model is compared with a copy for each subset of the hidden bugs. So it does not matter how a
bug was fixed, or what the learner's functions are called. If it matches no copy, each of its
parts is tried alone, inside a right model, to find a mistake that the learner has added.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

import torch
from torch import Tensor, nn

from gptcheck.whole_model.behaviours import Behaviour, observe_behaviours
from gptcheck.whole_model.model import GPT
from gptcheck.whole_model.parts import PARTS, HiddenBug, MakeModel, Part, model_with
from gptcheck.whole_model.running import (
    SMALL,
    SMALL_IDS,
    DoesNotRun,
    SteadyDropout,
    Weights,
    build,
    guarded,
    logits_of,
    small_weights,
)

Bugs = tuple[HiddenBug, ...]

EMBEDDING_SIZES = (1.0, 0.003)  # With the second, a variance is about as small as eps.
TOLERANCE = 2e-5  # As a share of the largest logit. The exact form of GELU differs by more.
# Several bugs together can magnify rounding errors. This is allowed if each part alone matches.
MAGNIFIED_ROUNDING = 0.01
LEAST_SEPARATION = 50 * TOLERANCE
PART_OF_CLASS = {part.definitions[-1]: part for part in PARTS}


@dataclass(frozen=True)
class Count:
    """What is still wrong with a learner's model."""

    hidden: Bugs = ()  # The hidden bugs that are certainly still there.
    has_new_mistake: bool = False  # If so, there may be more than are counted.
    spoiled_parts: tuple[Part, ...] = ()  # Those that are known to hold a new mistake.

    @property
    def total(self) -> int:
        return len(self.hidden) + max(len(self.spoiled_parts), self.has_new_mistake)


def count_bugs(make_model: MakeModel, bugs: Bugs, behaviours: Sequence[Behaviour]) -> Count:
    """Return what is wrong with a model that started with `bugs`, and shows these behaviours."""
    results = _results_of(make_model)
    for subset in _subsets(bugs):
        if _distance(results, _results_with(subset)) < TOLERANCE:
            return Count(subset, _has_other_fault(make_model, subset, behaviours))
    hidden, spoiled = _judge_each_part(make_model, bugs)
    if not spoiled and _distance(results, _results_with(hidden)) < MAGNIFIED_ROUNDING:
        return Count(hidden, _has_other_fault(make_model, hidden, behaviours))
    return Count(hidden, has_new_mistake=True, spoiled_parts=spoiled)


def can_be_told_apart(bugs: Bugs) -> bool:
    """Return whether every subset of these bugs gives its own results, so that none is masked."""
    results = [_results_with(subset) for subset in _subsets(bugs)]
    return all(_distance(*pair) > LEAST_SEPARATION for pair in combinations(results, 2))


def _subsets(bugs: Bugs) -> Iterator[Bugs]:
    for size in range(len(bugs) + 1):
        yield from combinations(bugs, size)


def _has_other_fault(make_model: MakeModel, bugs: Bugs, behaviours: Sequence[Behaviour]) -> bool:
    """Return whether a model with the logits of these bugs has a fault that logits cannot show."""
    expected = observe_behaviours(model_with(bugs))
    if any(right.is_right > own.is_right for own, right in zip(behaviours, expected, strict=True)):
        return True
    return _count_parameters(make_model) != _count_parameters(GPT)  # As when a tie is undone.


def _count_parameters(make_model: MakeModel) -> int:
    with guarded():
        return len(list(make_model(SMALL).parameters()))


def _judge_each_part(make_model: MakeModel, bugs: Bugs) -> tuple[Bugs, tuple[Part, ...]]:
    """Return the hidden bugs that are still there, and the parts that are wrong in another way."""
    hidden: list[HiddenBug] = []
    spoiled = []
    for part in PARTS:
        own_bugs = tuple(bug for bug in bugs if bug.part is part)
        # A part that takes other arguments than it did cannot be tried alone, and is not counted.
        with suppress(DoesNotRun):
            results = _results_of(make_model, only=part)
            if _distance(results, _results_with(())) < TOLERANCE:
                continue
            if _distance(results, _results_with(own_bugs)) < TOLERANCE:
                hidden += own_bugs
            else:
                spoiled.append(part)
    return tuple(hidden), tuple(spoiled)


@lru_cache(maxsize=256)
def _results_with(bugs: Bugs) -> Tensor:
    return _results_of(model_with(bugs))


def _results_of(make_model: MakeModel, only: Part | None = None) -> Tensor:
    """Return a row of logits for each set of weights in each mode.

    With `only`, just that part is the model's own, and the others are right.
    """
    rows = []
    with guarded(), torch.no_grad():
        for size in EMBEDDING_SIZES:
            weights = small_weights(size)
            model = build(make_model, SMALL, weights)
            if only:
                model = _keep_only(only, model, weights)
            for is_training in (False, True):
                model.train(is_training)
                with SteadyDropout():
                    rows.append(logits_of(model, SMALL_IDS).flatten())
    return torch.stack(rows)


def _keep_only(part: Part, model: nn.Module, weights: Weights) -> nn.Module:
    """Return a model that has this one's modules for one part, and right ones for the others."""

    def choose(own: nn.Module, right: nn.Module, is_in_part: bool) -> nn.Module:
        # A layer of torch's belongs to the part that holds it.
        if type(right) in PART_OF_CLASS:
            is_in_part = PART_OF_CLASS[type(right)] is part
        chosen = own if is_in_part else right
        for name, child in list(right.named_children()):
            setattr(chosen, name, choose(own.get_submodule(name), child, is_in_part))
        return chosen

    return choose(model, build(GPT, SMALL, weights), is_in_part=False)


def _distance(results: Tensor, expected: Tensor) -> float:
    """Return the largest difference, as a share of its row's largest logit. It may be NaN."""
    differences = (results - expected).abs().amax(dim=1)
    return (differences / expected.abs().amax(dim=1)).max().item()
