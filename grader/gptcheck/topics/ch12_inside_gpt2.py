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
    yield Case(
        Call(model, randint(17, (2, 4))), "with more than one text in the batch", tolerance=5e-5
    )


def previous_token_head() -> Iterator[Case]:
    yield Case(Call(5))
    yield Case(Call(2), "with two tokens")
    yield Case(Call(64), "with 64 tokens")


def weights_on_previous(pair: Any, call: Call) -> Tensor:
    """Any queries and keys will do, so they are judged by the weights that they lead to."""
    (length,) = call.args
    is_pair = isinstance(pair, tuple | list) and len(pair) == 2
    if not is_pair or not all(isinstance(each, Tensor) for each in pair):
        raise WrongForm(
            f"You return {kind_of(pair)}, but the docstring asks for a pair of tensors, (q, k)."
        )
    q, k = pair
    if q.dim() != 2 or q.shape != k.shape or len(q) != length:
        raise WrongForm(
            f"Your `q` is {kind_of(q)} and your `k` is {kind_of(k)}. Both must have the same "
            f"shape, ({length}, dk), with a row for each token."
        )
    if not q.dtype == k.dtype == torch.float32:
        raise WrongForm(
            f"Your `q` holds {q.dtype} and your `k` holds {k.dtype}. Both must be float32, like "
            "the other tensors in attention."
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
        yield finding(
            "head-looks-at-itself",
            "Your queries match their own token's key best. The query at position t must match "
            "the key at position t - 1. Compare the rows of your `q` with those of your `k`.",
        )
    elif len(rows) and torch.equal(favourites, rows + 1):
        yield finding(
            "head-looks-forward",
            "Your queries match the next token's key best, and the causal mask hides that key. "
            "The query at position t must match the key at position t - 1. If you use `roll`, "
            "check its direction, and remember that it moves whole rows only with `dims=0`.",
        )
    elif all_found:
        yield finding(
            "head-too-soft",
            "Each of your queries matches the right key best, but for at least one of them, that "
            "key's weight is not above 0.9. Softmax gives nearly all the weight to one key only "
            "if its score is far above the others, and the scores are divided by the square root "
            "of dk first. What decides how firmly a query chooses?",
        )
    else:
        yield finding(
            "head-misses",
            "At least one of your queries does not give its highest score to the key just before "
            "it. Print `q @ k.T` for a short text. In each row but the first, the largest number "
            "should lie just to the left of the diagonal.",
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
        results=(f"the weights on the previous token (shown as {ENOUGH} if higher)",),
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
        "Some of your hooks are still on the model when you return, so they would run again on "
        "every later call. Each call of `register_forward_hook` returns a handle of its own. Keep "
        "all of those handles, and check that `remove()` really runs on each. It does not if it "
        "lacks its brackets, comes after `return`, or is inside a `map` or a generator that "
        "nothing loops over.",
        Edit(RECORD, "handle.remove()", "pass"),
        Edit(RECORD, "handle in handles", "handle in handles[-1:]"),
    ),
    Mistake(
        "hook-keeps-input",
        "You record what goes into each layer, and not what comes out of it. Torch calls a hook "
        "with three arguments: the module, its inputs and its output. Check which of them you "
        "keep.",
        Edit(RECORD, "append(output)", "append(inputs[0])"),
        Edit(RECORD, "append(output)", "append(inputs)"),
    ),
    Mistake(
        "model-not-run",
        "The model is never called, so no hook runs, and your list stays empty. Registering a "
        "hook does not run anything. The hook waits until you call the model.",
        Edit(RECORD, "        model(ids)", "        pass"),
    ),
    Mistake(
        "model-not-run",
        "You run the model, but your list stays empty. A hook runs only if it is attached at the "
        "time when the model is called. Check that you call the model after registering the hooks "
        "and before removing them, and that the hook appends to the list that you return.",
        Edit(RECORD, "    try:", "    for handle in handles: handle.remove()\n    try:"),
    ),
    Mistake(
        "norm-missing",
        "You pass each block's output to the LM head without normalising it. The LM head was "
        "trained to read vectors that have been through `final_norm`, so the lens must take that "
        "step too.",
        Edit(LENS, "model.final_norm(streams)", "streams"),
    ),
    Mistake(
        "lens-wrong-streams",
        "Your first reading is of the embedding, before any block has run. The lens takes exactly "
        "one reading after each block, and none before the first. Check at which points you keep "
        "the residual stream.",
        Edit(LENS, "list(model.blocks)", "[model.embedding, *model.blocks]"),
        Edit(LENS, "list(model.blocks)", "[model.embedding, *model.blocks[:-1]]"),
    ),
    Mistake(
        "lens-wrong-streams",
        "You read the output of each feed-forward layer, which is only an update to the residual "
        "stream. The lens reads the whole stream, which is the output of the block itself.",
        Edit(LENS, "list(model.blocks)", "[b.feed_forward for b in model.blocks]"),
    ),
    Mistake(
        "blocks-not-chained",
        "Every block is given the embedding, so none of them sees what the earlier blocks added. "
        "Each block must read the output of the block before it, just as in the model.",
        Edit(LENS, STREAMS, "[block(model.embedding(ids)) for block in model.blocks]"),
    ),
    Mistake(
        "blocks-not-chained",
        "You pass the normalised stream on to the next block, which changes what the model "
        "computes. The lens only watches: `final_norm` is for the copy that the LM head reads, "
        "and the next block must get the stream as it was.",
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
        "The blocks' readings are joined along the batch dimension, so the result has no "
        "dimension for the blocks. Its shape must be (n_layers, B, T, V). `torch.cat` joins "
        "tensors along a dimension that they already have, while `torch.stack` makes a new one.",
        Edit(LENS, "torch.stack(", "torch.cat("),
    ),
    Mistake(
        "layer-axis-missing",
        "Your result has the batch first and the blocks second. The docstring asks for the shape "
        "(n_layers, B, T, V), so check along which dimension you stack the readings.",
        Edit(LENS, STREAMS, f"{STREAMS}, dim=1"),
    ),
    Mistake(
        "returns-probabilities",
        "You return probabilities, because a softmax is applied to the LM head's output. The "
        "docstring asks for the raw logits.",
        Edit(LENS, "(streams))", "(streams)).softmax(-1)"),
    ),
    Mistake(
        "score-wrong-key",
        "You average the stripe above the diagonal, which holds each query's weight on the next "
        "token. Each row is a query and each column is a key, so the weights on earlier tokens "
        "lie below the diagonal.",
        Edit(PREVIOUS, "offset=-1", "offset=1"),
    ),
    Mistake(
        "score-wrong-key",
        "You average the main diagonal, which holds each query's weight on its own token. The "
        "score needs each query's weight on the key just before it. Each row is a query and each "
        "column is a key, so ask yourself on which stripe those weights lie.",
        Edit(PREVIOUS, "offset=-1", "offset=0"),
        Edit(PREVIOUS, "offset=-1, dim1=-2, dim2=-1)", "offset=0, dim1=-2, dim2=-1)[..., 1:]"),
    ),
    Mistake(
        "score-on-own-copy",
        "You read each query's weight on its own earlier copy, or on the token before that copy. "
        "An induction head attends to the token just after the earlier copy, because that token "
        "says what came next. Check how you work out the key's position.",
        Edit(INDUCTION, "- period + 1", "- period"),
        Edit(INDUCTION, "- period + 1", "- period - 1"),
    ),
    Mistake(
        "score-wrong-queries",
        "Your mean divides by T, the number of all the tokens. That also happens if you average a "
        "stripe that is filled up with zeros. Not every query counts towards this score, and a "
        "mean must divide by the number that do. The docstring says which those are.",
        Edit(PREVIOUS, ".mean(dim=-1)", ".sum(dim=-1) / weights.shape[-1]"),
        Edit(INDUCTION, ".mean(dim=-1)", ".sum(dim=-1) / weights.shape[-1]"),
    ),
    Mistake(
        "score-wrong-queries",
        "Your mean leaves out a query at one end of the stripe. Compare the first and the last "
        "query that you use with those in the docstring. If you use a range or a slice, remember "
        "that it stops just before its end.",
        Edit(PREVIOUS, ".mean(dim=-1)", "[..., 1:].mean(dim=-1)"),
        Edit(INDUCTION, "arange(period,", "arange(period + 1,"),
        Edit(INDUCTION, "(period, 2 * period)", "(period, 2 * period - 1)"),
    ),
    Mistake(
        "score-wrong-queries",
        "Your mean includes the last query of the first copy, which has no earlier copy to look "
        "for. Only the queries of the second copy count. Check at which query your stripe begins.",
        Edit(INDUCTION, "arange(period,", "arange(period - 1,"),
    ),
    Mistake(
        "sum-not-mean",
        "You return a sum of weights, which grows with the length of the text. The score is their "
        "mean, so that a perfect head scores 1.",
        Edit(f"{PREVIOUS} {INDUCTION}", ".mean(", ".sum("),
    ),
    Mistake(
        "whole-tensor-statistic",
        "You return one number for the whole tensor, which takes in all the heads and the texts. "
        "Each T by T matrix needs a score of its own. With no `dim`, `mean` averages every "
        "number, so tell it which dimension holds the stripe.",
        Edit(f"{PREVIOUS} {INDUCTION}", ".mean(dim=-1)", ".mean()"),
    ),
    Mistake(
        "wrong-axis",
        "You look for the stripe in the first two dimensions. When there are leading dimensions, "
        "the queries and the keys are the last two. If you use `diagonal`, it takes the first two "
        "unless its arguments `dim1` and `dim2` choose others.",
        Edit(PREVIOUS, ", dim1=-2, dim2=-1", ""),
    ),
    Mistake(
        "head-wrong-features",
        "The features that you select are not those of the listed heads. The D features are "
        "shared equally among the heads, and each head's features stand side by side, starting "
        "with head 0's. Work out by hand which features belong to head 1 when D is 6 and there "
        "are 3 heads, and compare that with what your code selects.",
        Edit(SILENCE, SLICE, "head"),
        Edit(SILENCE, SLICE, "head::n_heads"),
        Edit(SILENCE, SLICE, "head : head + d_head"),
        Edit(SILENCE, "merged.shape[-1] // n_heads", "n_heads"),
        Edit(SILENCE, SLICE, "(head - 1) * d_head : head * d_head"),
    ),
    Mistake(
        "mask-inverted",
        "You keep the features that you select, and set all the others to zero. It must be the "
        "other way round: `heads` lists the heads to silence.",
        Edit(SILENCE, "return silenced", "return merged - silenced"),
    ),
    Mistake(
        "score-over-a-square",
        "You average a whole rectangle of weights, but only one key counts for each query. If you "
        "index with two slices, that takes every row with every column. Indexing with two tensors "
        "of positions pairs them up, and takes one entry for each pair.",
        Edit(
            INDUCTION,
            "[..., queries, queries - period + 1]",
            "[..., period:, 1 : period + 1].flatten(-2)",
        ),
    ),
    Mistake(
        "wrong-axis",
        "You pick out texts or tokens, and not features. `merged` has shape (B, T, D), and the "
        "heads lie side by side in its last dimension. In an index, `...` stands for all the "
        "leading dimensions.",
        Edit(SILENCE, "[..., head", "[:, head"),
        Edit(SILENCE, "[..., head", "[head"),
    ),
    Mistake(
        "model-run-again",
        "You run the model once for each layer, but the docstring allows only one run. Many hooks "
        "can be attached at the same time, and a single run then calls them all, in order.",
        Edit(RECORD, "        model(ids)", "        for _ in layers: outputs.clear(); model(ids)"),
    ),
    Mistake(
        "shares-own-divisor",
        "You divide each part by its own standard deviation, so a small part counts as much as a "
        "large one, and the shares do not add up. That also happens if you call `final_norm` on "
        "the parts. All the parts must share one divisor, which comes from the whole residual "
        "stream.",
        Edit("logit_contributions", "row_variances(parts.sum(dim=0))", "row_variances(parts)"),
        Edit(
            "logit_contributions",
            "(parts - row_means(parts)) / divisor * model.final_norm.scale",
            "model.final_norm(parts)",
        ),
    ),
    Mistake(
        "shares-not-centred",
        "You do not subtract any mean from the parts, but the final norm subtracts the stream's "
        "mean. That mean is the sum of the parts' means, so this step can be done to each part "
        "separately.",
        Edit("logit_contributions", "(parts - row_means(parts))", "parts"),
    ),
    Mistake(
        "shares-not-centred",
        "You subtract the whole stream's mean from every part, so it is subtracted many times "
        "over. The stream's mean is the sum of the parts' means, so each part should lose only "
        "its own.",
        Edit("logit_contributions", "row_means(parts)", "row_means(parts.sum(dim=0))"),
    ),
    Mistake(
        "shares-include-shift",
        "Every one of your shares includes the final norm's shift. The shift is added to the "
        "stream just once, and belongs to no part, so the docstring leaves it out.",
        Edit(
            "logit_contributions",
            "* model.final_norm.scale",
            "* model.final_norm.scale + model.final_norm.shift",
        ),
    ),
    Mistake(
        "shares-lack-scale",
        "Your shares leave out the final norm's `scale`. It multiplies each feature before the LM "
        "head reads the stream, so it must multiply each part too.",
        Edit("logit_contributions", " * model.final_norm.scale", ""),
    ),
]

LENS_BY_HAND = "By hand"
HEAD_SCORES = "Giving every head a score"
STRIPES = "Picking a stripe out of a matrix"
HOOKS = "Hooks: seeing what happens inside"

PASSAGES: dict[str, str] = {
    "record_outputs": HOOKS,
    "logit_lens": "The logit lens",
    "previous_token_head": "A previous-token head, by hand",
    "previous_token_score": STRIPES,
    "induction_score": HEAD_SCORES,
    "silence_heads": "Where a head's output is",
    "logit_contributions": "Challenge: `logit_contributions` (optional, 25 minutes)",
    "hooks-left": HOOKS,
    "norm-missing": LENS_BY_HAND,
    "blocks-not-chained": LENS_BY_HAND,
    "layer-axis-missing": LENS_BY_HAND,
    "score-wrong-queries": HEAD_SCORES,
    "sum-not-mean": HEAD_SCORES,
    "score-over-a-square": STRIPES,
    "silence_heads input-changed": "A hook that changes things",
}
