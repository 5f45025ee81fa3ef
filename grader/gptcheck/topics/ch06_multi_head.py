"""Chapter 06: several heads, and the causal mask."""

import random
from collections.abc import Iterator

import torch
from torch import nn, randn

import gptref
from gptcheck.judging.cases import Call, Case, large_case
from gptcheck.judging.exercise import CAUSAL, Exercise
from gptcheck.mistakes import Edit, Meaning, Mistake
from gptcheck.topics.ch05_attention import (
    KEY_VALUE_SWAPPED,
    READY_MADE_ATTENTION,
    SCALE_BY_MODEL_WIDTH,
)
from gptref.challenges.ch06 import per_head_updates


def causal_mask() -> Iterator[Case]:
    yield Case(Call(3))
    yield Case(Call(1), "with a single token")
    yield Case(Call(random.randint(5, 12)))


def split_heads() -> Iterator[Case]:
    yield Case(Call(torch.arange(12.0).view(1, 3, 4), 2))
    yield Case(Call(randn(2, 5, 12), 3), "with more than one text in the batch")
    yield Case(Call(randn(2, 3, 4), 1), "with a single head")
    yield Case(Call(randn(1, 1, 6), 3), "with a single token")


def merge_heads() -> Iterator[Case]:
    yield Case(Call(torch.arange(12.0).view(1, 2, 3, 2)))
    yield Case(Call(randn(2, 3, 5, 4)), "with more than one text in the batch")
    yield Case(Call(gptref.split_heads(randn(2, 5, 12), 3)), "on what split_heads returns")
    yield Case(Call(randn(1, 3, 1, 2)), "with a single token")


def multi_head_attention() -> Iterator[Case]:
    plain, dropping = Call(12, 3), Call(12, 3, dropout=0.25)
    x = randn(2, 5, 12)
    yield Case(Call(randn(1, 5, 12)), build=plain, gradients=False)
    yield Case(Call(x), "with more than one text in the batch", plain)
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
    yield Case(Call(randn(2, 3, 5, 4), randn(12, 12)), "with more than one text in the batch")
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
    Mistake(
        "mask-inverted",
        "Your mask is True for the later tokens, and False for the token itself and those before "
        "it. That is the wrong way round, because True means that the query may attend to the "
        "key. Row 0 should be True only in column 0.",
        Edit("causal_mask", "tril()", "triu(1)"),
    ),
    Mistake(
        "batch-for-length",
        "Your causal mask has a row for each text in the batch, but it needs one for each token. "
        "`x` has shape (B, T, D), so `len(x)` is B. Check which size you read from it.",
        Edit(MHA, "causal_mask(x.shape[1])", "causal_mask(len(x))"),
    ),
    Mistake(
        "mask-discarded",
        "No mask has any effect on your attention, so each token can see the tokens after it. "
        "Check that you make a causal mask for the T of this input, and that it reaches the scores "
        "before the softmax. `attention` hides nothing unless it is given a mask.",
        Edit(MHA, ATTEND, "attention(q, k, v)"),
    ),
    Mistake(
        "mask-transposed",
        "Your mask keeps the wrong triangle, so each token sees the tokens after it, and not "
        "those before it. Each row is a query, and each column is a key. Row 0 is the first "
        "token, which may see only itself.",
        Edit("causal_mask", "tril()", "triu()"),
    ),
    Mistake(
        "mask-diagonal",
        "Your mask leaves out the diagonal, so a token cannot attend to itself, and the first "
        "token has nothing to attend to at all. A token may see itself as well as the tokens "
        "before it. Check where the edge of your triangle lies.",
        Edit("causal_mask", "tril()", "tril(-1)"),
    ),
    Mistake(
        "mask-diagonal",
        "Your mask lets each token see the token just after it, which is the very one that it has "
        "to predict. The Trues should end at the diagonal. Check where the edge of your triangle "
        "lies.",
        Edit("causal_mask", "tril()", "tril(1)"),
    ),
    Mistake(
        "values-not-averaged",
        "Your attention weights mix the keys, and not the values. The keys only decide where a "
        "query looks. Check that the tensor which the weights multiply comes from the layer "
        "`value`.",
        Edit(MHA, ") @ v", ") @ k"),
    ),
    Mistake(
        "values-not-averaged",
        "You mix the values by the columns of the attention weights, as if the weights were "
        "transposed. That lets later tokens reach earlier ones. Each query's weights are one row, "
        "so this product needs no transpose.",
        Edit(MHA, ") @ v", ").mT @ v"),
    ),
    KEY_VALUE_SWAPPED.made_by(Edit(MHA, ATTEND, "attention(q, v, k, mask)", ") @ v", ") @ k")),
    Mistake(
        "split-without-transpose",
        "The numbers of your heads are in the wrong places, so a head's row can hold features of "
        "another token. That is what reshaping straight to (B, H, T, D/H) does, since `reshape` "
        "never changes the order of the numbers. Use it only to cut the features into heads, and "
        "reorder the dimensions with `transpose`.",
        Edit("split_heads", SPLIT, "x.reshape(batch, n_heads, length, d_head)"),
    ),
    Mistake(
        "split-axes-order",
        "You cut the features into heads, but the dimensions do not end up in the order (B, H, T, "
        "D/H). Attention works on the last two, so those must be the tokens and one head's "
        "features. Print the shape after each step, and check which two dimensions you swap.",
        Edit("split_heads", ".transpose(1, 2)", ""),
        Edit("split_heads", "transpose(1, 2)", "transpose(2, 3)"),
        Edit("split_heads", "transpose(1, 2)", "permute(2, 0, 1, 3)"),
        Edit("split_heads", "transpose(1, 2)", "permute(0, 3, 1, 2)"),
    ),
    Mistake(
        "split-axes-order",
        "Your attention runs across the heads of one token, and not across the tokens. Attention "
        "works on the last two dimensions, so the queries, keys and values must have shape (B, H, "
        "T, D/H). Yours have the heads and the tokens the other way round.",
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
        "You deal the features out to the heads in turn, so that with two heads, head 0 gets the "
        "features 0, 2, 4 and so on. Each head should get D/H consecutive features. When you cut "
        "the features into two dimensions, check which of the two sizes comes first.",
        Edit("split_heads", SPLIT, "x.reshape(batch, length, d_head, n_heads).permute(0, 3, 1, 2)"),
    ),
    Mistake(
        "heads-interleaved",
        "Your merged vector takes one feature from each head in turn. It should hold all of head "
        "0's features, then all of head 1's, and so on. Check the order of the last two "
        "dimensions just before you join them.",
        Edit("merge_heads", "transpose(1, 2)", "permute(0, 2, 3, 1)"),
    ),
    Mistake(
        "merge-without-transpose",
        "After your merge, a token's row holds numbers from other tokens. That is what reshaping "
        "straight from (B, H, T, D/H) to (B, T, D) does, since `reshape` never changes the order "
        "of the numbers. Each token's heads must be brought next to each other first.",
        Edit("merge_heads", "x.transpose(1, 2)", "x"),
    ),
    Mistake(
        "merge-without-transpose",
        "Your dimensions are in the wrong order when you join the heads, so the numbers end up in "
        "the wrong places. Just before they are joined, the shape should be (B, T, H, D/H). Print "
        "yours at that point.",
        Edit("merge_heads", "transpose(1, 2)", "transpose(2, 3)"),
        Edit("merge_heads", "transpose(1, 2)", "transpose(0, 1)"),
    ),
    Mistake(
        "heads-not-joined",
        "In your result, the heads are still a dimension of their own. The dimensions H and D/H "
        "have to be joined into one of size D.",
        Edit("merge_heads", ".reshape(batch, length, n_heads * d_head)", ""),
    ),
    Mistake(
        "heads-not-joined",
        "You add up or average the heads, which leaves each token with only D/H features. Merging "
        "keeps every number: it lays a token's heads end to end, as one vector of D features.",
        Edit("merge_heads", ".reshape(batch, length, n_heads * d_head)", ".mean(2)"),
        Edit("merge_heads", ".reshape(batch, length, n_heads * d_head)", ".sum(2)"),
    ),
    Mistake(
        "heads-not-joined",
        "You join the heads along the dimension of the tokens, so your result has H × T rows for "
        "each text. They should be joined along the features, which are the last dimension. If "
        "you use `cat`, check its `dim`. `hstack` joins a batch along dimension 1.",
        Edit(
            "merge_heads",
            "x.transpose(1, 2).reshape(batch, length, n_heads * d_head)",
            "x.flatten(1, 2)",
        ),
    ),
    Mistake(
        "heads-not-split",
        "Your attention acts as one single head over all D features, so each token has only one "
        "set of attention weights. Split the queries, keys and values into `n_heads` heads before "
        "the attention, so that each head has its own softmax.",
        Edit(MHA, "(x), self.n_heads)", "(x), 1)"),
    ),
    Mistake(
        "dropout-in-eval",
        "Your dropout stays on in evaluation mode, where it should do nothing. `eval()` reaches "
        "only an `nn.Dropout` that was made in `__init__` and stored on `self`. The function "
        "`F.dropout` stays on unless its argument `training` tells it the mode.",
        Edit(MHA, DROP, "nn.functional.dropout(weights, self.dropout.p)"),
    ),
    Mistake(
        "dropout-missing",
        "In training mode, dropout has no effect on your result. It should act on the attention "
        "weights, with the probability `dropout`, before they multiply the values. The output "
        "that `attention` returns was mixed with no dropout, so you have to mix the values "
        "yourself.",
        Edit(MHA, DROP, "weights"),
    ),
    Mistake(
        "dropout-misplaced",
        "You apply dropout after the values have been mixed. In this layer it belongs on the "
        "attention weights, before they multiply the values, so that now and then a token loses "
        "sight of another.",
        Edit(MHA, f"{DROP} @ v", "self.dropout(weights @ v)"),
        Edit(
            MHA,
            DROP,
            "weights",
            "self.out(merge_heads(heads))",
            "self.dropout(self.out(merge_heads(heads)))",
        ),
    ),
    Mistake(
        "dropout-misplaced",
        "You apply dropout to the values. In this layer it belongs on the attention weights, so "
        "that now and then a token loses sight of another.",
        Edit(MHA, f"{DROP} @ v", "weights @ self.dropout(v)"),
    ),
    Mistake(
        "dropout-misplaced",
        "You apply dropout to the attention weights, and then again to the layer's output. This "
        "layer has only the first of those. The second belongs to the block, which you write in "
        "chapter 07.",
        Edit(MHA, "self.out(merge_heads(heads))", "self.dropout(self.out(merge_heads(heads)))"),
    ),
    Mistake(
        "dropout-misplaced",
        "You apply dropout to the scores, before the softmax. A score of 0 still gets weight, so "
        "that hides no key. Dropout belongs on the attention weights, after the softmax.",
        Edit(
            MHA,
            DROP,
            "self.dropout(q @ k.mT / q.shape[-1] ** 0.5).masked_fill(~mask, -1e9).softmax(-1)",
        ),
    ),
    Mistake(
        "extra-shortcut",
        "You add the input `x` to the layer's output. That residual connection belongs to the "
        "block, which you write in chapter 07. This layer returns only what `out` gives.",
        Edit("MultiHeadAttention", "return self.out", "return x + self.out"),
    ),
    Mistake(
        "head-takes-weight-rows",
        "You give each head a group of the rows of `weight`, but a linear layer's weight has a "
        "row for each output. A head supplies some of the layer's inputs. Remember that the layer "
        "multiplies by the transpose of its weight.",
        Edit("per_head_updates", "weight.T.", "weight."),
    ),
    Mistake(
        "weight-poured",
        "Your matrix for each head holds the wrong numbers of `weight`. If you use `reshape`, it "
        "never changes the order of the numbers, so it cannot turn columns into rows. Use it only "
        "to cut the dimension of the inputs into heads, and move dimensions with a transpose.",
        Edit("per_head_updates", MATRICES, "weight.reshape(n_heads, -1, d_head).mT"),
    ),
    Mistake(
        "head-meets-wrong-inputs",
        "Some of your heads are multiplied by the weights that belong to another head's features. "
        "After merging, head 0 fills the first D/H inputs of the layer, head 1 fills the next "
        "D/H, and so on. Check which part of `weight` each head meets.",
        Edit("per_head_updates", MATRICES, "weight.T.reshape(d_head, n_heads, -1).transpose(0, 1)"),
        Edit("per_head_updates", MATRICES, "weight.T[:d_head]"),
    ),
    Mistake(
        "head-updates-summed",
        "You return the sum of all the heads' updates, which has shape (B, T, D). The docstring "
        "asks for each head's update separately, in shape (B, H, T, D).",
        Edit("per_head_updates", "heads @ matrices", "(heads @ matrices).sum(1)"),
    ),
]

MEANINGS = [
    Meaning(
        r"tensor [ab] \(1024\)",
        "table-not-cut",
        "A tensor with a dimension of 1,024 meets one of another size. If you keep a mask or a "
        "table for the longest possible text, use only the part of it that fits the T tokens of "
        "this input.",
        on_large_case=False,
    ),
    Meaning(
        r"tensor [ab] \(1024\)",
        "mask-too-short",
        "This input has 1,024 tokens, which the docstring allows, and it meets a tensor of "
        "another size. If you keep a mask or a table of a fixed size, it has to be large enough "
        "for that, or be made for the T of each input.",
        on_large_case=True,
    ),
]

MAKING_A_TRIANGLE = "Making a triangle"
RESHAPING = "Reshaping"
MERGING = "Putting the heads back together"
MASK_BY_HAND = "The causal mask, by hand"
DROPOUT = "Dropout"

PASSAGES: dict[str, str] = {
    "causal_mask": MAKING_A_TRIANGLE,
    "split_heads": RESHAPING,
    "merge_heads": MERGING,
    "MultiHeadAttention": "The whole layer",
    "per_head_updates": "Mixing the heads: the output projection",
    "mask-transposed": MAKING_A_TRIANGLE,
    "mask-diagonal": MAKING_A_TRIANGLE,
    "split-without-transpose": RESHAPING,
    "split-axes-order": RESHAPING,
    "merge-without-transpose": MERGING,
    "heads-not-joined": MERGING,
    "view-after-transpose": MERGING,
    "mask-inverted": MASK_BY_HAND,
    "mask-discarded": MASK_BY_HAND,
    "future-leak": MASK_BY_HAND,
    "heads-not-split": "Why one head is not enough",
    "dropout-in-eval": DROPOUT,
    "dropout-missing": DROPOUT,
    "dropout-misplaced": DROPOUT,
    "dropout-probability": DROPOUT,
    "random-result": DROPOUT,
}
