"""Chapter 06: several heads, and the causal mask."""

import random
from collections.abc import Iterator

import torch
from torch import nn, randn

import gptref
from gptcheck.judging.cases import Call, Case, large_case
from gptcheck.judging.exercise import CAUSAL, Exercise
from gptcheck.mistakes import Edit, Meaning, Mistake
from gptcheck.topics.ch03_feed_forward import EXTRA_SHORTCUT
from gptcheck.topics.ch05_attention import (
    KEY_VALUE_SWAPPED,
    MASK_INVERTED,
    READY_MADE_ATTENTION,
    SCALE_BY_MODEL_WIDTH,
    VALUES_NOT_AVERAGED,
)
from gptref.challenges.ch06 import per_head_updates


def causal_mask() -> Iterator[Case]:
    yield Case(Call(3))
    yield Case(Call(1), "with a single token")
    yield Case(Call(random.randint(5, 12)))


def split_heads() -> Iterator[Case]:
    yield Case(Call(torch.arange(12.0).view(1, 3, 4), 2))
    yield Case(Call(randn(2, 5, 12), 3), "with a batch above 1")
    yield Case(Call(randn(2, 3, 4), 1), "with a single head")
    yield Case(Call(randn(1, 1, 6), 3), "with a single token")


def merge_heads() -> Iterator[Case]:
    yield Case(Call(torch.arange(12.0).view(1, 2, 3, 2)))
    yield Case(Call(randn(2, 3, 5, 4)), "with a batch above 1")
    yield Case(Call(gptref.split_heads(randn(2, 5, 12), 3)), "on what split_heads returns")
    yield Case(Call(randn(1, 3, 1, 2)), "with a single token")


def multi_head_attention() -> Iterator[Case]:
    plain, dropping = Call(12, 3), Call(12, 3, dropout=0.25)
    x = randn(2, 5, 12)
    yield Case(Call(randn(1, 5, 12)), build=plain, gradients=False)
    yield Case(Call(x), "with a batch above 1", plain)
    yield Case(Call(randn(2, 1, 12)), "with a single token", plain, gradients=False)
    yield Case(Call(x), "in training mode", plain, training=True, gradients=False)
    yield Case(Call(x), "in evaluation mode when dropout is above 0", dropping, gradients=False)
    yield Case(Call(x), "in training mode when dropout is above 0", dropping, training=True)
    yield Case(Call(randn(3, 4, 10)), "when qkv_bias is False", Call(10, 2, qkv_bias=False))
    longer = Call(torch.cat([x, x.flip(-1)], dim=1)[:, :7])
    yield Case(longer, "on a longer input than it had before", plain, gradients=False)
    longest, narrow = randn(1, 1024, 2), Call(2, 1)

    def of_length(length: int) -> Case:
        call = Call(longest[:, :length])
        return Case(call, f"with {length} tokens", narrow, gradients=False, tolerance=1e-4)

    yield large_case(1024, of_length)


def heads_and_weight() -> Iterator[Case]:
    yield Case(Call(torch.tensor([[[[1.0]], [[10.0]]]]), torch.tensor([[1.0, 2.0], [3.0, 4.0]])))
    yield Case(Call(randn(1, 3, 5, 4), randn(12, 12)), "when a head has several features")
    yield Case(Call(randn(2, 3, 5, 4), randn(12, 12)), "with a batch above 1")
    yield Case(Call(randn(2, 1, 3, 4), randn(4, 4)), "with a single head")


EXERCISES = [
    Exercise(gptref.causal_mask, causal_mask),
    Exercise(gptref.split_heads, split_heads),
    Exercise(gptref.merge_heads, merge_heads),
    Exercise(
        gptref.MultiHeadAttention,
        multi_head_attention,
        READY_MADE_ATTENTION,
        ready_made=nn.MultiheadAttention,
        properties=CAUSAL,
        parts_in_any_order=True,
    ),
]
CHALLENGE = Exercise(per_head_updates, heads_and_weight, gradients=False)

MHA = "MultiHeadAttention"
ATTEND = "attention(q, k, v, mask)"
SPLIT = "x.reshape(batch, length, n_heads, d_head).transpose(1, 2)"
MATRICES = "weight.T.reshape(n_heads, d_head, -1)"
DROP = "self.dropout(weights)"

MISTAKES = [
    SCALE_BY_MODEL_WIDTH.made_by(Edit(MHA, "attention(q,", "attention(q / self.n_heads**0.5,")),
    MASK_INVERTED.made_by(Edit("causal_mask", "tril()", "triu(1)")),
    Mistake(
        "batch-for-length",
        "Your mask has a row for each text of the batch. `len(x)` is B, and T is axis 1.",
        Edit(MHA, "causal_mask(x.shape[1])", "causal_mask(len(x))"),
    ),
    Mistake(
        "mask-transposed",
        "Your triangle is on the wrong side, so tokens see the future and not the past. A row is "
        "a query, and row 0 may see only key 0.",
        Edit("causal_mask", "tril()", "triu()"),
    ),
    Mistake(
        "mask-diagonal",
        "The edge of your triangle is off by one. A token sees itself, but not the next token.",
        Edit("causal_mask", "tril()", "tril(-1)"),
        Edit("causal_mask", "tril()", "tril(1)"),
    ),
    VALUES_NOT_AVERAGED.made_by(Edit(MHA, ") @ v", ") @ k"), Edit(MHA, ") @ v", ").mT @ v")),
    KEY_VALUE_SWAPPED.made_by(Edit(MHA, ATTEND, "attention(q, v, k, mask)", ") @ v", ") @ k")),
    Mistake(
        "split-without-transpose",
        "Heads are split by reshaping straight to (B, H, T, D/H), which mixes up the tokens. "
        "Cut the feature axis first, and then swap axes.",
        Edit("split_heads", SPLIT, "x.reshape(batch, n_heads, length, d_head)"),
    ),
    Mistake(
        "split-axes-order",
        "The features are cut into heads, but the axes do not end up as (B, H, T, D/H).",
        Edit("split_heads", ".transpose(1, 2)", ""),
        Edit("split_heads", "transpose(1, 2)", "transpose(2, 3)"),
        Edit("split_heads", "transpose(1, 2)", "permute(2, 0, 1, 3)"),
        Edit("split_heads", "transpose(1, 2)", "permute(0, 3, 1, 2)"),
        Edit(
            MHA,
            "        mask = causal_mask(x.shape[1])",
            "        q, k, v = (t.transpose(1, 2) for t in (q, k, v))\n"
            "        mask = causal_mask(self.n_heads)",
            "merge_heads(heads)",
            "heads.reshape(x.shape)",
        ),
    ),
    Mistake(
        "heads-interleaved",
        "Your heads take every H-th feature. A head is a run of consecutive features.",
        Edit("split_heads", SPLIT, "x.reshape(batch, length, d_head, n_heads).permute(0, 3, 1, 2)"),
        Edit("merge_heads", "transpose(1, 2)", "permute(0, 2, 3, 1)"),
    ),
    Mistake(
        "merge-without-transpose",
        "Heads are merged by reshaping straight to (B, T, D), which mixes up the tokens. Bring "
        "the token axis back in front of the heads first.",
        Edit("merge_heads", "x.transpose(1, 2)", "x"),
        Edit("merge_heads", "transpose(1, 2)", "transpose(2, 3)"),
        Edit("merge_heads", "transpose(1, 2)", "transpose(0, 1)"),
    ),
    Mistake(
        "heads-not-joined",
        "The heads are not laid side by side along the feature axis.",
        Edit("merge_heads", ".reshape(batch, length, n_heads * d_head)", ""),
        Edit("merge_heads", ".reshape(batch, length, n_heads * d_head)", ".mean(2)"),
        Edit("merge_heads", ".reshape(batch, length, n_heads * d_head)", ".sum(2)"),
    ),
    Mistake(
        "heads-not-split",
        "You run a single head on all the features. Split the queries, keys and values, so that "
        "each head has its own softmax.",
        Edit(MHA, "(x), self.n_heads)", "(x), 1)"),
    ),
    Mistake(
        "dropout-in-eval",
        "Dropout stays on in evaluation mode. `F.dropout` must be told the mode, and an "
        "`nn.Dropout` follows it only if it is made in `__init__`.",
        Edit(MHA, DROP, "nn.functional.dropout(weights, self.dropout.p)"),
    ),
    Mistake(
        "dropout-missing",
        "In training mode, no dropout reaches the weights that multiply the values. The output "
        "that `attention` returns was made without it.",
        Edit(MHA, DROP, "weights"),
    ),
    Mistake(
        "dropout-misplaced",
        "Dropout is in the wrong place. It acts once, on the attention weights, after the softmax "
        "and before they multiply the values.",
        Edit(MHA, f"{DROP} @ v", "self.dropout(weights @ v)"),
        Edit(MHA, f"{DROP} @ v", "weights @ self.dropout(v)"),
        Edit(
            MHA,
            DROP,
            "weights",
            "self.out(merge_heads(heads))",
            "self.dropout(self.out(merge_heads(heads)))",
        ),
        Edit(MHA, "self.out(merge_heads(heads))", "self.dropout(self.out(merge_heads(heads)))"),
        Edit(
            MHA,
            DROP,
            "self.dropout(q @ k.mT / q.shape[-1] ** 0.5).masked_fill(~mask, -1e9).softmax(-1)",
        ),
    ),
    EXTRA_SHORTCUT.made_by(Edit("MultiHeadAttention", "return self.out", "return x + self.out")),
    Mistake(
        "head-takes-weight-rows",
        "You give each head a run of the weight's rows. The weight is (out, in), and a head is a "
        "run of the layer's inputs.",
        Edit("per_head_updates", "weight.T.", "weight."),
    ),
    Mistake(
        "weight-poured",
        "You reshape the weight straight to a matrix for each head, which mixes up its rows and "
        "columns. Cut only the axis of the inputs, and move axes with a transpose.",
        Edit("per_head_updates", MATRICES, "weight.reshape(n_heads, -1, d_head).mT"),
    ),
    Mistake(
        "head-meets-wrong-inputs",
        "A head meets the weights of other heads' features. After merging, head h is the h-th run "
        "of consecutive features.",
        Edit("per_head_updates", MATRICES, "weight.T.reshape(d_head, n_heads, -1).transpose(0, 1)"),
        Edit("per_head_updates", MATRICES, "weight.T[:d_head]"),
    ),
    Mistake(
        "head-updates-summed",
        "You return the whole layer's update. Keep each head's part of that sum apart.",
        Edit("per_head_updates", "heads @ matrices", "(heads @ matrices).sum(1)"),
    ),
]

MEANINGS = [
    Meaning(
        r"tensor [ab] \(1024\)",
        "table-not-cut",
        "Something that you store for 1,024 tokens is used whole. Cut it to this input's length.",
        on_large_case=False,
    ),
    Meaning(
        r"tensor [ab] \(1024\)",
        "mask-too-short",
        "Something that you store is too small for 1,024 tokens, which the contract allows.",
        on_large_case=True,
    ),
]
