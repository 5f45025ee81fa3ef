"""Chapter 08's bookkeeping: where loaded numbers came from, and which terms a count lacks."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from numbers import Real
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gptcheck.diagnosis.exceptions import where_in_answer
from gptcheck.judging.calling import parameters, run
from gptcheck.judging.describing import shape
from gptcheck.judging.exercise import Call, Case, Exercise, Finding, finding
from gptcheck.judging.trials import Trial
from gptref import GPTConfig


def loading_faults(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    """Trace the first wrongly filled parameter back to the stored tensor that it holds."""
    if not exercise.fills_first_argument:
        return
    model, *stored = trial.case.call.args
    before, wanted = parameters(model), trial.expected.value
    loaded = {name: p.detach() for name, p in parameters(trial.actual.call.args[0]).items()}
    if trial.actual.error:
        yield from _misfit(exercise, trial)
        return
    wrong = [
        name for name in wanted if name not in loaded or not _equal(loaded[name], wanted[name])
    ]
    if not wrong:
        return
    name, others = wrong[0], f" {len(wrong)} of {len(wanted)} parameters are wrong."
    own, right = loaded.get(name), wanted[name]
    if own is None:
        yield finding("parameter-removed", f"After loading, the model has no parameter `{name}`.")
    elif name == "head.weight" and _equal(own, before[name]):
        yield finding(
            "head-not-tied",
            "The token table is filled, but the head still holds its old numbers.",
            "A new parameter has taken the table's place. Copy into the one that they share.",
        )
    elif _equal(own, before[name]):
        listed = ", ".join(f"`{n}`" for n in wrong[:4] if _equal(loaded.get(n), before[n]))
        yield finding(
            "not-loaded",
            f"{listed}: never filled, and still as before the call.{others}",
            "Each parameter needs numbers copied into it. Assigning to a variable, or to another "
            "attribute name, does not do that.",
        )
    elif own.dim() == 2 and _equal(own.T, right):
        table = "embedding" in name
        yield finding(
            "table-transposed" if table else "weight-not-transposed",
            f"`{name}` holds the right numbers, transposed.{others}",
            "The tables are stored just as `nn.Embedding` keeps them."
            if table
            else "The file stores (in, out) and `nn.Linear` keeps (out, in). Every linear weight "
            "needs exactly one transpose, even a square one, where no error shows it.",
        )
    elif right.dim() == 2 and _equal(own.flatten(), right.T.flatten()):
        yield finding(
            "reshape-for-transpose",
            f"`{name}` is reshaped where it should be transposed, which scrambles it.{others}",
        )
    elif source := _source_of(own, stored):
        yield finding(
            "wrong-source",
            f"`{name}` is filled from {source}. It should come from {_source_of(right, stored)}."
            + others,
        )
    elif own.shape != right.shape:
        yield finding(
            "parameter-shape", f"After loading, `{name}` is {shape(own)}; expected {shape(right)}."
        )


def _misfit(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    """A copy failed on its sizes. Run again, and look at the two tensors."""
    assert trial.actual.error
    copies = _LastCopy()
    with copies:
        run(exercise, trial.subject, trial.case)
    target, source = copies.shapes
    if len(target) == 2 and target != source and target == source[::-1]:
        yield finding(
            "weight-not-transposed",
            f"You copy a tensor of shape {source} into a parameter of shape {target}. The file "
            "stores a linear weight as (in, out), so that needs one transpose. A table needs none.",
            *where_in_answer(trial.actual.error),
        )


class _LastCopy(TorchFunctionMode):
    shapes: tuple[tuple[int, ...], ...] = ((), ())

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if func is Tensor.copy_:
            self.shapes = tuple(tuple(getattr(tensor, "shape", ())) for tensor in args[:2])
        return func(*args, **(kwargs or {}))


def _equal(one: Tensor | None, other: Tensor) -> bool:
    return one is not None and one.shape == other.shape and torch.allclose(one.float(), other)


def _source_of(values: Tensor, stored: list) -> str | None:
    """The stored tensor that all of these numbers come from. They are random, so it is unique."""
    tensors = stored[0] if isinstance(stored[0], dict) else {"weight": stored[0], "bias": stored[1]}
    for name, tensor in tensors.items():
        if torch.isin(values, tensor).all():
            if "c_attn" not in name:
                return f"`{name}`"
            thirds = zip(("first", "second", "last"), tensor.chunk(3, dim=-1), strict=True)
            where = next((n for n, third in thirds if torch.isin(values, third).all()), None)
            return f"the {where} third of `{name}`" if where else f"all three thirds of `{name}`"
    return None


def counting_faults(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    """Find which term of the count is off, by seeing how it responds to each size."""
    if exercise.name != "count_parameters":
        return
    base = replace(trial.case.call.args[0], d_model=12, n_heads=2, n_layers=2)

    def excess(**sizes: Any) -> float:
        config: GPTConfig = replace(base, **sizes)
        count = run(exercise, trial.subject, Case(Call(config))).value
        return float(count) - exercise.reference(config) if isinstance(count, Real) else 0

    def per_block(width: int) -> float:
        return excess(d_model=width, n_layers=3) - excess(d_model=width)

    def too(amount: float, unit: str) -> str:
        return f"{abs(amount):g}{unit} too {'many' if amount > 0 else 'few'}"

    squares = (per_block(24) - 2 * per_block(12)) / (2 * 12**2)
    terms = [
        (
            "count-token-table",
            (excess(vocab_size=base.vocab_size + 1) - excess()) / 12,
            "For each token you count {}. It has one row in the table, and no bias in the head.",
            " × D",
        ),
        (
            "count-position-table",
            (excess(context_length=base.context_length + 1) - excess()) / 12,
            "For each position you count {}. Look at the position table.",
            " × D",
        ),
        (
            "count-heads",
            excess(n_heads=4) - excess(),
            "Your count changes with n_heads ({}). The heads share the same four layers.",
            "",
        ),
        ("count-weights", squares, "In each block you count {}: a weight matrix is off.", " × D²"),
        (
            "count-biases",
            per_block(12) / 12,
            "In each block you count {}. Look at the biases, and at both norms' scale and shift.",
            " × D",
        ),
        (
            "count-final-norm",
            excess() / 12,
            "Outside the blocks and tables you count {}. Look at the final norm.",
            " × D",
        ),
    ]
    for cause, amount, text, unit in terms:
        if amount:
            yield finding(cause, text.format(too(amount, unit)))
