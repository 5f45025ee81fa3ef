"""An exercise's cases, paired with what the reference makes of them."""

from typing import Any

import torch
from torch import Tensor, nn

from gptcheck.judging.calling import construct, randomise, run
from gptcheck.judging.cases import Outcome, Trial, Weights
from gptcheck.judging.comparing import Difference, difference, dtype_differences
from gptcheck.judging.exercise import Exercise


def prepare(exercise: Exercise) -> list[Trial]:
    """Draw the cases and run the reference. Cases with the same `build` share one module."""
    built: dict[Any, tuple[Any, Weights]] = {None: (exercise.reference, {})}
    trials = []
    for case in list(exercise.cases()):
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
    """How the answer's result differs from the reference's, if it does."""
    actual, case = trial.actual.value, trial.case
    found = difference(actual, trial.expected.value, case.tolerance)
    if found and found.kind == "value":
        if case.forgive_nan and found.actual.isnan().any():
            return None
        if case.training and trial.actual.drew_random and _drops_alike(trial):
            return None
    return found or next(dtype_differences(actual, trial.expected.value), None)


@torch.no_grad()
def _drops_alike(trial: Trial) -> bool:
    """Dropout written by hand cannot be made repeatable, so compare its mean and spread."""
    kinds = {name for name in trial.actual.torch_calls if "dropout" in name}
    if kinds - {"dropout", "native_dropout"}:  # Dropout1d and its kin drop whole rows.
        return False
    draws = 2000
    row = trial.case.call.args[0][:1]
    batch = row.expand(draws, *row.shape[1:]).contiguous()

    def moments(module: nn.Module) -> tuple[Tensor, Tensor]:
        return torch.var_mean(module.train()(batch.clone()), dim=0)

    (variance, mean), (wanted_variance, wanted_mean) = map(
        moments, (trial.subject, trial.reference)
    )
    errors = (mean - wanted_mean).abs() / ((variance + wanted_variance) / draws + 1e-10).sqrt()
    spread = ((variance + 1e-8) / (wanted_variance + 1e-8)).log().square().mean().sqrt()
    return bool(errors.max() < 6 and spread < 0.13)
