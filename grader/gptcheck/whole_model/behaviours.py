"""Tests of what is true of any right GPT, whatever its weights. They run on the small model."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from gptcheck.tracebacks import one_line
from gptcheck.whole_model.parts import MakeModel
from gptcheck.whole_model.running import (
    SMALL,
    SMALL_IDS,
    SteadyDropout,
    build,
    guarded,
    logits_of,
    small_weights,
)

ROUNDING = 1e-4  # The small model's logits are near 1.


@dataclass(frozen=True)
class Behaviour:
    """The result of one test, with a sentence that says what was seen."""

    is_right: bool
    sentence: str


def observe_behaviours(make_model: MakeModel) -> list[Behaviour]:
    """Return the result of each test, always in the same order."""
    with guarded():
        model = build(make_model, SMALL, small_weights())
        with torch.no_grad():
            repeatable = _test_repeatable(model)
            with SteadyDropout():  # Or dropout that stays on would fail these too.
                isolation = [_test_causal(model), _test_batch(model)]
        return [repeatable, *isolation, _test_gradients(model)]


def _agree(first: Tensor, second: Tensor) -> bool:
    return torch.allclose(first, second, rtol=ROUNDING, atol=ROUNDING, equal_nan=True)


def _test_repeatable(model: nn.Module) -> Behaviour:
    if _agree(logits_of(model, SMALL_IDS), logits_of(model, SMALL_IDS)):
        return Behaviour(True, "Two runs in evaluation mode give the same result.")
    return Behaviour(False, "Two runs in evaluation mode give different results.")


def _test_causal(model: nn.Module) -> Behaviour:
    kept = SMALL_IDS.shape[1] // 2
    changed = SMALL_IDS.clone()
    changed[:, kept:] = (changed[:, kept:] + 1) % SMALL.vocab_size
    if _agree(logits_of(model, SMALL_IDS)[:, :kept], logits_of(model, changed)[:, :kept]):
        return Behaviour(True, "Changing later tokens leaves the earlier predictions as they were.")
    return Behaviour(False, "Changing later tokens changes an earlier prediction.")


def _test_batch(model: nn.Module) -> Behaviour:
    if _agree(logits_of(model, SMALL_IDS)[:1], logits_of(model, SMALL_IDS[:1])):
        return Behaviour(True, "A text gets the same predictions alone as in a batch.")
    return Behaviour(False, "A text's predictions depend on the other texts in its batch.")


def _test_gradients(model: nn.Module) -> Behaviour:
    logits = logits_of(model, SMALL_IDS)
    try:
        logits.sum().backward()
    except RuntimeError as error:
        return Behaviour(False, f"It cannot be trained: `backward()` raises {one_line(error)}")
    if any(parameter.grad is None for parameter in model.parameters()):
        return Behaviour(False, "Some parameters get no gradient, so they could never be trained.")
    return Behaviour(True, "Every parameter gets a gradient.")
