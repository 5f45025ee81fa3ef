"""Preparing an exercise's trials, and comparing an answer's outcome with the reference's."""

import copy
import random
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from gptcheck.judging.calling import CallCounter, construct, randomise, run, run_backward
from gptcheck.judging.cases import Call, Outcome, Trial, Weights
from gptcheck.judging.comparing import Difference, difference, dtype_difference
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.settings import standard_torch

# For dropout that is written by hand, which is judged by its statistics over many draws.
DROPOUT_DRAWS = 2000
# An answer that loops over the rows of a batch gets fewer, to keep it far from the time limit.
MAX_CALLS_FOR_DRAWS = 60_000  # Calls of torch's functions.
MIN_DROPOUT_DRAWS = 200
MAX_MEAN_ERROR = 6  # In standard errors.
MAX_VARIANCE_ERROR = 0.13  # The root mean square of the log of the ratio of the variances.


@dataclass(frozen=True)
class PreparedTrials:
    """An exercise's trials for one seed, and the random generators' states after drawing them."""

    trials: list[Trial]
    torch_state: Tensor
    python_state: tuple[Any, ...]


_prepared: dict[tuple[str, int], PreparedTrials] = {}  # By the exercise's name and the seed.


def prepare_in_advance(exercise: Exercise, seed: int) -> None:
    """Do the reference's share of a check now, so that no later check with this seed repeats it.

    Grading calls this once, in the process from which every student's kernel is forked.
    """
    if (exercise.name, seed) in _prepared:
        return
    with standard_torch(seed):
        trials = prepare(exercise)
        prepared = PreparedTrials(trials, torch.get_rng_state(), random.getstate())
        for trial in trials:
            _compute_slow_results(exercise, trial)
    _prepared[exercise.name, seed] = prepared


def _compute_slow_results(exercise: Exercise, trial: Trial) -> None:
    """Run the reference on a large case, or find its gradients on a small one.

    A result that rests on random numbers is not kept. The check has to draw those itself, or the
    answer would get other numbers under grading than it did in the notebook.
    """
    if trial.case.large:
        outcome = run(exercise, trial.reference, trial.case)
        if not outcome.drew_random:
            trial.large_result = outcome
    elif exercise.gradients and trial.case.gradients:
        outcome = run_backward(trial.reference, trial.case)
        if not outcome.drew_random:
            trial.expected_gradients = outcome.value


def get_trials(exercise: Exercise, seed: int) -> list[Trial]:
    """Return trials that no answer has run yet. Call this inside `standard_torch(seed)`."""
    prepared = _prepared.get((exercise.name, seed))
    if prepared is None:
        return prepare(exercise)
    torch.set_rng_state(prepared.torch_state)
    random.setstate(prepared.python_state)
    return [copy.copy(trial) for trial in prepared.trials]


def discard_if_outdated(exercise: Exercise, seed: int, with_slow_results: bool) -> bool:
    """Forget trials that were prepared in advance, if the reference gives other results now.

    A student's scratch work can change torch for the whole process, as a hook on every module
    does. Their answer must not fail for differing from results that were computed without that.
    Returns whether anything was forgotten.
    """
    prepared = _prepared.get((exercise.name, seed))
    if prepared is None:
        return False
    with suppress(Exception), standard_torch(seed):
        trials = prepare(exercise)
        if with_slow_results:
            for trial in trials:
                _compute_slow_results(exercise, trial)
        pairs = zip(trials, prepared.trials, strict=True)
        if all(_has_same_results(new, old) for new, old in pairs):
            return False
    del _prepared[exercise.name, seed]
    return True


def _has_same_results(new: Trial, old: Trial) -> bool:
    """Return whether each of the reference's results in `new` is exactly that in `old`."""
    pairs = [(new.expected.value, old.expected.value)]
    if new.large_result and old.large_result:
        pairs.append((new.large_result.value, old.large_result.value))
    if new.expected_gradients:
        pairs.append((new.expected_gradients, old.expected_gradients))
    return not any(difference(now, before, tolerance=0) for now, before in pairs)


def prepare(exercise: Exercise) -> list[Trial]:
    """Draw the cases and run the reference on the small ones.

    Cases with the same `build` share one module.
    """
    built: dict[Call | None, tuple[Any, Weights]] = {None: (exercise.reference, {})}
    trials = []
    for case in list(exercise.cases()):  # All are drawn before anything else draws a number.
        if case.build and case.build not in built:
            module = construct(exercise.reference, case.build)
            built[case.build] = module, randomise(module)
        reference, weights = built[case.build]
        expected = Outcome() if case.large else run(exercise, reference, case)
        if expected.error:
            raise expected.error
        trials.append(Trial(case, reference, weights, expected))
    return trials


def compare(exercise: Exercise, trial: Trial) -> Difference | None:
    """Return how the answer's result differs from the reference's, or None if it is right."""
    case = trial.case
    mismatch = difference(trial.actual.value, trial.expected.value, case.tolerance)
    if mismatch is None:
        return dtype_difference(trial.actual.value, trial.expected.value)
    if mismatch.kind == "value":
        if case.forgive_nan and mismatch.actual.isnan().any():
            return None
        if case.training and trial.actual.drew_random and _has_right_dropout_statistics(trial):
            return None
    return mismatch


@torch.no_grad()
def _has_right_dropout_statistics(trial: Trial) -> bool:
    """Return whether the answer has the reference's mean and variance, over many draws.

    Dropout that is written by hand cannot be made repeatable, as torch's own is.
    """
    kinds = {name for name in trial.actual.torch_calls if "dropout" in name}
    if kinds - {"dropout", "native_dropout"}:  # Dropout1d and its kin drop whole rows.
        return False
    row = trial.case.call.args[0][:1]
    draws = _choose_draws(trial.subject, row)
    variance, mean = torch.var_mean(_draw(trial.subject, row, draws), dim=0)
    expected = _draw(trial.reference, row, DROPOUT_DRAWS)
    expected_variance, expected_mean = torch.var_mean(expected, dim=0)
    # The small constants keep an entry that never varies from dividing by zero.
    standard_error = (variance / draws + expected_variance / DROPOUT_DRAWS + 1e-10).sqrt()
    mean_errors = (mean - expected_mean).abs() / standard_error
    log_ratios = ((variance + 1e-8) / (expected_variance + 1e-8)).log()
    variance_error = log_ratios.square().mean().sqrt()
    extra_noise = ((DROPOUT_DRAWS / draws + 1) / 2) ** 0.5  # It is 1 with all the draws.
    has_right_variance = variance_error < MAX_VARIANCE_ERROR * extra_noise
    return bool(mean_errors.max() < MAX_MEAN_ERROR and has_right_variance)


def _draw(module: nn.Module, row: Tensor, draws: int) -> Tensor:
    """Return a module's results in training mode, for a batch that repeats one row."""
    return module.train()(row.expand(draws, *row.shape[1:]).clone())


def _choose_draws(module: nn.Module, row: Tensor) -> int:
    """Return how many draws an answer can afford, from the work that one more row costs it."""
    with CallCounter() as one_row:
        _draw(module, row, 1)
    with CallCounter() as two_rows:
        _draw(module, row, 2)
    calls_per_row = max(1, two_rows.calls - one_row.calls)
    return min(DROPOUT_DRAWS, max(MIN_DROPOUT_DRAWS, MAX_CALLS_FOR_DRAWS // calls_per_row))
