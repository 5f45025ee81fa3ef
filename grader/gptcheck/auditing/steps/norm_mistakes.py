"""The known ways of getting a norm wrong. Each is named only if it gives the model's own result."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from gptcheck.auditing.steps.common import are_close

TOLERANCE = 2e-5


@dataclass(frozen=True)
class NormMistake:
    cause: str
    text: str


WRONG_AXIS = NormMistake(
    "norm-wrong-axis",
    "A norm takes its mean or its variance over the wrong numbers. It must take both over one "
    "position's features, which is the last axis. Here other positions are included, so every "
    "token affects every other, even those before it.",
)
MEAN_NOT_SUBTRACTED = NormMistake(
    "mean-not-subtracted",
    "A norm divides by the standard deviation, but the result does not have the mean subtracted "
    "from it. A layer norm subtracts each vector's mean first, so that the result's mean is 0.",
)
N_MINUS_1 = NormMistake(
    "variance-n-minus-1",
    "A norm's variance divides by n - 1, which is the default of torch's `var` and `std`. A layer "
    "norm divides by n, the number of features, which `correction=0` or `unbiased=False` asks "
    "for. The difference is small, but the logits will not match a standard model's.",
)
ROOT_MISSING = NormMistake(
    "root-missing",
    "A norm divides by the variance (or the mean square) itself. It should divide by the square "
    "root of that. Otherwise the result does not have size 1: large inputs come out small.",
)
ROOT_TWICE = NormMistake(
    "std-for-variance",
    "A norm divides by the square root of the standard deviation, so a root is taken twice. The "
    "standard deviation is already the root of the variance.",
)
SUM_NOT_MEAN = NormMistake(
    "sum-not-mean",
    "A norm adds up a vector's numbers, or their squares, where it should take their mean. So its "
    "result is off by a factor that depends on the model's width.",
)
NOT_CENTRED = NormMistake(
    "variance-not-centred",
    "A norm subtracts the mean, but takes its variance from the squares of the original numbers. "
    "The variance is the mean of the squared distances from the mean. (An RMS norm uses the "
    "original numbers, and subtracts nothing.)",
)
MULTIPLIES = NormMistake(
    "norm-multiplies",
    "A norm multiplies by the standard deviation (or the root mean square) where it should divide "
    "by it. So large vectors grow even larger. Note that `rsqrt` already means 1 over the root.",
)
NEVER_DIVIDES = NormMistake(
    "norm-never-divides",
    "A norm subtracts the mean, but its result is not divided by the standard deviation. So "
    "nothing keeps the size of the vectors steady from block to block.",
)
BRACKETS = NormMistake(
    "brackets-missing",
    "In a norm, only the mean is divided by the standard deviation. Python divides before it "
    "subtracts, so the subtraction needs brackets.",
)


def find_wrong_statistic(x: Tensor, normalised: Tensor) -> NormMistake | None:
    """Return the mistake that turns x into `normalised`, before any scale and shift."""
    for mistake, result in _list_wrong_results(x.double()):
        if are_close(normalised.double(), result, TOLERANCE):
            return mistake
    return None


def _list_wrong_results(x: Tensor) -> Iterator[tuple[NormMistake, Tensor]]:
    width = x.shape[1]
    mean = x.mean(dim=1, keepdim=True)
    centred = x - mean
    std = x.std(dim=1, correction=0, keepdim=True)
    rms = x.pow(2).mean(dim=1, keepdim=True).sqrt()
    yield N_MINUS_1, centred / x.std(dim=1, keepdim=True)
    yield MEAN_NOT_SUBTRACTED, x / std
    yield MEAN_NOT_SUBTRACTED, (x + mean) / std
    yield NOT_CENTRED, centred / rms
    yield NEVER_DIVIDES, centred
    yield BRACKETS, x - mean / std
    for top, divisor in [(centred, std), (x, rms)]:
        yield ROOT_MISSING, top / divisor**2
        yield ROOT_TWICE, top / divisor.sqrt()
        yield MULTIPLIES, top * divisor
        yield SUM_NOT_MEAN, top / (divisor * width**0.5)

    for axes in [(0,), (0, 1)]:
        wrong_mean = x.mean(dim=axes, keepdim=True)
        yield WRONG_AXIS, x / x.pow(2).mean(dim=axes, keepdim=True).sqrt()
        for top in (centred, x - wrong_mean):
            yield WRONG_AXIS, top / x.std(dim=axes, correction=0, keepdim=True)
            yield WRONG_AXIS, top / top.pow(2).mean(dim=axes, keepdim=True).sqrt()
        yield WRONG_AXIS, (x - wrong_mean) / std
        yield WRONG_AXIS, (x - wrong_mean) / (x - wrong_mean).pow(2).mean(1, keepdim=True).sqrt()


def find_wrong_ending(
    x: Tensor, normalised: Tensor, scale: Tensor, shift: Tensor, result: Tensor
) -> NormMistake | None:
    """Return the mistake in how a rightly normalised vector meets its scale and its shift."""
    endings = [
        ("shift-before-scale", "adds its shift before it scales", (normalised + shift) * scale),
        ("wrong-operation", "adds its scale", normalised + scale + shift),
        ("wrong-operation", "divides by its scale", normalised / scale + shift),
        ("wrong-operation", "subtracts its shift", normalised * scale - shift),
        ("wrong-operation", "multiplies by its shift", normalised * scale * shift),
        ("normalised-unused", "scales and shifts its original input", x * scale + shift),
    ]
    for cause, action, wrong_result in endings:
        if torch.isfinite(wrong_result).all() and are_close(result, wrong_result):
            return NormMistake(
                cause,
                f"A norm {action}. It should multiply the normalised vector by its learned "
                "scale, and then add its learned shift.",
            )
    return None
