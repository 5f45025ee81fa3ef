"""Checking the numbers that a model's parameters start with."""

import math

from torch import Tensor

from gptcheck.auditing.notes import Notes
from gptcheck.auditing.steps.layout import Linear
from gptcheck.auditing.steps.walk import Anatomy
from gptcheck.auditing.subject import Subject
from gptcheck.auditing.tracing.graph import parameters_behind

ABSURD = 1e6  # No weight is this large, unless its memory was never filled.
# Every usual scheme gives a matrix a standard deviation between these, and a gain of at most 2.
SMALLEST_STD = 1e-5
LARGEST_STD = 0.6
LARGEST_GAIN = 3
LARGEST_EMBEDDING_STD = 1.5  # `nn.Embedding` starts at 1.
LARGEST_EMBEDDING_RATIO = 30
USUAL_START = "GPT-2 starts its weights with a standard deviation of 0.02."


def check_finite(subject: Subject, notes: Notes) -> None:
    broken = []
    for parameter in subject.parameters:
        if parameter.numel() and not -ABSURD < parameter.min() <= parameter.max() < ABSURD:
            broken.append(parameter)
    if broken:
        notes.problem(
            "weights-not-finite",
            f"There are NaNs, infinities or huge numbers in {subject.name(broken)}. "
            "`torch.empty` leaves whatever was in memory, until you fill it. In a trained model, "
            "such numbers mean that training has diverged.",
            subject.define(broken),
        )


def check_starting_values(subject: Subject, notes: Notes, anatomy: Anatomy) -> None:
    """Check the user's own weights, which the subject must be holding."""
    readers = [layer for sublayer in anatomy.sublayers for layer in sublayer.readers]
    writers = [layer for sublayer in anatomy.sublayers for layer in sublayer.writers]
    _check_constant(subject, notes, readers, [*writers, anatomy.head])
    if _is_untrained(anatomy):
        _check_matrix_sizes(subject, notes, [*readers, *writers, anatomy.head])
        _check_embedding_sizes(subject, notes, anatomy)


def _is_untrained(anatomy: Anatomy) -> bool:
    """Return whether every norm's scale is still all ones, which no step of training leaves."""
    norms = [norm for stop in anatomy.stops for norm in stop.norms or []]
    scales = [norm.scale.value + norm.scale_offset for norm in norms if norm.scale]
    return bool(scales) and all(bool((scale == 1).all()) for scale in scales)


def _distinct(tensors: list[Tensor]) -> list[Tensor]:
    return list({id(tensor): tensor for tensor in tensors}.values())


def _check_constant(
    subject: Subject, notes: Notes, readers: list[Linear], writers: list[Linear]
) -> None:
    assert subject.token_table is not None
    firsts = [subject.token_table, *(layer.parameter for layer in readers)]
    # Some models start the last layer of a sublayer at zero on purpose, but never the first.
    lasts = [layer.parameter for layer in writers if layer.parameter.any()]
    constant = [matrix for matrix in _distinct(firsts + lasts) if matrix.min() == matrix.max()]
    if constant:
        notes.problem(
            "wrong-start",
            f"Every number in {subject.name(constant)} is {float(constant[0].max()):g}. Neurons "
            "that start alike get the same gradients, and stay alike. A weight matrix must start "
            "with small random numbers.",
            subject.lines.filling(constant[0]) + subject.define(constant),
        )
    views = [view for layer in readers + writers for view in layer.biases]
    biases = _distinct([parameters_behind(view.node)[0] for view in views])
    large = [bias for bias in biases if bias.min() == bias.max() and bias.abs().max() >= 0.5]
    if large:
        notes.problem(
            "wrong-start",
            f"Every number in {subject.name(large)} is {float(large[0].max()):g}, which drowns "
            "what the layer computes from its input. A bias should start at 0, or near it.",
            subject.lines.filling(large[0]) + subject.define(large),
        )


def _check_matrix_sizes(subject: Subject, notes: Notes, layers: list[Linear]) -> None:
    large = []
    tiny = []
    for layer in layers:
        std = float(layer.parameter.std())
        gain = std * math.sqrt(layer.read_weight().shape[1])
        if layer.parameter is subject.token_table:
            if std > LARGEST_STD and gain > LARGEST_GAIN:
                _warn_of_large_logits(subject, notes, layer.parameter, gain)
        elif std > LARGEST_STD and gain > LARGEST_GAIN:
            large.append(layer.parameter)
        elif 0 < std < SMALLEST_STD:
            tiny.append(layer.parameter)
    for matrices, effect in [
        (
            _distinct(large),
            "Such a layer makes its input many times larger, so training goes badly.",
        ),
        (_distinct(tiny), "Almost no signal or gradient gets through such a layer."),
    ]:
        if matrices:
            notes.problem(
                "wrong-start",
                f"The starting values of {subject.name(matrices)} have a standard deviation of "
                f"{float(matrices[0].std()):.2g}. {effect} {USUAL_START}",
                subject.lines.initialising(matrices[0])[:2] + subject.define(matrices),
            )


def _warn_of_large_logits(subject: Subject, notes: Notes, table: Tensor, gain: float) -> None:
    """Warn only, since torch's default does this, and a model may be built to load weights."""
    notes.warning(
        "large-logits",
        "The LM head shares its weight with the token embedding, whose numbers start with a "
        f"standard deviation of {float(table.std()):.2g} (`nn.Embedding`'s default is 1). So the "
        f"first logits are spread over about ±{gain:.0f}, and the first loss is far above the "
        f"{math.log(subject.vocab_size):.1f} of an even guess. {USUAL_START}",
        subject.lines.containing([".weight = "])[:1] + subject.lines.initialising(table),
    )


def _check_embedding_sizes(subject: Subject, notes: Notes, anatomy: Anatomy) -> None:
    tokens = subject.token_table
    positions = anatomy.embedding.position_table
    assert tokens is not None
    is_learned = any(positions is parameter for parameter in subject.parameters)
    for table in [tokens, positions] if is_learned else [tokens]:
        assert table is not None
        std = float(table.std())
        if std > LARGEST_EMBEDDING_STD or 0 < std < SMALLEST_STD:
            notes.problem(
                "wrong-start",
                f"The starting values of {subject.name([table])} have a standard deviation of "
                f"{std:.2g}, out of all proportion to the rest of the model. {USUAL_START}",
                subject.lines.initialising(table)[:2] + subject.define([table]),
            )
            return
    if positions is not None and tokens.std() > 0:
        ratio = float(positions.std() / tokens.std()) / anatomy.embedding.token_factor
        if ratio > LARGEST_EMBEDDING_RATIO:
            notes.warning(
                "loud-positions",
                f"The position vectors start {ratio:.0f} times as large as the token vectors, so "
                "at first the model can hardly tell which token it is reading.",
                subject.lines.initialising(tokens)[:2] + subject.define([positions]),
            )
