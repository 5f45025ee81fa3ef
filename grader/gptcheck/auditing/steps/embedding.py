"""The first step: a token's vector, plus a vector for its position."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from gptcheck.auditing.notes import CannotFollow, Notes
from gptcheck.auditing.steps.common import (
    Context,
    are_close,
    fit_factors,
    is_about,
    is_scaling,
)
from gptcheck.auditing.steps.layout import Layout
from gptcheck.auditing.tracing.graph import (
    Node,
    Operation,
    View,
    ancestors,
    nodes_between,
    operations_of,
    parameters_behind,
)
from gptcheck.judging.findings import Place

WAVES_TRIED = 8001
WAVE_TOLERANCE = 0.02
FASTEST_WAVE = 3.1  # Just below pi, whose sine is 0 at every position, as a very slow wave's is.
SLOWEST_WAVE = 0.1  # In radians a position. A table of sinusoids has slower waves than this.


@dataclass
class Embedding:
    """How a model turns ids into the vectors that its first block reads."""

    end: Node
    token_factor: float = 1.0
    positions: View | None = None  # The position vectors that were added, if any were.
    position_table: Tensor | None = None  # The parameter or the buffer that they came from.


def examine_embedding(context: Context, layout: Layout, first_input: Node) -> Embedding:
    lookup, *other_lookups = layout.lookups
    if other_lookups:
        context.notes.problem(
            "positions-from-ids",
            "Two embedding tables are both looked up with the token ids. The position embedding "
            "must be looked up with the positions 0, 1, 2 and so on. Otherwise the model cannot "
            "tell where a token stands.",
            context.lines.at(other_lookups[0].operation, lookup.operation),
        )
        raise CannotFollow("go past the embeddings")
    _check_ids(context, lookup)

    tokens = context.by_position(lookup.value)
    embedding = Embedding(lookup)
    for node in nodes_between([lookup], [first_input]):
        if positions := _find_position_vectors(node, context):
            embedding = Embedding(node, positions=positions)
            break
    while len(embedding.end.users) == 1 and is_scaling(embedding.end.users[0]):
        embedding.end = embedding.end.users[0].outputs[0]

    terms = [tokens]
    if embedding.positions:
        sum_shape = embedding.positions.node.users[-1].outputs[0].view.shape
        terms.append(_read_positions(context, embedding.positions, sum_shape))
        _check_positions(context, embedding, terms[1])
    _check_sum(context, embedding, lookup, terms)
    return embedding


def _check_ids(context: Context, lookup: Node) -> None:
    (ids, *_) = [view for view in lookup.inputs if view.node.is_activation]
    given = context.graph.nodes[0].value.flatten()
    if ids.value.numel() == len(given) and not torch.equal(ids.value.flatten().long(), given):
        context.notes.problem(
            "ids-changed",
            "The token ids are changed before they are looked up in the token embedding, so a "
            "token gets some other token's vector.",
            context.lines.at(ids.node.operation, lookup.operation),
        )


def _find_position_vectors(node: Node, context: Context) -> View | None:
    """Return the operand that holds position vectors, if this operation brings those in."""
    if not node.operation or node.operation.name not in ("add", "sub", "mul", "div", "cat"):
        return None
    for view in node.inputs:
        origins = ancestors([view.node])
        if view.node.is_activation or any(_is_dropout(origin) for origin in origins):
            continue
        is_from_table = any(sum(size > 1 for size in item.view.shape) > 1 for item in origins)
        if is_from_table and view.value.numel() > context.length:
            return view
        if is_from_table and view.shape[-1:] == node.view.shape[-1:]:
            return view
    return None


def _is_dropout(node: Node) -> bool:
    return bool(node.operation and node.operation.name == "bernoulli")


def _read_positions(context: Context, positions: View, sum_shape: tuple[int, ...]) -> Tensor:
    if context.length in positions.shape:
        return context.by_position(positions.value)
    return context.by_position(positions.value.expand(sum_shape))


def _check_sum(context: Context, embedding: Embedding, lookup: Node, terms: list[Tensor]) -> None:
    operations = operations_of(nodes_between([lookup], [embedding.end]))
    factors = fit_factors(context.by_position(embedding.end.value), *terms)
    if factors is None or min(factors) < 0:
        context.notes.problem(
            "embeddings-not-added",
            "The token vectors and the position vectors are combined in some other way than by "
            "adding them. A GPT's first block reads their plain sum.",
            context.lines.at(*reversed(operations)),
        )
        return
    token_factor, *position_factors = factors
    embedding.token_factor = token_factor
    is_position_plain = all(is_about(factor, 1) for factor in position_factors)
    if is_position_plain and is_about(token_factor, math.sqrt(terms[0].shape[1])):
        context.notes.choice(
            "scaled-embedding",
            "The token vectors are multiplied by the square root of the model's width.",
        )
    elif not is_position_plain or not is_about(token_factor, 1):
        text = f"The token vectors are multiplied by {token_factor:.3g}"
        if position_factors:
            text += f", and the position vectors by {position_factors[0]:.3g}"
        context.notes.problem(
            "embedding-scaled",
            f"{text}. GPT-2 uses its embeddings as they are. The only usual variation is to "
            "multiply the token vectors alone by the square root of the model's width.",
            context.lines.with_settings(*filter(is_scaling, operations))
            + context.lines.at(*operations),
        )


def _check_positions(context: Context, embedding: Embedding, vectors: Tensor) -> None:
    assert embedding.positions
    origins = ancestors([embedding.positions.node])
    tables = [node.original for node in origins if node.original is not None]
    embedding.position_table = max(tables, key=torch.numel, default=None)
    places = _locate_positions(context, embedding.positions)
    if not embedding.positions.node.is_learned:
        _check_sinusoids(context, embedding, vectors)
        return

    (table, *_) = parameters_behind(embedding.positions.node)
    embedding.position_table = table
    if table is context.subject.token_table:
        context.notes.problem(
            "positions-from-token-table",
            "The positions are looked up in the token embedding, so position 5 gets the vector of "
            "token 5. Positions need a table of their own.",
            context.lines.at(embedding.positions.node.operation)
            + context.lines.definition_of(context.subject.contents.names[id(table)][-1]),
        )
        return
    if table.shape[-1] != vectors.shape[1]:
        context.notes.unknown("The position vectors are not rows of a learned table.", places)
        return
    rows = table.detach().reshape(-1, vectors.shape[1])
    chosen = torch.cdist(vectors, rows).argmin(dim=1)
    if not are_close(vectors, rows[chosen]):
        if fit_factors(vectors, rows[: len(vectors)]):
            context.notes.problem(
                "embedding-scaled",
                "The position vectors are multiplied by a number before they are added. GPT-2 "
                "adds them as they are.",
                context.lines.at(embedding.positions.node.operation),
            )
        else:
            context.notes.unknown("The position vectors are not rows of a learned table.", places)
    elif _skips_spare_rows(chosen, len(rows)):
        text = f"Positions are counted from {int(chosen[0])}, and the table has rows to spare."
        context.notes.choice("position-offset", text)
    elif chosen.tolist() != list(range(len(vectors))):
        shown = ", ".join(map(str, chosen[:3].tolist()))
        context.notes.problem(
            "positions-wrong-rows",
            f"The first three tokens get rows {shown} of the position embedding. They should get "
            "rows 0, 1 and 2, so that each position has its own vector, which is the same in "
            "every sequence.",
            places,
        )


def _skips_spare_rows(chosen: Tensor, row_count: int) -> bool:
    """Return whether the first rows are passed over on purpose, as some models do for padding.

    The sign of that is a table which is longer than a round number by just so many rows.
    """
    offset = int(chosen[0])
    is_in_order = chosen.tolist() == list(range(offset, offset + len(chosen)))
    return is_in_order and offset in (1, 2) and row_count % 8 == offset


def _locate_positions(context: Context, positions: View) -> list[Place]:
    """Return the lines that choose the rows of the position table, the earliest first."""
    origins = ancestors([positions.node])
    operations = operations_of(origins)
    views = [view for node in origins for view in node.inputs] + [positions]
    settings = [place for item in operations for place in context.lines.settings_of(item)]
    constants = [node for node in origins if not node.is_learned and not node.operation]
    return (
        context.lines.at(*operations)
        + context.lines.rearranging(views, unless=[])
        + context.lines.makers_of(constants)
        + settings
    )


def _check_sinusoids(context: Context, embedding: Embedding, vectors: Tensor) -> None:
    assert embedding.positions
    makers = context.lines.makers_of([embedding.positions.node])
    table = embedding.position_table
    if table is not None and table.numel() > vectors.numel() and table.shape[-1] == len(vectors.T):
        table_start = table.reshape(-1, table.shape[-1])[: len(vectors)]
        if _find_wave_fault(table_start) == "" and not are_close(vectors, table_start):
            context.notes.problem(
                "positions-wrong-rows",
                "The table of sinusoids is right, but the tokens do not get its rows 0, 1, 2 and "
                "so on as they are. Check which axis you slice, and by which size.",
                _locate_positions(context, embedding.positions),
            )
            return
    fault = _find_wave_fault(vectors)
    if fault:
        context.notes.problem(
            "sinusoids-wrong",
            "The position vectors are fixed, so training cannot change them, and they are not "
            f"the usual sinusoids either: {fault}. Learned positions must be a parameter. Fixed "
            "ones have a sine and a cosine for each of many frequencies, from 1 radian a "
            "position down to almost 0.",
            _put_waves_first(makers),
        )
    else:
        note_sinusoids(context.notes)


def note_sinusoids(notes: Notes) -> None:
    text = "The positions are fixed sinusoids, where GPT-2 learns them."
    notes.choice("sinusoidal-positions", text)


def _put_waves_first(makers: list[Place]) -> list[Place]:
    """Return the lines that make the table, with those that compute its waves first."""
    words = ("sin", "cos", "exp", "pow", "**")
    return sorted(makers, key=lambda place: not any(word in place.text for word in words))


def is_sinusoidal(table: Tensor) -> bool:
    return table.dim() > 1 and not _find_wave_fault(table.reshape(-1, table.shape[-1])[:5])


def _find_wave_fault(vectors: Tensor) -> str:
    """Return why some position vectors are not sinusoids, or "" if they are."""
    if len(vectors) < 3 or are_close(vectors, vectors[:1].expand_as(vectors)):
        return "every position gets the same vector"
    # Each feature is compared with many waves, since a table may have been rounded to 16 bits.
    candidates = torch.linspace(-FASTEST_WAVE, FASTEST_WAVE, WAVES_TRIED)
    angles = candidates[:, None] * torch.arange(len(vectors))
    waves = torch.cat([angles.sin(), angles.cos()])
    nearest = torch.cdist(vectors.T.float(), waves, p=math.inf).min(dim=1)
    is_cosine = nearest.indices >= WAVES_TRIED
    frequencies = candidates[nearest.indices % WAVES_TRIED]
    if not nearest.values.max() < WAVE_TOLERANCE:
        return "some features are neither the sine nor the cosine of a multiple of the position"
    if abs(int(is_cosine.sum()) - int((~is_cosine).sum())) > 1:
        return "the features are not half sines and half cosines"
    for speeds in (frequencies[is_cosine], frequencies[~is_cosine]):
        if speeds.abs().max() < SLOWEST_WAVE:
            return "all the sines, or all the cosines, hardly change from one position to the next"
        if speeds.abs().max() > 1 + WAVE_TOLERANCE or speeds.abs().min() > SLOWEST_WAVE:
            return "the frequencies do not fall from one feature to the next"
    return ""


def note_missing_positions(context: Context, layout: Layout, first: Operation) -> None:
    """Note that a model has no position vectors and no RoPE."""
    used = set(context.graph.used)
    unused = [node for node in context.graph.nodes if node not in used and node.operation]
    unused = [node for node in unused if node.index < first.outputs[0].index]
    lookup = layout.lookups[0]
    rotating = context.lines.containing(["rope", "rotary"], among=[first])
    if rotating:
        rotating = rotating[:1] + context.lines.outwards(first)
    context.notes.problem(
        "positions-missing",
        "Nothing tells the model where a token stands. No position vectors are added to the token "
        "vectors, and the queries and keys are not rotated (RoPE) either. So it can hardly tell "
        '"dog bites man" from "man bites dog".',
        context.lines.idle(lookup.operation)
        + rotating
        + context.lines.at(lookup.operation, *operations_of(reversed(unused)))
        + context.lines.following(lookup.operation),
    )
