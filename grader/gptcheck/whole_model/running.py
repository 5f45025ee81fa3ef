"""Building a GPT class with given weights, and running it safely and repeatably."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from gptcheck.judging.findings import Place
from gptcheck.judging.limits import TooSlow, time_limit
from gptcheck.judging.output import Printed, captured_output
from gptcheck.judging.settings import standard_torch
from gptcheck.tracebacks import learner_frames, one_line, place_in
from gptcheck.whole_model.model import GPT
from gptcheck.whole_model.parts import MakeModel
from gptref import GPTConfig
from gptref.io.checkpoints import build_uninitialized

Weights = Mapping[str, Tensor]

# All the sizes differ, so that one which is used for another shows.
SMALL = GPTConfig(vocab_size=37, context_length=24, d_model=20, n_heads=4, n_layers=2)
SMALL_IDS = torch.tensor(
    [[3, 14, 15, 9, 26, 5, 35], [8, 9, 7, 9, 32, 3, 0], [36, 2, 6, 4, 33, 1, 27]]
)
SMALL_SECONDS = 5  # The small model needs a few milliseconds.
TORCH_NORM_NAMES = {"weight": "scale", "bias": "shift"}  # So that `nn.LayerNorm` can be used.


class DoesNotRun(Exception):
    """The learner's model gives no logits to judge. The arguments are the lines of a message."""

    def __init__(self, *lines: str, place: Place | None = None) -> None:
        super().__init__("\n".join(lines))
        self.place = place


@contextmanager
def guarded(config: GPTConfig = SMALL) -> Iterator[Printed]:
    """Run a model of these sizes, and turn an error or an endless loop into DoesNotRun."""
    limit = time_limit(most=SMALL_SECONDS) if config is SMALL else time_limit(times=4)
    try:
        with standard_torch(0), captured_output() as printed, limit:
            yield printed
    except DoesNotRun:
        raise
    except (Exception, TooSlow) as error:
        raise _explain_error(error, config) from None


def build(make_model: MakeModel, config: GPTConfig, weights: Weights) -> nn.Module:
    """Return a model in eval mode, with a copy of these weights in it."""
    model = build_uninitialized(make_model, config)
    parameters = {
        _standard_name(name, weights): parameter
        for name, parameter in model.named_parameters(remove_duplicate=False)
    }
    _check_parameters(parameters, weights)
    with torch.no_grad():
        for name, parameter in parameters.items():
            parameter.copy_(weights[name])
    return model


def logits_of(model: nn.Module, ids: Tensor, vocab_size: int = SMALL.vocab_size) -> Tensor:
    """Return a model's result for these ids, after checking that it has the shape of logits."""
    logits = model(ids.clone())
    shape = (*ids.shape, vocab_size)
    if isinstance(logits, Tensor) and logits.shape == shape:
        return logits
    if isinstance(logits, Tensor):
        result = f"a tensor of shape {tuple(logits.shape)}"
    else:
        result = "`None`" if logits is None else f"a `{type(logits).__name__}`"
    raise DoesNotRun(
        f"For ids of shape {tuple(ids.shape)}, your model returns {result}. "
        f"It should return a tensor of logits, of shape {shape}."
    )


@cache
def small_weights(embedding_size: float = 1.0) -> Weights:
    """Return random weights for the small model, with embeddings of about this size.

    Norms and biases are random too, since their usual starting values hide many bugs.
    """
    weights = {}
    with standard_torch(0):
        for name, parameter in GPT(SMALL).named_parameters():
            noise = torch.randn_like(parameter)
            if name.startswith("embedding"):
                weights[name] = noise * embedding_size
            elif parameter.dim() == 2:
                weights[name] = noise / parameter.shape[1] ** 0.5
            else:
                weights[name] = noise * 0.3 + name.endswith("scale")
    weights["head.weight"] = weights["embedding.token.weight"]
    for name in ("final_norm.scale", "final_norm.shift"):  # This keeps the logits near 1.
        weights[name] /= embedding_size * SMALL.d_model**0.5
    return weights


class SteadyDropout(TorchFunctionMode):
    """Within this context, dropout that is switched on multiplies every number by 1 - p.

    Two models then agree if they apply dropout in the same places, however each of them would
    have drawn its random numbers.
    """

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in (F.dropout, torch.dropout):
            given = dict(zip(["input", "p", "training"], args, strict=False)) | kwargs
            is_on = given.get("training", given.get("train"))
            return given["input"] * (1 - given["p"]) if is_on else given["input"]
        if func is F.scaled_dot_product_attention:
            names = ["query", "key", "value", "attn_mask", "dropout_p", "is_causal"]
            given = dict(zip(names, args, strict=False)) | kwargs
            p = given.pop("dropout_p", 0)
            return func(**given) * (1 - p)
        return func(*args, **kwargs)


def _standard_name(name: str, weights: Weights) -> str:
    layer, _, last = name.rpartition(".")
    as_in_a_norm = f"{layer}.{TORCH_NORM_NAMES.get(last)}"
    return as_in_a_norm if as_in_a_norm in weights else name


def _check_parameters(parameters: Weights, weights: Weights) -> None:
    """Raise DoesNotRun unless each parameter has a weight of its name and shape, and no more."""
    advice = (
        "The weights are loaded by name, so keep the names and sizes of the layers and parameters "
        "that each `__init__` makes. No hidden bug is in those."
    )
    for name, weight in weights.items():
        if name not in parameters:
            raise DoesNotRun(f"Your model has no parameter called `{name}`.", advice)
        if parameters[name].shape != weight.shape:
            raise DoesNotRun(
                f"Your `{name}` has shape {tuple(parameters[name].shape)}, and the weight that "
                f"belongs in it has shape {tuple(weight.shape)}.",
                advice,
            )
    for name in parameters:
        if name not in weights:
            raise DoesNotRun(f"Your model has a parameter `{name}`, and GPT-2 has none.", advice)


def _explain_error(error: BaseException, config: GPTConfig) -> DoesNotRun:
    if isinstance(error, TooSlow):
        lines = ["Your code ran for so long that it was stopped. Look for a loop that never ends."]
    else:
        lines = [f"Your code raises {one_line(error)}"]

    place = None
    if frames := learner_frames(error):
        frame, line = frames[-1]
        place = place_in(frame.f_code, line)
        lines.append(str(place))

    if isinstance(error, NameError):
        lines.append(
            "Check the spelling, and that you have run the cell that defines this name. After a "
            "restart of the kernel, every cell has to be run again."
        )
    elif re.search(r"shape|size|dimension", str(error), re.IGNORECASE):
        lines.append(
            f"The model was built with D = {config.d_model}, H = {config.n_heads} and "
            f"V = {config.vocab_size}. It has to work with any sizes."
        )
    return DoesNotRun(*lines, place=place)
