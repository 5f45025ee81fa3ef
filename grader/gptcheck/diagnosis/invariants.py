"""What must be true of any right result, for the exercises where that points to a cause."""

from collections.abc import Iterator

import torch
from torch import Tensor

from gptcheck.judging.comparing import difference
from gptcheck.judging.exercise import Exercise, Finding, finding
from gptcheck.judging.trials import Trial
from gptref import attention_scores, best_pair


def broken(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    """The invariants that a result of the right type and shape breaks."""
    if trial.difference and trial.difference.kind == "value" and exercise.name in INVARIANTS:
        yield from INVARIANTS[exercise.name](trial)


def _merged_pieces(trial: Trial) -> Iterator[Finding]:
    (pieces, ranks), result = trial.case.call.args, trial.actual.value
    if b"".join(result) != b"".join(pieces):
        yield finding(
            "bytes-changed",
            "Your pieces no longer spell the word. A merge joins two neighbours, at one index, "
            "and removes nothing else.",
        )
    elif isinstance(ranks, dict) and best_pair(result, ranks) is not None:
        yield finding("merging-stops-early", "You stop while some pair still has a rank.")
    elif isinstance(ranks, dict):
        yield finding(
            "merge-order",
            "You merge pairs in the wrong order. After each merge, take the lowest rank again.",
        )


def _sums_to_one(weights: Tensor) -> bool:
    return bool(((weights.sum(dim=-1) - 1).abs() < 1e-4).all())


def _attention(trial: Trial) -> Iterator[Finding]:
    weights, wanted = trial.actual.value[1], trial.expected.value[1]
    if not isinstance(weights, Tensor) or weights.shape != wanted.shape or weights.isnan().any():
        return
    if not difference(weights, wanted, 1e-4):
        yield finding(
            "values-not-averaged",
            "Your weights are right, so the fault is in how they multiply the values.",
        )
    elif (weights[wanted == 0] > 1e-6).any():
        yield finding("mask-leaks", "A key that the mask forbids gets some weight.")
    elif (wanted[weights == 0] > 1e-3).any():
        yield finding(
            "mask-too-wide",
            "A key that is allowed gets no weight. Only the mask decides, not a score's value.",
        )
    elif not _sums_to_one(weights):
        yield finding("weights-not-normalised", "A query's weights do not sum to 1.")


def _self_attention(trial: Trial) -> Iterator[Finding]:
    if not difference(trial.actual.value, trial.reference.value(trial.case.call.args[0]), 1e-4):
        yield finding(
            "own-value-only",
            "Each token gets just its own value. The weights must multiply every token's value.",
        )


def _filtered_logits(trial: Trial) -> Iterator[Finding]:
    logits, result, wanted = trial.case.call.args[0], trial.actual.value, trial.expected.value
    kept, to_keep = result > -torch.inf, wanted > -torch.inf
    lowest_kept = logits.masked_fill(~kept, torch.inf).amin(dim=-1, keepdim=True)
    if torch.equal(kept, to_keep):
        yield finding(
            "filter-changes-logits",
            "You keep the right tokens, but change their logits. They must stay as they were.",
        )
    elif (~kept & (logits > lowest_kept)).any():
        yield finding(
            "filter-keeps-wrong-tokens",
            "You remove a token that is likelier than one you keep. Follow each decision from "
            "the sorted order back to its token's place.",
        )
    else:
        more = "many" if kept.sum() > to_keep.sum() else "few"
        yield finding(
            "filter-count",
            f"You keep the likeliest tokens, but too {more}. Look at how you decide how many, "
            "for each row along the last axis.",
        )


def _probabilities(trial: Trial) -> Iterator[Finding]:
    if trial.actual.value.isfinite().all() and not _sums_to_one(trial.actual.value):
        yield finding("weights-not-normalised", "Your probabilities do not sum to 1.")


def _update(trial: Trial) -> Iterator[Finding]:
    _, updates, gradients, weights = trial.actual.value
    _, _, right_gradients, right_weights = trial.expected.value
    if updates != 1:
        yield finding("update-count", f"You call `optimizer.step()` {updates} times, not once.")
    elif difference(gradients, right_gradients, 1e-4):
        yield finding(
            "update-gradients",
            "At `optimizer.step()`, the gradients are not those of this batch's loss alone. Look "
            "at what clears, adds to or rescales them before it.",
        )
    elif difference(weights, right_weights, 1e-4):
        yield finding("weights-changed", "Something besides the optimizer changes the weights.")
    else:
        yield finding("loss-misreported", "The update is right, but not the number you return.")


def _hand_made_head(trial: Trial) -> Iterator[Finding]:
    scores = attention_scores(*(each.float() for each in trial.actual.returned))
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


INVARIANTS = {
    "train_step": _update,
    "previous_token_head": _hand_made_head,
    "merge_pair": _merged_pieces,
    "bpe_merge": _merged_pieces,
    "attention": _attention,
    "SelfAttention": _self_attention,
    "top_k_filter": _filtered_logits,
    "top_p_filter": _filtered_logits,
    "next_token_probs": _probabilities,
}
