"""What happens to queries or keys between their layer and their scores: RoPE, a norm, a factor."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from gptcheck.auditing.steps.common import Context, are_close, fit_factors, is_scaling
from gptcheck.auditing.steps.heads import Operand
from gptcheck.auditing.tracing.graph import REDUCTIONS, Operation, Replay, View, operations_of
from gptcheck.judging.findings import Place

USUAL_BASE = 10000.0
STEEPEST_FALL = 0.003  # From the first frequency to the second. No base in use comes near it.
TABLE_TOLERANCE = 0.02  # The sines and cosines may have been rounded to 16 bits.
MOVING_OPERATIONS = {"clone", "cat", "stack", "_to_copy", "index", "index_select", "repeat"}


@dataclass(frozen=True)
class Rotation:
    """RoPE: feature `first[i]` and feature `second[i]` turn by `speeds[i]` radians a position."""

    first: Tensor
    second: Tensor
    speeds: Tensor

    def matches(self, other: "Rotation") -> bool:
        return torch.equal(self.second, other.second) and are_close(self.speeds, other.speeds, 1e-3)

    @property
    def base(self) -> float:
        """The number from which the usual formula gives these speeds."""
        speeds = self.speeds[self.speeds.abs() > 1e-12]  # Some models leave the last pairs alone.
        if len(speeds) < 2:
            return USUAL_BASE
        middle = len(speeds) // 2
        return abs(float(speeds[0] / speeds[middle])) ** (len(speeds) / middle)


@dataclass(frozen=True)
class Treatment:
    """All that is done to the queries, the keys or the values after their layer."""

    factor: float = 1.0
    rotation: Rotation | None = None
    is_normalised: bool = False


def examine_treatment(
    context: Context, operand: Operand, replay: Replay, role: str
) -> Treatment | None:
    """Return what is done to an operand, or else note a problem and return None."""
    actual = operand.read(replay)
    unchanged = operand.read_unchanged(context, replay)
    is_normalised = any(item.name in REDUCTIONS for item in operations_of(operand.path))
    if is_normalised:
        unchanged = _normalise_like(actual, unchanged)

    if factors := fit_factors(actual, unchanged):
        return Treatment(_undo_scaling(operand, factors[0], is_normalised), None, is_normalised)
    factors = fit_factors(actual[:, 0], unchanged[:, 0])  # RoPE leaves position 0 alone.
    if factors and (rotation := _fit_rotation(actual / factors[0], unchanged)):
        _check_speeds(context, operand, rotation)
        factor = _undo_scaling(operand, factors[0], is_normalised)
        return Treatment(factor, rotation, is_normalised)

    if _find_rotating(operand):
        context.notes.problem(
            "rotary-not-a-turn",
            "These lines look like RoPE (rotary positions), but they do not do what it does. RoPE "
            "takes a head's features in pairs, and turns each pair like a point on a circle, "
            "which keeps its length. The angle is the position times that pair's own frequency, "
            "so position 0 is not changed. Check the signs, which features are paired, that the "
            "sines and cosines are laid out in the same way, and which axis counts the positions.",
            locate_rotation(context, operand),
        )
    elif is_normalised:
        context.notes.unknown(
            f"The {role} are normalised in a way that the audit does not know.",
            context.lines.at(*operations_of(operand.path)),
        )
    else:
        steps = [item for item in operations_of(operand.path) if item.name not in MOVING_OPERATIONS]
        context.notes.problem(
            "extra-step",
            f"The {role} are changed after their linear layer has made them. In a GPT they are "
            "only split into heads, and the queries and keys may be scaled or rotated.",
            context.lines.at(*steps) + operand.locate_splitting(context),
        )
    return None


def locate_rotation(context: Context, operand: Operand) -> list[Place]:
    """Return the lines that rotate an operand, and those that supply the sines and cosines."""
    steps = [
        item for item in operations_of(operand.path) if item.name in ("sub", "add", "neg", "cat")
    ]
    applying = context.lines.at(*reversed(steps), *_find_rotating(operand))
    tables = _find_tables(operand)
    slicing = context.lines.rearranging(tables, unless=_find_rotating(operand))
    supplying = [place for place in slicing if "[" in place.text] + _locate_tables(context, operand)
    if len(tables) > 1 and not _are_cosine_and_sine(tables):
        return supplying[:2] + applying
    return applying[:2] + supplying


def _locate_tables(context: Context, operand: Operand) -> list[Place]:
    """Return the lines that make the sines and cosines, those with the frequencies first."""
    places = context.lines.makers_of(view.node for view in _find_tables(operand))
    return sorted(places, key=lambda place: not any(w in place.text for w in ("**", "pow", "exp")))


def _find_tables(operand: Operand) -> list[View]:
    inputs = [view for operation in _find_rotating(operand) for view in operation.inputs]
    return [view for view in inputs if not view.node.is_activation]


def _are_cosine_and_sine(tables: list[View]) -> bool:
    one, other = [view.value.abs().float() for view in tables[:2]]
    return one.shape == other.shape and are_close(
        one**2 + other**2, torch.ones_like(one), TABLE_TOLERANCE
    )


def _find_rotating(operand: Operand) -> list[Operation]:
    """Return the operations that multiply by a fixed table, as RoPE does."""
    rotating = []
    for operation in operations_of(operand.path):
        tables = [view.node for view in operation.inputs if not view.node.is_learned]
        if operation.name in ("mul", "bmm", "mm") and tables and not is_scaling(operation):
            rotating.append(operation)
    return rotating


def _normalise_like(actual: Tensor, unchanged: Tensor) -> Tensor:
    """Return each head's vectors under an RMS norm, with the scale that position 0 shows."""
    normalised = unchanged / unchanged.pow(2).mean(dim=-1, keepdim=True).sqrt()
    scale = (actual[:, 0] * normalised[:, 0]).sum(dim=0) / normalised[:, 0].pow(2).sum(dim=0)
    return normalised * scale


def _undo_scaling(operand: Operand, factor: float, is_normalised: bool) -> float:
    """Return the fixed factor. After a norm, the fitted scale has taken that in, so it is read."""
    if not is_normalised:
        return factor
    last = operand.view.node.operation
    if last and is_scaling(last):
        return float(last.outputs[0].value.norm() / last.inputs[0].value.norm())
    return 1.0


def _list_pairings(width: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield neighbours, and then the two halves of the head, or of just its first features."""
    yield torch.arange(0, width - 1, 2), torch.arange(1, width, 2)
    for half in range(width // 2, 0, -1):
        yield torch.arange(half), torch.arange(half) + half


def _fit_rotation(actual: Tensor, unchanged: Tensor) -> Rotation | None:
    positions = torch.arange(actual.shape[1])[:, None]
    for first, second in _list_pairings(actual.shape[-1]):
        before = torch.complex(unchanged[..., first].double(), unchanged[..., second].double())
        after = torch.complex(actual[..., first].double(), actual[..., second].double())
        turns = (after * before.conj()).sum(dim=0)
        speeds = (turns[1:] * turns[:-1].conj()).angle().mean(dim=0)
        turned = before * torch.exp(1j * positions * speeds)
        expected = unchanged.double().clone()
        expected[..., first] = turned.real
        expected[..., second] = turned.imag
        if are_close(actual.double(), expected, TABLE_TOLERANCE):
            return Rotation(first, second, speeds)
    return None


def _check_speeds(context: Context, operand: Operand, rotation: Rotation) -> None:
    speeds = rotation.speeds.abs()
    moving = speeds[speeds > 1e-5]
    is_falling = bool((moving[1:] < moving[:-1] * 0.99).all())
    has_one_direction = bool((rotation.speeds * rotation.speeds[0] > -1e-6).all())
    collapses = len(speeds) > 3 and speeds[1] < STEEPEST_FALL * speeds[0]
    if collapses or not is_falling or not has_one_direction or speeds[0] > 1 + TABLE_TOLERANCE:
        context.notes.problem(
            "rotary-exponent",
            "RoPE's frequencies are wrong. The first pair of features should turn by 1 radian for "
            "each position, and every later pair a little more slowly than the one before, so "
            "that some pairs can tell near positions apart and others far ones.",
            _locate_tables(context, operand),
        )
