"""Finding the known mistakes that, put into the reference, reproduce an answer's results."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, combinations

import torch
from torch import Tensor

from gptcheck.catalogue import Variant, ingredients, variants_of, wrong_answer
from gptcheck.judging.calling import construct, run
from gptcheck.judging.cases import Outcome, Trial
from gptcheck.judging.comparing import difference
from gptcheck.judging.delegating import functions_called
from gptcheck.judging.exercise import Exercise
from gptcheck.mistakes import Mistake
from gptcheck.topics import CHECKED
from gptref import load_by_name

NO_MISTAKE = Mistake("", "")  # Stands for a style.
MOST_MISTAKES = 4
WORK_PER_VARIANT, WORK_PER_WEIGHT = 800, 120
MOST_PAIRS = 100  # Keeps a diagnosis that finds nothing to about a second.


class Search:
    """Explains the trials in order, adding one or two mistakes wherever they stop agreeing."""

    def __init__(self, exercise: Exercise, trials: list[Trial]) -> None:
        self.exercise = exercise
        self.singles = variants_of(exercise.name)
        self.trials = [t for t in trials if not t.case.large]
        if any(t.failed and not t.case.forgive_nan for t in trials):
            # On extreme values, any mistake can look like any other.
            self.trials = [t for t in self.trials if not t.case.forgive_nan]
        self.trials.sort(key=lambda t: (not t.failed, t.actual.error is not None))
        with functions_called() as called:
            run(exercise, trials[0].subject, trials[0].case)
        callees = {code.co_name for code in called} & {*ingredients(exercise.name)} - {
            exercise.name
        }
        self.called = {inner for callee in callees for inner in ingredients(callee)}
        self.outcomes: dict[tuple[tuple[Variant, ...], int], Outcome | None] = {}
        self.pairs_left = MOST_PAIRS
        self.explains_all = False
        self.work = 0

    def mistakes(self) -> tuple[Variant, ...]:
        """The mistakes that the evidence supports. Empty if none is known."""
        found = self._search()
        known = [variant for variant in found if variant.mistake is not NO_MISTAKE]
        if len(known) > 1 and self.explains_all:
            known = [variant for variant in known if not self._has_a_rival(variant, found)]
            self.explains_all = len(known) > 0
        return tuple(known)

    def _has_a_rival(self, variant: Variant, found: tuple[Variant, ...]) -> bool:
        """One mistake can hide the cases that would tell a second from a quite different one."""
        rest, every = tuple(each for each in found if each is not variant), range(len(self.trials))
        for candidate in self._singles(rest):
            rival = candidate[-1]
            if rival.mistake.id != variant.mistake.id and self._agreement(candidate) == len(every):
                alone = ((self._outcome((variant,), at), at) for at in every)
                if not all(
                    own and self._same(own, self._outcome((rival,), at), at) for own, at in alone
                ):
                    return True
        return False

    def _search(self) -> tuple[Variant, ...]:
        found: tuple[Variant, ...] = ()
        while (at := self._agreement(found)) < len(self.trials):
            better = self._extend(found, at) if len(found) < MOST_MISTAKES else None
            if better is None:
                return found if self._is_convincing(found, at) else ()
            found = better
        self.explains_all = True
        return found

    def _is_convincing(self, found: tuple[Variant, ...], agreed: int) -> bool:
        """Whether mistakes that explain only some trials can still be no coincidence."""
        explained = [t for t in self.trials[:agreed] if t.failed]
        if all(t.actual.error for t in self.trials[agreed:] if t.failed) and len(explained) > 1:
            return all(t.failed or self._agrees(found, i) for i, t in enumerate(self.trials))
        return any(
            t.difference
            and t.difference.kind == "value"
            and isinstance(t.difference.actual, Tensor)
            and t.difference.actual.is_floating_point()
            and t.difference.actual.isfinite().all()
            and t.difference.actual.unique().numel() > 5
            and not self.exercise.agrees_by_chance
            for t in explained
        )

    def _extend(self, found: tuple[Variant, ...], at: int) -> tuple[Variant, ...] | None:
        singles = chain(self._singles(found), self._in_other_styles(found))
        for candidates in (singles, self._fitted(found, at), self._pairs(found, at)):
            partial = []
            for candidate in candidates:
                if self._agrees(candidate, at) and (reach := self._agreement(candidate)) > at:
                    if reach == len(self.trials):
                        return candidate
                    partial.append(candidate)
            if partial:  # On a tiny case several look alike. Take the one that explains most.
                every = range(len(self.trials))
                return max(partial, key=lambda c: sum(self._agrees(c, i) for i in every))
        return None

    def _singles(self, found: tuple[Variant, ...]) -> Iterator[tuple[Variant, ...]]:
        yield from ((*found, v) for v in self.singles if v.edit.fit is None and v not in found)

    def _in_other_styles(self, found: tuple[Variant, ...]) -> Iterator[tuple[Variant, ...]]:
        for target in ingredients(self.exercise.name):
            for edit in CHECKED[target].styles:
                style = Variant(NO_MISTAKE, edit, target)
                yield from ((*more, style) for more in self._singles(found))

    def _pairs(self, found: tuple[Variant, ...], at: int) -> Iterator[tuple[Variant, ...]]:
        target = _numbers(self.trials[at].actual)
        has_nan = target is not None and target.isnan().any()  # Too many pairs give NaN.
        if self.trials[at].actual.error or self.exercise.summarise or has_nan:
            return
        # Only mistakes that show on this trial, and one of each that look the same on it.
        seen = [self._outcome(found, at)]
        showing = []
        for candidate in self._singles(found):
            outcome = self._outcome(candidate, at)
            if outcome and not outcome.error and not any(self._same(outcome, o, at) for o in seen):
                seen.append(outcome)
                showing.append(candidate[-1])
        # One of a pair usually does most of the harm, so start from the nearest single mistakes.
        showing.sort(key=lambda v: _distance(_numbers(self._outcome((*found, v), at)), target))
        for a, b in combinations(showing, 2):
            if a.mistake.message != b.mistake.message and self.pairs_left:
                self.pairs_left -= 1
                yield (*found, a, b)
                if self._outcome((*found, a, b), at) is None:
                    yield (*found, b, a)
        if self.exercise.fits_beside_mistakes:
            for single in showing:
                yield from self._fitted((*found, single), at)

    def _fitted(self, found: tuple[Variant, ...], at: int) -> Iterator[tuple[Variant, ...]]:
        if not any(variant.fit for variant in found):
            fitted = (self._fit(found, v, at) for v in self.singles if v.edit.fit)
            yield from ((*found, variant) for variant in fitted if variant)

    def _fit(self, found: tuple[Variant, ...], variant: Variant, at: int) -> Variant | None:
        """Gauss-Newton on the logarithm of the constant."""
        target = _numbers(self.trials[at].actual)
        assert variant.edit.fit

        def misfit(log: float) -> Tensor | None:
            numbers = _numbers(self._outcome((*found, replace(variant, fit=math.exp(log))), at))
            if numbers is None or target is None or numbers.shape != target.shape:
                return None
            return numbers - target

        log = math.log(variant.edit.fit)
        for _ in range(12):
            here, near = misfit(log), misfit(log + 0.02)
            if here is None or near is None or not (slope := (near - here) / 0.02).any():
                return None
            step = float(-(slope @ here) / (slope @ slope))
            if not math.isfinite(step):
                return None
            log += max(-1.5, min(1.5, step))
            if abs(step) < 2e-5:
                break
        return replace(variant, fit=math.exp(log))

    def _agreement(self, variants: tuple[Variant, ...]) -> int:
        """On how many trials, from the first, these mistakes reproduce the answer."""
        count = len(self.trials)
        return next((at for at in range(count) if not self._agrees(variants, at)), count)

    def _agrees(self, variants: tuple[Variant, ...], at: int) -> bool:
        trial = self.trials[at]
        if not variants:
            return not trial.failed
        # Many mistakes raise the same words, and the answer's callees have their own checks.
        if trial.actual.error and self.called & {variant.target for variant in variants}:
            return False
        return self._same(trial.actual, self._outcome(variants, at), at)

    def _same(self, one: Outcome, other: Outcome | None, at: int) -> bool:
        if other is None:
            return False
        if one.error or other.error:
            return repr(one.error) == repr(other.error)
        return not difference(one.value, other.value, self.trials[at].case.tolerance)

    def _outcome(self, variants: tuple[Variant, ...], at: int) -> Outcome | None:
        if (variants, at) not in self.outcomes:
            trial = self.trials[at]
            subject = wrong_answer(self.exercise.name, variants)
            if subject and trial.case.build:
                subject = construct(subject, trial.case.build)
                load_by_name(subject, trial.weights)
            with torch.set_grad_enabled(self.exercise.observe is not None):
                outcome = None if subject is None else run(self.exercise, subject, trial.case)
            self.outcomes[variants, at] = outcome
            self.work += WORK_PER_VARIANT + WORK_PER_WEIGHT * len(trial.weights)
        return self.outcomes[variants, at]


def _numbers(outcome: Outcome | None) -> Tensor | None:
    value = outcome.value if outcome else None
    value = value[0] if isinstance(value, tuple | list) and value else value
    return value.detach().double().flatten() if isinstance(value, Tensor) else None


def _distance(one: Tensor | None, other: Tensor | None) -> float:
    if one is None or other is None or one.shape != other.shape:
        return math.inf
    both_finite = one.isfinite() & other.isfinite()
    gaps = torch.where(both_finite, (one - other).abs(), (one.isfinite() != other.isfinite()) * 9.0)
    return float(gaps.mean())
