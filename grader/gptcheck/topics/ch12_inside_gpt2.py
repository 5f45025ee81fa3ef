"""Chapter 12: looking inside a model."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, randint, randn, tensor

import gptref
from gptcheck.judging.calling import randomised
from gptcheck.judging.cases import Call, Case, Trial
from gptcheck.judging.comparing import WrongForm
from gptcheck.judging.describing import kind_of
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.findings import Finding, finding
from gptcheck.mistakes import Edit, Mistake
from gptcheck.topics.ch07_block import SMALL
from gptref.challenges import ch12

ENOUGH = 0.9


class CountingGPT(gptref.GPT):
    runs = 0

    def forward(self, ids: Tensor) -> Tensor:
        self.runs += 1
        return super().forward(ids)


def record_outputs() -> Iterator[Case]:
    model, ids = randomised(CountingGPT(SMALL)), randint(17, (2, 5))
    first, second = model.blocks
    yield Case(Call(model, [first, second], ids))
    scattered = [first.get_submodule("attention"), second.get_submodule("norm2"), model.head]
    yield Case(Call(model, scattered, ids), "with layers that do not follow one another")
    yield Case(Call(model, [model.final_norm], ids), "with a single layer")


def hooks_left(result: Any, call: Call) -> tuple:
    return result, sum(len(layer._forward_hooks) for layer in call.args[0].modules())


def logit_lens() -> Iterator[Case]:
    model = randomised(gptref.GPT(replace(SMALL, n_layers=3)))
    yield Case(Call(model, randint(17, (1, 5))), tolerance=5e-5)
    yield Case(Call(model, randint(17, (2, 4))), "with a batch above 1", tolerance=5e-5)


def previous_token_head() -> Iterator[Case]:
    yield Case(Call(5))
    yield Case(Call(2), "with two tokens")
    yield Case(Call(64), "with 64 tokens")


def weights_on_previous(pair: Any, call: Call) -> Tensor:
    """Any queries and keys will do, so they are judged by the weights that they lead to."""
    (length,) = call.args
    is_pair = isinstance(pair, tuple | list) and len(pair) == 2
    if not is_pair or not all(isinstance(each, Tensor) for each in pair):
        raise WrongForm(f"You return {kind_of(pair)}; expected a pair of tensors, (q, k).")
    q, k = pair
    if q.dim() != 2 or q.shape != k.shape or len(q) != length:
        raise WrongForm(f"q is {kind_of(q)} and k is {kind_of(k)}; expected ({length}, dk) twice.")
    if not q.dtype == k.dtype == torch.float32:
        raise WrongForm(
            f"q holds {q.dtype} and k holds {k.dtype}. The values that they meet are float32."
        )
    _, weights = gptref.attention(q, k, k, gptref.causal_mask(length))
    return weights.diagonal(-1).float().clamp(max=ENOUGH)


def _weights(*shape: int) -> Tensor:
    scores = 1.5 * randn(*shape, shape[-1])
    return scores.masked_fill(~gptref.causal_mask(shape[-1]), -torch.inf).softmax(dim=-1)


def previous_token_score() -> Iterator[Case]:
    yield Case(Call(tensor([[1.0, 0.0, 0.0], [0.8, 0.2, 0.0], [0.1, 0.6, 0.3]])))
    yield Case(Call(_weights(3, 6)), "with a dimension for the heads")
    yield Case(Call(_weights(2, 3, 5)), "with two leading dimensions")


def induction_score() -> Iterator[Case]:
    yield Case(Call(_weights(6), 3))
    yield Case(Call(_weights(3, 8), 4), "with a dimension for the heads")
    yield Case(Call(_weights(2, 3, 10), 5), "with two leading dimensions")


def silence_heads() -> Iterator[Case]:
    yield Case(Call(torch.arange(1.0, 7).view(1, 1, 6), 3, [1]))
    yield Case(Call(randn(2, 5, 12), 4, [3, 0]), "with several heads")
    yield Case(Call(randn(2, 5, 12), 3, []), "with no head listed")


def _hand_made_head(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    scores = gptref.attention_scores(*(each.float() for each in trial.actual.returned))
    rows = torch.arange(1, len(scores) - 1)
    favourites = scores[1:-1].argmax(dim=-1)
    all_found = torch.equal(scores[1:].argmax(dim=-1), torch.arange(len(scores) - 1))
    if len(rows) and torch.equal(favourites, rows):
        yield finding("head-looks-at-itself", "Each query matches its own key best.")
    elif len(rows) and torch.equal(favourites, rows + 1):
        yield finding(
            "head-looks-forward",
            "Each query matches the next token's key, which the mask hides. Query t must match key "
            "t - 1. If you use `roll`, look at its sign, and give it `dims=0`.",
        )
    elif all_found:
        yield finding(
            "head-too-soft",
            "Each query matches the right key best, but not by enough. Softmax needs a wide gap "
            "between the scores, and they are divided by √dk first.",
        )
    else:
        yield finding(
            "head-misses", "Some query's highest score is not with the key just before it."
        )


def logit_contributions() -> Iterator[Case]:
    for n_layers, length, when in [(1, 3, ""), (3, 5, "with several blocks")]:
        model = randomised(gptref.GPT(replace(SMALL, n_layers=n_layers)))
        yield Case(Call(model, randint(17, (1, length)), 4 + n_layers), when, tolerance=5e-4)


EXERCISES = [
    Exercise(
        gptref.record_outputs,
        record_outputs,
        gradients=False,
        observe=lambda outputs, call: (*hooks_left(outputs, call), call.args[0].runs),
        results=("the outputs", "the number of hooks left behind", "the number of runs"),
    ),
    Exercise(
        gptref.logit_lens,
        logit_lens,
        gradients=False,
        observe=hooks_left,
        results=("the logits", "the number of hooks left behind"),
    ),
    Exercise(
        gptref.previous_token_head,
        previous_token_head,
        gradients=False,
        observe=lambda pair, call: (weights_on_previous(pair, call),),
        results=(f"the weights on the previous token, counted up to {ENOUGH},",),
        invariants=_hand_made_head,
    ),
    Exercise(gptref.previous_token_score, previous_token_score, gradients=False),
    Exercise(gptref.induction_score, induction_score, gradients=False),
    Exercise(gptref.silence_heads, silence_heads, gradients=False, returns_copy=True),
]
CHALLENGE = Exercise(
    ch12.logit_contributions,
    logit_contributions,
    gradients=False,
    observe=hooks_left,
    results=("the shares", "the number of hooks left behind"),
    own_mistakes_only=True,
)

RECORD, LENS, SILENCE = "record_outputs", "logit_lens", "silence_heads"
STREAMS = "record_outputs(model, list(model.blocks), ids)"
PREVIOUS, INDUCTION = "previous_token_score", "induction_score"
SLICE = "head * d_head : (head + 1) * d_head"

MISTAKES = [
    Mistake(
        "hooks-left",
        "Hooks are left on the model, and will run on every later call. Keep each handle that "
        "`register_forward_hook` returns, and remove them all.",
        Edit(RECORD, "handle.remove()", "pass"),
        Edit(RECORD, "handle in handles", "handle in handles[-1:]"),
    ),
    Mistake(
        "hook-keeps-input",
        "You keep what goes into each layer. A hook's third argument is what comes out.",
        Edit(RECORD, "append(output)", "append(inputs[0])"),
        Edit(RECORD, "append(output)", "append(inputs)"),
    ),
    Mistake(
        "model-not-run",
        "No hook ever runs. Call the model after registering them, and before removing them.",
        Edit(RECORD, "        model(ids)", "        pass"),
        Edit(RECORD, "    try:", "    for handle in handles: handle.remove()\n    try:"),
    ),
    Mistake(
        "norm-missing",
        "The residual stream goes straight to the LM head. Put it through `final_norm` first, as "
        "the model itself does.",
        Edit(LENS, "model.final_norm(streams)", "streams"),
    ),
    Mistake(
        "lens-wrong-streams",
        "You read the stream at the wrong places. There is one reading after each block, and "
        "none before the first.",
        Edit(LENS, "list(model.blocks)", "[model.embedding, *model.blocks]"),
        Edit(LENS, "list(model.blocks)", "[model.embedding, *model.blocks[:-1]]"),
        Edit(LENS, "list(model.blocks)", "[b.feed_forward for b in model.blocks]"),
    ),
    Mistake(
        "blocks-not-chained",
        "Each block is given the embedding, or a normalised stream. It must be given the previous "
        "block's output as it is.",
        Edit(LENS, STREAMS, "[block(model.embedding(ids)) for block in model.blocks]"),
        Edit(
            LENS,
            "    streams =",
            "    x = model.embedding(ids)\n"
            "    outputs = [x := block(model.final_norm(x) if i else x)"
            " for i, block in enumerate(model.blocks)]\n    streams =",
            *(STREAMS, "outputs"),
        ),
    ),
    Mistake(
        "layer-axis-missing",
        "The result needs a new first dimension for the blocks, so that its shape is "
        "(n_layers, B, T, V). `torch.stack` makes one.",
        Edit(LENS, "torch.stack(", "torch.cat("),
        Edit(LENS, STREAMS, f"{STREAMS}, dim=1"),
    ),
    Mistake(
        "returns-probabilities",
        "You apply a softmax. The lens returns logits, as the model does.",
        Edit(LENS, "(streams))", "(streams)).softmax(-1)"),
    ),
    Mistake(
        "score-wrong-key",
        "You read the wrong key's weight. A row is a query, and query t's key is column t - 1.",
        Edit(PREVIOUS, "offset=-1", "offset=1"),
        Edit(PREVIOUS, "offset=-1", "offset=0"),
        Edit(PREVIOUS, "offset=-1, dim1=-2, dim2=-1)", "offset=0, dim1=-2, dim2=-1)[..., 1:]"),
    ),
    Mistake(
        "score-on-own-copy",
        "You read the weight on the query's earlier copy, or on the key before it. An induction "
        "head looks one place after that copy, at what came next.",
        Edit(INDUCTION, "- period + 1", "- period"),
        Edit(INDUCTION, "- period + 1", "- period - 1"),
    ),
    Mistake(
        "score-wrong-queries",
        "You average over the wrong queries, or divide by the wrong count. The docstring says "
        "which ones count.",
        Edit(PREVIOUS, ".mean(dim=-1)", ".sum(dim=-1) / weights.shape[-1]"),
        Edit(PREVIOUS, ".mean(dim=-1)", "[..., 1:].mean(dim=-1)"),
        Edit(INDUCTION, "arange(period,", "arange(period - 1,"),
        Edit(INDUCTION, "arange(period,", "arange(period + 1,"),
        Edit(INDUCTION, "(period, 2 * period)", "(period, 2 * period - 1)"),
        Edit(INDUCTION, ".mean(dim=-1)", ".sum(dim=-1) / weights.shape[-1]"),
    ),
    Mistake(
        "sum-not-mean",
        "You add the weights up, but do not divide by the number of queries.",
        Edit(f"{PREVIOUS} {INDUCTION}", ".mean(", ".sum("),
    ),
    Mistake(
        "whole-tensor-statistic",
        "You average over the leading dimensions too. Each head needs a score of its own, so give "
        "`mean` a `dim`.",
        Edit(f"{PREVIOUS} {INDUCTION}", ".mean(dim=-1)", ".mean()"),
    ),
    Mistake(
        "wrong-axis",
        "You take the diagonal of the first two dimensions, which is the default. The queries and "
        "keys are the last two, so give `dim1` and `dim2`.",
        Edit(PREVIOUS, ", dim1=-2, dim2=-1", ""),
    ),
    Mistake(
        "head-wrong-features",
        "You zero the wrong features. With H heads, each has D / H features in a row, and those of "
        "head h start at h × D / H.",
        Edit(SILENCE, SLICE, "head"),
        Edit(SILENCE, SLICE, "head::n_heads"),
        Edit(SILENCE, SLICE, "head : head + d_head"),
        Edit(SILENCE, "merged.shape[-1] // n_heads", "n_heads"),
        Edit(SILENCE, SLICE, "(head - 1) * d_head : head * d_head"),
    ),
    Mistake(
        "mask-inverted",
        "You keep the listed heads and zero the rest. It is the listed ones that are silenced.",
        Edit(SILENCE, "return silenced", "return merged - silenced"),
    ),
    Mistake(
        "score-over-a-square",
        "Two slices take every pair of a row and a column. Only one key counts for each query.",
        Edit(
            INDUCTION,
            "[..., queries, queries - period + 1]",
            "[..., period:, 1 : period + 1].flatten(-2)",
        ),
    ),
    Mistake(
        "wrong-axis",
        "You slice the wrong dimension. The features are the last one, which `...` reaches.",
        Edit(SILENCE, "[..., head", "[:, head"),
        Edit(SILENCE, "[..., head", "[head"),
    ),
    Mistake(
        "model-run-again",
        "You run the model more than once. With all the hooks on at once, one run is enough.",
        Edit(RECORD, "        model(ids)", "        for _ in layers: outputs.clear(); model(ids)"),
    ),
    Mistake(
        "shares-own-divisor",
        "You divide each part by its own standard deviation, so a small part counts as much as a "
        "large one. The norm has one divisor, which comes from the sum of the parts.",
        Edit("logit_contributions", "row_variances(parts.sum(dim=0))", "row_variances(parts)"),
        Edit(
            "logit_contributions",
            "(parts - row_means(parts)) / divisor * model.final_norm.scale",
            "model.final_norm(parts)",
        ),
    ),
    Mistake(
        "shares-not-centred",
        "The norm subtracts the stream's mean, which is the sum of the parts' means. Each part "
        "must lose its own.",
        Edit("logit_contributions", "(parts - row_means(parts))", "parts"),
        Edit("logit_contributions", "row_means(parts)", "row_means(parts.sum(dim=0))"),
    ),
    Mistake(
        "shares-include-shift",
        "You add the norm's shift to every share. It is added to the stream only once, and "
        "belongs to no part.",
        Edit(
            "logit_contributions",
            "* model.final_norm.scale",
            "* model.final_norm.scale + model.final_norm.shift",
        ),
    ),
    Mistake(
        "shares-lack-scale",
        "The final norm's `scale` is missing. It multiplies each feature before the LM head reads "
        "it.",
        Edit("logit_contributions", " * model.final_norm.scale", ""),
    ),
]
