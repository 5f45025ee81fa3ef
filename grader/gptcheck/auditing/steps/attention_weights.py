"""The step from attention's scores to its weights: the scale, the mask and the softmax."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from gptcheck.auditing.steps.common import Context, are_close, is_about, is_scaling
from gptcheck.auditing.tracing.graph import Node, Operation, Replay, operations_of
from gptcheck.auditing.tracing.lines import find_discarded
from gptcheck.auditing.tracing.source import place_of
from gptcheck.judging.findings import Place

SOFTMAX_OPERATIONS = {"_softmax", "_safe_softmax", "_log_softmax", "sum", "amax", "max", "exp"}
LARGE_SCORES = 1e4
MASK_EXPLANATION = (
    "A GPT learns to predict the next token, so each position may look at itself and at earlier "
    "positions, and at no others."
)


@dataclass
class Weighing:
    """The scores and the weights of some heads, with the operations between them."""

    context: Context
    scores: Tensor  # (H, T, T): each query times each key, with no scale.
    weights: Tensor  # (H, T, T): a row for each query.
    product: Operation  # It makes the scores.
    average: Operation  # It multiplies the weights by the values.
    replay: Replay
    path: list[Node]
    scalings: list[Operation]  # Those that scale the queries or the keys beforehand.
    head_width: int
    model_width: int

    @property
    def operations(self) -> list[Operation]:
        return operations_of(self.path)

    @property
    def causal(self) -> Tensor:
        return torch.ones(self.scores.shape[1:], dtype=torch.bool).tril()

    def softmax_steps(self) -> list[Operation]:
        return [item for item in self.operations if item.name in SOFTMAX_OPERATIONS]

    def mask_steps(self) -> list[Operation]:
        """Return the operations that bring in a fixed table, other than dropout's."""
        steps = []
        for operation in [self.product, *self.operations]:
            tables = [view for view in operation.inputs if not view.node.is_activation]
            tables = [view for view in tables if view.value.numel() > 1]
            is_dropout = operation.name == "mul" and all((view.value == 1).all() for view in tables)
            if (tables and not is_dropout) or operation.name in ("tril", "triu"):
                steps.append(operation)
        return steps

    def locate_mask(self) -> list[Place]:
        lines = self.context.lines
        return lines.with_settings(*self.mask_steps()) or self.locate_gap()

    def locate_gap(self) -> list[Place]:
        """Return where a step is missing: a result that is thrown away, or else its neighbours."""
        lines = self.context.lines
        discarded = find_discarded(self.context.graph, [*self.product.outputs, *self.path])
        return lines.at(*discarded[:1], *self.softmax_steps()[:1], self.product, self.average)


def examine_weights(weighing: Weighing) -> bool:
    """Note what is wrong with the weights. Return whether each row is a query's, and causal."""
    if weighing.weights.isnan().any():
        _note_nan(weighing)
    elif weighing.weights.min() < 0 or not _adds_up_to_one(weighing.weights, dim=2):
        _note_unnormalised(weighing)
    else:
        allowed = (weighing.weights > 0).any(dim=0)
        is_causal = torch.equal(allowed, weighing.causal)
        if not is_causal:
            _note_wrong_mask(weighing, allowed)
        # The scale can be measured wherever the mask is right.
        compared = allowed & weighing.causal
        scale = _fit_scale(weighing, compared)
        if scale is not None:
            _check_scale(weighing, scale)
            _check_overflow(weighing)
            if any(item.name == "tanh" for item in weighing.operations):
                text = "The attention scores are kept within a limit by tanh (soft-capping)."
                weighing.context.notes.choice("capped-scores", text)
        elif is_causal:
            _note_other_formula(weighing)
        return is_causal
    return False


def _adds_up_to_one(weights: Tensor, dim: int) -> bool:
    sums = weights.sum(dim=dim)
    return are_close(sums, torch.ones_like(sums))


def _fit_scale(weighing: Weighing, compared: Tensor, weights: Tensor | None = None) -> float | None:
    """Return the factor c, if the compared weights are in proportion to exp(c * score)."""
    weights = weighing.weights if weights is None else weights
    usable = compared & (weights > 1e-30)
    counts = usable.sum(dim=2, keepdim=True).clamp(min=1)

    def centre(values: Tensor) -> Tensor:
        values = torch.where(usable, values.double(), 0)
        return torch.where(usable, values - values.sum(dim=2, keepdim=True) / counts, 0)

    scores = centre(weighing.scores)
    logarithms = centre(weights.log())
    if not scores.any():
        return None
    scale = float((scores * logarithms).sum() / scores.pow(2).sum())
    error = float((logarithms - scale * scores).abs().max())
    return scale if error < 1e-5 + 1e-3 * float(logarithms.abs().max()) else None


def _check_scale(weighing: Weighing, scale: float) -> None:
    width = weighing.head_width
    if is_about(scale, 1 / math.sqrt(width)):
        return
    lines = weighing.context.lines
    steps = weighing.scalings + [item for item in weighing.operations if is_scaling(item)]
    discarded = find_discarded(weighing.context.graph, [*weighing.product.outputs, *weighing.path])
    places = lines.at(*discarded[:1]) + lines.with_settings(*steps)
    if not steps:
        places += lines.at(weighing.product, *weighing.softmax_steps()[:1])
        places += lines.containing(["scale", "sqrt"], among=[weighing.product])
    if is_about(scale, 1):
        cause, what = "scale-missing", "are not scaled before the softmax"
    elif is_about(scale, 1 / math.sqrt(weighing.model_width)):
        cause = "scale-by-model-width"
        what = f"are divided by the square root of the whole model's width, {weighing.model_width}"
    elif is_about(scale, 1 / width):
        cause, what = "scale-without-root", f"are divided by {width}, with no square root"
    elif is_about(scale, math.sqrt(width)):
        cause, what = "scale-multiplied", f"are multiplied by the square root of {width}"
    elif 1e-6 < scale < 1:
        cause = "scale-wrong-size"
        what = f"are divided by {1 / scale:.4g}, which is the square root of {scale**-2:.4g}"
    else:
        cause, what = "scale-wrong-size", f"are multiplied by {round(scale, 6):.4g}"
    weighing.context.notes.problem(
        cause,
        f"The attention scores {what}. They should be divided by the square root of one head's "
        f"width, which is {width} here. That keeps their size the same for any width, so that the "
        "softmax neither puts all the weight on one token nor spreads it evenly.",
        places,
    )


def _check_overflow(weighing: Weighing) -> None:
    """Check that a softmax which is written out survives large scores, as a trained model has."""
    powers = [item for item in weighing.operations if item.name == "exp"]
    if not powers:
        return
    (scores,) = weighing.product.outputs
    large = Replay(weighing.path, {scores: LARGE_SCORES * weighing.replay.read(scores.view)})
    if large.read(powers[0].outputs[0].view).isinf().any():
        weighing.context.notes.problem(
            "softmax-unstable",
            "The softmax takes `exp` of the scores as they are. For a score above about 88 that is "
            "infinite, and the weights become NaN. Subtracting each row's largest score first "
            "changes no weight, and prevents this.",
            weighing.context.lines.at(*powers),
        )


def _note_wrong_mask(weighing: Weighing, allowed: Tensor) -> None:
    notes = weighing.context.notes
    causal = weighing.causal
    sees_future = bool((allowed & ~causal).any())
    if allowed.all():
        _note_weak_mask(weighing)
    elif sees_future and not (allowed[:-1] & causal[:-1].tril(-1)).any():
        notes.problem(
            "mask-inverted",
            "The mask is the wrong way round: a position can look at later positions, and not at "
            f"earlier ones. {MASK_EXPLANATION} Check which triangle you keep, and whether True "
            "means hidden or visible to the function that you give the mask to.",
            weighing.locate_mask(),
        )
    elif sees_future:
        query, key = (allowed & ~causal).nonzero()[0].tolist()
        notes.problem(
            "mask-diagonal" if (allowed | ~causal).all() else "mask-wrong",
            f"The mask lets position {query} look at position {key}, which comes after it. "
            f"{MASK_EXPLANATION} Check the mask's diagonal, and how you slice the mask.",
            weighing.locate_mask(),
        )
    elif (window := int(allowed[-1].sum())) > 3 and torch.equal(allowed, causal.triu(1 - window)):
        notes.choice("sliding-window", f"Attention looks at the last {window} positions only.")
    else:
        query, key = (causal & ~allowed).nonzero()[-1].tolist()
        notes.problem(
            "mask-hides-past",
            f"Position {query} gives no weight at all to position {key}. {MASK_EXPLANATION} "
            "Check the mask's diagonal, and how you slice the mask.",
            weighing.locate_mask(),
        )


def _note_weak_mask(weighing: Weighing) -> None:
    """Note why every position gives some weight to every other."""
    notes = weighing.context.notes
    everywhere = torch.ones_like(weighing.causal)
    if _fit_scale(weighing, everywhere) is not None:
        has_discarded = find_discarded(
            weighing.context.graph, [*weighing.product.outputs, *weighing.path]
        )
        discarded = (
            " The result of the first line below is never used. A method such as `masked_fill` "
            "returns a new tensor, and leaves the old one as it was."
        )
        places = weighing.locate_gap() if has_discarded else weighing.locate_mask()
        places = places[:2] + weighing.context.lines.outwards(weighing.product)
        is_first_seen = not any(problem.cause == "mask-missing" for problem in notes.problems)
        if (
            notes.block and is_first_seen
        ):  # Earlier blocks had a mask, so this one was not given it.
            places = [place_of(site) for site in weighing.product.stack[:2]] + places
        notes.problem(
            "mask-discarded" if has_discarded else "mask-missing",
            "No mask has any effect on the attention scores, so every position can look at the "
            f"tokens that come after it. {MASK_EXPLANATION}{discarded if has_discarded else ''}",
            places,
        )
    else:
        notes.problem(
            "mask-too-weak",
            "The mask changes the scores, but later positions still get some weight. The softmax "
            "gives a weight of 0 only to a score of minus infinity, or a hugely negative one. A "
            "score of 0, or one that is only lowered a little, still counts.",
            weighing.locate_mask(),
        )


def _note_nan(weighing: Weighing) -> None:
    notes = weighing.context.notes
    broken = [node for node in weighing.path if weighing.replay.read(node.view).isnan().any()]
    first = broken[0]
    assert first.operation
    entering = torch.cat([weighing.replay.read(view).flatten().float() for view in first.inputs])
    broken_rows = weighing.weights.isnan().any(dim=2).any(dim=0)
    if torch.equal(weighing.weights[0].isnan(), ~weighing.causal) and entering.max() < math.inf:
        _note_softmax_across_heads(weighing)  # Only the hidden scores have become NaN.
    elif first.operation.name in SOFTMAX_OPERATIONS | {"sub", "div"} and entering.max() < math.inf:
        if broken_rows.sum() == 1:
            what = f"hides every position from position {int(broken_rows.nonzero())}, even itself"
        else:
            what = "hides all the scores that some softmax is taken over"
        notes.problem(
            "mask-hides-all",
            f"The mask {what}. The softmax of nothing but minus infinities is NaN, which then "
            f"spreads through the whole model. {MASK_EXPLANATION} Check which triangle you keep, "
            "and the mask's diagonal.",
            weighing.locate_mask(),
        )
    else:
        notes.problem(
            "attention-nan",
            "The attention weights are NaN. That happens when a hidden score is set to plus "
            "infinity, where it should be minus infinity, or when infinity is multiplied by 0.",
            weighing.locate_mask() + weighing.context.lines.at(first.operation),
        )


def _note_softmax_across_heads(weighing: Weighing) -> None:
    weighing.context.notes.problem(
        "softmax-wrong-axis",
        "The softmax runs over the heads or over the batch. It should run over the keys, which is "
        "the scores' last axis, so that each query's weights add up to 1.",
        weighing.context.lines.with_settings(*weighing.softmax_steps()[::-1]),
    )


def _note_unnormalised(weighing: Weighing) -> None:
    notes = weighing.context.notes
    lines = weighing.context.lines
    weights = weighing.weights
    softmax_steps = weighing.softmax_steps()
    last_softmax = softmax_steps[-1].outputs[0].index if softmax_steps else math.inf
    later = [item for item in weighing.operations if item.outputs[0].index > last_softmax]
    late_masks = [item for item in weighing.mask_steps() if item in later]
    sums = weights.sum(dim=2)
    is_positive = bool(weights.min() >= 0)
    sums_over_heads = weights.sum(dim=0)[weighing.causal]
    if is_positive and _adds_up_to_one(weights, dim=1):
        notes.problem(
            "softmax-wrong-axis",
            "In the attention weights, each column adds up to 1, where each row should. A row "
            "belongs to one query, and shares that query's attention among the keys. So either "
            "the softmax runs over the wrong axis, or the weights are transposed after it.",
            lines.with_settings(*softmax_steps[::-1]) + lines.at(weighing.average),
        )
    elif is_positive and are_close(sums_over_heads, torch.ones_like(sums_over_heads)):
        _note_softmax_across_heads(weighing)
    elif late_masks:
        notes.problem(
            "mask-after-softmax",
            "The mask is applied after the softmax, so a row's remaining weights do not add up "
            "to 1, and they still depend on the later tokens. Hide the scores before the softmax.",
            lines.at(*late_masks, *softmax_steps[-1:]),
        )
    elif is_positive and sums[:, 1:].std() < 1e-5 and any(map(is_scaling, later)):
        notes.problem(
            "scale-after-softmax",
            f"Each query's attention weights add up to {float(sums.mean()):.3g}, and not to 1, "
            "because they are scaled after the softmax. The scale belongs before it.",
            lines.at(*filter(is_scaling, later)),
        )
    elif not softmax_steps:
        notes.problem(
            "softmax-missing",
            "The scores are multiplied by the values without going through a softmax. The softmax "
            "turns each query's scores into weights that are positive and add up to 1.",
            lines.at(*_find_odd_steps(weighing)) + weighing.locate_gap()[::-1],
        )
    elif not weights[:, 0].any() or not weights[:, -1].any():
        notes.problem(
            "mask-hides-all",
            f"The mask hides every position from some query, even itself. {MASK_EXPLANATION} "
            "Check the mask's diagonal, and whether True means hidden or visible to the function "
            "that you give the mask to.",
            weighing.locate_mask(),
        )
    else:
        notes.problem(
            "weights-not-normalised",
            "Each query's attention weights should be positive and add up to 1, as a softmax over "
            "the keys makes them. Those that meet the values here do not.",
            lines.at(*_find_odd_steps(weighing)) + lines.with_settings(*softmax_steps[::-1]),
        )


def _find_odd_steps(weighing: Weighing) -> list[Operation]:
    usual = SOFTMAX_OPERATIONS | {"mul", "div", "sub", "clone", "_to_copy"}
    masks = weighing.mask_steps()
    return [item for item in weighing.operations if item.name not in usual and item not in masks]


def _note_other_formula(weighing: Weighing) -> None:
    context = weighing.context
    softmaxes = [item for item in weighing.operations if item.name.endswith("softmax")]
    views = [view for item in weighing.mask_steps() for view in item.inputs]
    tables = [view.value for view in views if not view.node.is_activation]
    has_bias = any(table.float().unique().numel() > 3 for table in tables)
    is_capped = any(item.name == "tanh" for item in weighing.operations)
    if len(softmaxes) > 1:
        context.notes.problem(
            "softmax-twice",
            "The softmax is applied twice in attention. The second one flattens the weights, so a "
            "head cannot concentrate on one token.",
            context.lines.at(*softmaxes),
        )
    elif has_bias or is_capped:
        context.notes.unknown(
            "Something is added to the attention scores, or limits them, that the audit does not "
            "know. Some models do that on purpose, as with ALiBi.",
            context.lines.at(*_find_odd_steps(weighing), *weighing.mask_steps()),
        )
    else:
        context.notes.problem(
            "weights-wrong",
            "The attention weights are masked rightly and add up to 1, but they are not the "
            "softmax of each query's dot products with the keys, times a fixed scale.",
            context.lines.at(*_find_odd_steps(weighing), *weighing.operations, weighing.product),
        )
