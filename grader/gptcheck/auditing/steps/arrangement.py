"""How a model's parts are arranged: where its norms stand, their order, and what they share."""

import re
from itertools import pairwise

from torch import Tensor

from gptcheck.auditing.steps.common import Context
from gptcheck.auditing.steps.layout import Linear, Sublayer
from gptcheck.auditing.steps.norms import Norm
from gptcheck.auditing.steps.residual import Stop
from gptcheck.auditing.tracing.graph import Node
from gptcheck.auditing.tracing.lines import count_shared_calls, find_discarded
from gptcheck.judging.findings import Place


def check_norm_placement(context: Context, stops: list[Stop]) -> None:
    """Check that the norms stand as in a pre-norm model throughout, or as in a post-norm one."""
    *sublayers, head = stops
    clear = [stop for stop in sublayers if stop.norms is not None]
    clear = [stop for stop in clear if stop.normed_shortcut is not None]
    is_pre_norm = any(_count_branch_norms(stop) for stop in clear)
    first = sublayers[0]
    starts_with_norm = first in clear and bool(first.normed_shortcut)
    if not is_pre_norm and any(stop.normed_shortcut for stop in clear):
        if starts_with_norm and _belongs_to_block(first):
            for stop in clear:
                _note_normed_shortcut(context, stop)
        else:
            _check_post_norm(context, [stop for stop in clear if stop is not first], head)
        return

    for stop in clear:
        assert stop.norms is not None
        if stop is first and starts_with_norm and _count_branch_norms(stop):
            context.notes.choice("embedding-norm", "The embeddings go through a norm of their own.")
        elif stop.normed_shortcut:
            _note_normed_shortcut(context, stop)
        elif not stop.norms:
            _note_missing_norm(context, stop)
        elif len(stop.norms) > 1:
            _note_repeated_norm(context, stop)
    if head.norms == []:
        context.notes.problem(
            "final-norm-missing",
            "The LM head reads the residual stream without a norm. When the norms stand before "
            "the sublayers, as here, the stream itself is never normalised and grows from block "
            "to block. So the model needs a final norm after its last block.",
            _locate_missing_norm(context, head),
        )
    elif head.norms and len(head.norms) > 1:
        _note_repeated_norm(context, head)


def _count_branch_norms(stop: Stop) -> int:
    return len(stop.norms or []) - (stop.normed_shortcut or 0)


def _belongs_to_block(stop: Stop) -> bool:
    """Return whether the first norm is run by the first block, and not by the model before it."""
    assert stop.norms and stop.total and stop.total.operation
    return count_shared_calls(stop.norms[0].operation.stack, stop.total.operation.stack) > 1


def _check_post_norm(context: Context, stops: list[Stop], head: Stop) -> None:
    context.notes.choice(
        "post-norm", "Each norm comes after a residual sum (post-norm), where GPT-2 is pre-norm."
    )
    for stop in [*stops, head]:
        if stop.norms == []:
            context.notes.problem(
                "norm-missing",
                "This model has its norms after the residual sums (post-norm), but one sum is "
                "passed on without a norm.",
                context.lines.at(*find_discarded(context.graph, [stop.stream]))
                + context.lines.at(stop.stream.operation),
            )


def _note_normed_shortcut(context: Context, stop: Stop) -> None:
    assert stop.norms and stop.total
    lines = context.lines
    context.notes.problem(
        "shortcut-after-norm",
        f"The result of {stop.title} is added to a normalised copy of the residual stream. In a "
        "pre-norm block like GPT-2's, only the sublayer reads the norm's result. The shortcut "
        "carries the stream as it was before the norm, so that it reaches the last block intact.",
        lines.calling(stop.norms[0].operation, stop.total.operation)
        + lines.at(stop.total.operation, stop.stream.operation),
    )


def _locate_missing_norm(context: Context, stop: Stop) -> list[Place]:
    lines = context.lines
    reader = stop.readers[0].operation
    beside = stop.total.operation if stop.total else stop.stream.operation
    discarded = find_discarded(context.graph, [stop.stream])
    return (
        [place for step in discarded[:1] for place in lines.calling(step, reader)]
        + lines.calling(reader, beside)
        + lines.calling(stop.stream.operation, reader)
    )


def _note_missing_norm(context: Context, stop: Stop) -> None:
    context.notes.problem(
        "norm-missing",
        f"{stop.title.capitalize()} reads the residual stream without a norm. The stream grows "
        "from block to block, and the norm before each sublayer keeps its input at a steady size.",
        _locate_missing_norm(context, stop),
    )


def _note_repeated_norm(context: Context, stop: Stop) -> None:
    reader = stop.readers[0].operation
    context.notes.problem(
        "norm-repeated",
        f"The input of {stop.title} goes through two norms in a row. It needs only one.",
        [p for norm in stop.norms or [] for p in context.lines.calling(norm.operation, reader)],
    )


def check_order(context: Context, sublayers: list[Sublayer], stops: list[Stop]) -> None:
    lines = context.lines
    kinds = [sublayer.is_attention for sublayer in sublayers]
    calls = []
    for one, other in pairwise(sublayers[:2]):
        calls += lines.calling(one.writers[0].operation, other.writers[0].operation)
        calls += lines.calling(other.writers[0].operation, one.writers[0].operation)
    if all(kinds):
        if not context.has_unused_parameters:
            context.notes.choice("attention-only", "The blocks have no feed-forward network.")
    elif kinds == [False, True] * (len(kinds) // 2):
        context.notes.problem(
            "branches-swapped",
            "In each block, the feed-forward network runs before attention. Attention comes "
            "first, so that the feed-forward network can work on what it has gathered.",
            calls,
        )
    elif kinds != [True, False] * (len(kinds) // 2):
        context.notes.unknown(
            "Attention and feed-forward networks do not take turns, as they do in a GPT.", calls
        )
    else:
        _check_numbering(context, sublayers, stops)


def _check_numbering(context: Context, sublayers: list[Sublayer], stops: list[Stop]) -> None:
    """Note parts that run against the order of their numbers, which breaks loaded weights."""
    lines = context.lines
    for first, second in zip(stops[:-1:2], stops[1::2], strict=True):
        if first.norms and second.norms and first.normed_shortcut == second.normed_shortcut == 0:
            names = [
                _name_of_norm(context, stop.norms[-1]) for stop in (first, second) if stop.norms
            ]
            if _are_out_of_order(*names):
                context.notes.problem(
                    "norms-swapped",
                    f"Attention reads the norm `{names[0]}`, and the feed-forward network reads "
                    f"`{names[1]}`. By their names, the two have changed places. New norms are "
                    "alike, so nothing shows until you load trained weights.",
                    lines.calling(first.norms[-1].operation, first.readers[0].operation)
                    + lines.calling(second.norms[-1].operation, second.readers[0].operation),
                )
                break
    writers = [sublayer.writers[0] for sublayer in sublayers[::2]]
    for one, other in pairwise(writers):
        names = [lines.name_of(one.parameter), lines.name_of(other.parameter)]
        if _are_out_of_order(*names):
            context.notes.problem(
                "blocks-out-of-order",
                f"The block with `{names[0]}` runs before the one with `{names[1]}`. Trained "
                "weights work only if the blocks run in the order in which they are stored.",
                lines.calling(one.operation, other.operation),
            )
            break


def _name_of_norm(context: Context, norm: Norm) -> str:
    name = context.lines.name_of(norm.scale.node.original) if norm.scale else ""
    return name.rpartition(".")[0]


def _are_out_of_order(one: str, other: str) -> bool:
    """Return whether two names differ only in their numbers, and the first has the higher."""
    if re.sub(r"\d+", "", one) != re.sub(r"\d+", "", other):
        return False
    return list(map(int, re.findall(r"\d+", one))) > list(map(int, re.findall(r"\d+", other)))


def check_sharing(context: Context, sublayers: list[Sublayer], stops: list[Stop]) -> None:
    """Check that no two sublayers, and no two norms, use the same weights."""
    lines = context.lines
    first_uses: dict[tuple[float, ...], tuple[Sublayer, Linear]] = {}
    for sublayer in sublayers:
        writer = sublayer.writers[0]
        for layer in (*sublayer.readers, writer):
            key = tuple(layer.read_weight()[0, :2, :2].flatten().tolist())
            first_sublayer, first = first_uses.setdefault(key, (sublayer, layer))
            if first is not layer and (first_sublayer is not sublayer or layer is writer):
                context.notes.problem(
                    "weights-shared",
                    f"The weight `{lines.name_of(layer.parameter)}` is used at several points of "
                    "the model. Each layer of each block needs weights of its own. Note that "
                    "`[Block()] * n` is a list of one block, n times.",
                    lines.aliases_of(layer.parameter)
                    + lines.calling(layer.operation, first.operation),
                )
                return

    norms_by_scale: dict[Node, Norm] = {}
    for stop in stops:
        for norm in stop.norms or []:
            first_norm = norms_by_scale.setdefault(norm.scale.node, norm) if norm.scale else norm
            if first_norm is not norm and norm.scale:
                scale: Tensor | None = norm.scale.node.original
                assert scale is not None
                context.notes.problem(
                    "norm-reused",
                    f"The norm `{_name_of_norm(context, norm)}` is used at more than one point of "
                    "the model. Each place needs a norm of its own, with its own learned scale.",
                    lines.aliases_of(scale)
                    + lines.calling(norm.operation, first_norm.operation)
                    + lines.calling(first_norm.operation, norm.operation),
                )
                return
