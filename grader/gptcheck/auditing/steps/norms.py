"""Recognising a layer norm or an RMS norm, by running its operations on inputs of our own."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import permutations

import torch
from torch import Tensor

from gptcheck.auditing.steps import norm_mistakes
from gptcheck.auditing.steps.common import (
    Context,
    are_close,
    find_first_stray,
    find_vectors,
    is_scaling,
)
from gptcheck.auditing.tracing.graph import (
    REDUCTIONS,
    Node,
    Operation,
    Replay,
    View,
    nodes_between,
    operations_of,
)
from gptcheck.judging.findings import Place

HUGE = 1e6  # Beside the variance of numbers this large, even a mistyped eps is nothing.
FINE_TOLERANCE = 2e-5  # Tells n from n - 1 in a model of any likely width.
GPT2_EPS = 1e-5
LARGEST_EPS = 1.1e-3
SMALLEST_EPS = 1e-20


@dataclass(eq=False)
class Norm:
    """A stretch of the graph that normalises each position's vector, rightly or not."""

    end: View
    operation: Operation  # Its first.
    scale: View | None = None
    shift: View | None = None
    scale_offset: float = 0.0  # Some models multiply by 1 + scale.
    is_rms: bool = False
    eps: float = GPT2_EPS


class NormProbe:
    """Runs the operations between two points of the graph."""

    def __init__(self, context: Context, start: Node, end: View) -> None:
        self.context = context
        self.start = start
        self.end = end
        self.path = nodes_between([start], [end.node])
        self.operations = operations_of(self.path)
        self.shape = context.by_position(start.value).shape
        self.vectors = find_vectors(self.path, self.shape[1])
        self.reductions = [item for item in self.operations if item.name in REDUCTIONS]
        self.x = torch.randn(self.shape) * (0.5 + torch.rand(self.shape[0], 1))
        self.x += torch.linspace(-1.5, 1.1, self.shape[0])[:, None]

    def replay(self, x: Tensor, settings: dict[Node, float]) -> Replay:
        values = {node: torch.full(node.view.shape, value) for node, value in settings.items()}
        values[self.start] = self.context.to_layout_of(self.start, x)
        return Replay(self.path, values)

    def run(self, x: Tensor, settings: dict[Node, float]) -> Tensor:
        """Return the result for x, with each learned vector in `settings` set to one number."""
        return self.context.by_position(self.replay(x, settings).read(self.end))

    def assignments(self) -> Iterator[tuple[View | None, View | None]]:
        """Yield each way of taking the learned vectors as a scale and a shift."""
        if len(self.vectors) <= 2:
            missing = [None] * (2 - len(self.vectors))
            for pair in permutations([*self.vectors, *missing]):
                yield pair[0], pair[1]


def examine_norms(context: Context, start: Node, end: View) -> list[Norm]:
    """Return the norms that lead from the residual stream to a layer's input. Mostly it is one."""
    probe = NormProbe(context, start, end)
    if are_close(probe.run(probe.x, {}), probe.x):
        return []
    if not probe.reductions:
        _note_other_step(probe)
        return []
    for part in _split(probe):
        if all(_identify(piece) for piece in part):
            return [_examine_right_norm(piece) for piece in part]
    if is_scaling(probe.operations[-1]) and len(probe.path) > 1:
        (unscaled,) = [view for view in probe.operations[-1].inputs if view.node.is_activation]
        before_scaling = NormProbe(context, start, unscaled)
        if before_scaling.reductions and _identify(before_scaling):
            context.notes.unknown(
                "A norm's result is multiplied or divided by a fixed number. GPT-2 does not do "
                "that, but a few models, such as T5, do it on purpose.",
                context.lines.with_settings(probe.operations[-1]),
            )
            return [_examine_right_norm(before_scaling)]
    _note_mistake(probe)
    return [Norm(end, probe.operations[0])]


def _split(probe: NormProbe) -> Iterator[list[NormProbe]]:
    """Yield the stretch as one piece, and then as each pair of pieces."""
    yield [probe]
    for middle in probe.path[:-1]:
        if middle.value.numel() == probe.shape.numel():
            first = NormProbe(probe.context, probe.start, middle.view)
            second = NormProbe(probe.context, middle, probe.end)
            if first.reductions and second.reductions:
                yield [first, second]


def layer_norm(x: Tensor) -> Tensor:
    return (x - x.mean(dim=1, keepdim=True)) / x.std(dim=1, correction=0, keepdim=True)


def rms_norm(x: Tensor) -> Tensor:
    return x / x.pow(2).mean(dim=1, keepdim=True).sqrt()


def _read(vector: View | None, default: float) -> Tensor:
    return vector.value.flatten() if vector else torch.tensor(default)


def _identify(probe: NormProbe) -> Norm | None:
    """Return the norm that these operations are, leaving eps aside, or None."""
    x = HUGE * probe.x
    result = probe.run(x, {})
    for scale, shift in probe.assignments():
        for normalise in (layer_norm, rms_norm):
            for offset in (0.0, 1.0) if scale else (0.0,):
                expected = normalise(x) * (offset + _read(scale, 1)) + _read(shift, 0)
                if are_close(result, expected, FINE_TOLERANCE):
                    is_rms = normalise is rms_norm
                    return Norm(probe.end, probe.operations[0], scale, shift, offset, is_rms)
    return None


def _neutral(scale: View | None, shift: View | None, offset: float = 0) -> dict[Node, float]:
    """Return the settings under which a scale and a shift change nothing."""
    settings = {}
    if scale:
        settings[scale.node] = 1.0 - offset
    if shift:
        settings[shift.node] = 0.0
    return settings


def _examine_right_norm(probe: NormProbe) -> Norm:
    norm = _identify(probe)
    assert norm
    notes = probe.context.notes
    if norm.is_rms:
        notes.choice("rms-norm", "The norms are RMS norms, which do not subtract the mean.")
    _check_eps(probe, norm)
    _check_learned_vectors(probe, norm)
    return norm


def _measure_shrinkage(probe: NormProbe, norm: Norm, size: float) -> float:
    """Return how much smaller than 1 the result is, for inputs whose variance is `size` squared."""
    unit = layer_norm(probe.x)
    result = probe.run(size * unit, _neutral(norm.scale, norm.shift, norm.scale_offset))
    return float((result * unit).double().mean())


def _check_eps(probe: NormProbe, norm: Norm) -> None:
    # eps is measured best where it is about as large as the variance.
    sizes = [10.0**power for power in range(3, -15, -1)]
    size = next((s for s in sizes if not 0.9 < _measure_shrinkage(probe, norm, s) < 1.1), None)
    lines = probe.context.lines
    additions = [item for item in probe.operations if _may_add_eps(item)]
    places = lines.with_settings(*additions) + lines.at(*probe.operations[::-1])
    if size is None:
        roots = [item for item in probe.operations if item.name in ("sqrt", "rsqrt", "std")]
        probe.context.notes.problem(
            "eps-ignored",
            "A norm divides by the standard deviation with no small number, eps, added to the "
            "variance. A vector whose numbers are all equal then gives 0 / 0, which is NaN.",
            lines.with_settings(*additions) + lines.at(*roots) + places,
        )
        return

    shrinkage = _measure_shrinkage(probe, norm, size)
    norm.eps = size**2 * (1 / shrinkage**2 - 1) if shrinkage else float("nan")
    smaller = size / 10
    expected = smaller / (smaller**2 + abs(norm.eps)) ** 0.5
    if not norm.eps > 0:
        probe.context.notes.problem(
            "eps-wrong-value",
            "A norm subtracts eps, or has an eps that is negative. For a vector with little "
            "variance it then divides by 0, or takes the root of a negative number.",
            places,
        )
    elif abs(_measure_shrinkage(probe, norm, smaller) / expected - 1) > 0.01:
        if any(item.name.startswith("clamp") for item in probe.operations):
            probe.context.notes.choice("clamped-norm", "The norms use a lower limit for eps's job.")
            return
        probe.context.notes.problem(
            "eps-outside-root",
            "A norm does not add eps to the variance before it takes the square root. Added "
            "anywhere else, eps has a different effect. That is small for most inputs, but it is "
            "not what a layer norm computes, and what trained weights expect.",
            places,
        )
    elif not SMALLEST_EPS < norm.eps < LARGEST_EPS:
        probe.context.notes.problem(
            "eps-wrong-value",
            f"A norm's eps is {norm.eps:.3g}. It is there only to prevent a division by 0, so it "
            "should be tiny, such as 1e-5. This one shrinks the result noticeably.",
            places + _find_constructions(probe, norm),
        )
    elif abs(norm.eps / GPT2_EPS - 1) > 0.02:
        text = f"A norm's eps is {norm.eps:.2g}, where GPT-2's is 1e-05."
        probe.context.notes.choice("eps", text, suits_gpt2_weights=True)


def _may_add_eps(operation: Operation) -> bool:
    if operation.name in ("native_layer_norm", "_fused_rms_norm"):
        return True
    tensors = [view for view in operation.inputs if view.value.numel() > 1]
    return operation.name in ("add", "sub") and len(tensors) == 1


def _find_constructions(probe: NormProbe, norm: Norm) -> list[Place]:
    """Return the line that builds this norm, where it may be given its settings."""
    lines = probe.context.lines
    name = lines.name_of(norm.scale.node.original) if norm.scale else ""
    return lines.definition_of(name.rpartition(".")[0]) if "." in name else []


def _check_learned_vectors(probe: NormProbe, norm: Norm) -> None:
    context = probe.context
    if not norm.scale:
        text = "The norms have no learned scale."
        context.notes.choice("norm-without-scale", text)
    elif not norm.shift and not norm.is_rms:
        context.notes.choice("norm-without-shift", "The layer norms have no learned shift (bias).")

    starts = []
    for vector in (norm.scale, norm.shift):
        parameter = vector.node.original if vector else None
        starts.append(None if parameter is None else context.subject.original(parameter))
    scale_start, shift_start = starts
    is_scale_zero = scale_start is not None and not (scale_start + norm.scale_offset).any()
    is_shift_one = shift_start is not None and bool((shift_start == 1).all())
    if is_scale_zero and is_shift_one:
        users = [item for item in probe.operations if find_vectors(item.outputs, probe.shape[1])]
        context.notes.problem(
            "scale-shift-swapped",
            "A norm multiplies by the vector that starts as zeros, and adds the one that starts "
            "as ones. So at first its result is all ones, whatever its input. The scale, which "
            "multiplies, must start as ones, and the shift as zeros.",
            context.lines.at(*users) + _define(context, norm.scale) + _define(context, norm.shift),
        )
    elif is_scale_zero:
        context.notes.problem(
            "wrong-start",
            "A norm's scale is all zeros, so the norm erases its input. The scale multiplies the "
            "normalised vector, and must start as ones.",
            _define(context, norm.scale, with_filling=True),
        )
    elif scale_start is not None and _starts_random(context, norm.scale, scale_start):
        context.notes.problem(
            "wrong-start",
            "A norm's scale starts as random numbers, so it shrinks some features and flips "
            "others. It must start as ones, so that a new norm only normalises.",
            _define(context, norm.scale),
        )
    elif is_shift_one:
        context.notes.problem(
            "wrong-start",
            "A norm's shift is all ones. It is added to the normalised vector, and must start as "
            "zeros, so that a new norm only normalises.",
            _define(context, norm.shift, with_filling=True),
        )


def _starts_random(context: Context, scale: View | None, values: Tensor) -> bool:
    """Return whether the source makes a scale random. The numbers alone may be trained ones."""
    is_drawn = any("torch.rand" in place.text for place in _define(context, scale))
    return is_drawn and float(values.mean()) < 0.75


def _define(context: Context, vector: View | None, with_filling: bool = False) -> list[Place]:
    parameter = vector.node.original if vector else None
    places = context.lines.definition_of(context.lines.name_of(parameter))
    if with_filling and parameter is not None:
        places += context.lines.filling(context.subject.original(parameter))
    return places


def _note_other_step(probe: NormProbe) -> None:
    """Note operations that change the residual stream on its way to a layer, and are no norm."""
    stray = find_first_stray(probe.path, probe.replay(probe.x, {}), [probe.x])
    probe.context.notes.problem(
        "extra-step",
        "On its way to the next layer, the residual stream is changed by a step that does not "
        "normalise it. Between two sublayers, a GPT does nothing to the stream but apply a norm.",
        probe.context.lines.with_settings(stray),
    )


def _note_mistake(probe: NormProbe) -> None:
    x = HUGE * probe.x
    result = probe.run(x, {})
    places = _locate_mistake(probe)
    for scale, shift in probe.assignments():
        neutral = probe.run(x, _neutral(scale, shift))
        gain = _read(scale, 1)
        bias = _read(shift, 0)
        if are_close(result, neutral * gain + bias):
            mistake = norm_mistakes.find_wrong_statistic(x, neutral)
        else:
            mistake = None
            for normalise in (layer_norm, rms_norm):
                mistake = mistake or norm_mistakes.find_wrong_ending(
                    x, normalise(x), gain, bias, result
                )
        if mistake:
            probe.context.notes.problem(mistake.cause, mistake.text, places)
            return
    probe.context.notes.problem(
        "norm-wrong",
        "These lines work like a norm, but their result is neither a layer norm's nor an RMS "
        "norm's. A layer norm takes each position's vector by itself, subtracts its mean, divides "
        "by its standard deviation, multiplies by a learned scale and adds a learned shift.",
        places,
    )


def _locate_mistake(probe: NormProbe) -> list[Place]:
    """Return the line of the first value that no right norm makes, and then its neighbours."""
    x = 1e3 * probe.x
    replay = probe.replay(x, {})
    strays = []
    for normalise in (layer_norm, rms_norm):
        expected = _list_right_values(probe, x, normalise)
        strays.append(find_first_stray(probe.path, replay, expected, FINE_TOLERANCE))
    # Judge it as the kind of norm with which it agrees for longer.
    stray = max(strays, key=lambda item: item.outputs[0].index if item else probe.end.node.index)
    stray = stray or probe.operations[-1]
    position = probe.operations.index(stray)
    lines = probe.context.lines
    return lines.with_settings(stray) + lines.at(*reversed(probe.operations[:position]))


def _list_right_values(
    probe: NormProbe, x: Tensor, normalise: Callable[[Tensor], Tensor]
) -> list[Tensor]:
    """Return every value that some right way of writing a norm makes on its way."""
    mean = x.mean(dim=1)
    centred = x - mean[:, None] if normalise is layer_norm else x
    variance = centred.pow(2).mean(dim=1)
    values = [x, x.sum(dim=1), mean, mean**2, x**2, x.pow(2).mean(dim=1), centred, centred**2]
    values += [centred.pow(2).sum(dim=1), variance, variance.sqrt(), variance.rsqrt(), normalise(x)]
    for scale, shift in probe.assignments():
        scaled = normalise(x) * _read(scale, 1)
        values += [centred * _read(scale, 1), scaled, scaled + _read(shift, 0)]
    return values
