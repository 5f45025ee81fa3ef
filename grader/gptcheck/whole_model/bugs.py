"""The bugs that can be hidden in the whole model.

Each is a mistake that people make, and raises no error. None gives NaN or cuts a whole part out of
the model, since that would hide the symptoms of the others.
"""

from gptcheck.whole_model.parts import HiddenBug

DROPOUT_STAYS_ON = (
    "`F.dropout` is a plain function, so it does not know the module's mode unless it is told. "
    "This call does not tell it, so it drops numbers at random in evaluation mode too. Compare it "
    "with the model's other calls of `F.dropout`."
)

BUGS = [
    # Embeddings.
    HiddenBug(
        "InputEmbedding",
        "positions-from-one",
        "arange(length,",
        "arange(1, length + 1,",
        explanation="The positions are counted from 1, so every token gets the position embedding "
        "that was learned for the token after it. Which row of the table belongs to the first "
        "token?",
    ),
    HiddenBug(
        "InputEmbedding",
        "embeddings-not-added",
        "x + self.position",
        "x * self.position",
        explanation="The token embedding is multiplied by the position embedding. GPT-2's weights "
        "were trained with the two combined in another way. Look at how chapter 01 combines them.",
    ),
    HiddenBug(
        "InputEmbedding",
        "positions-wrong-rows",
        "self.position(positions)",
        "self.token(positions)",
        explanation="The positions are looked up in the table of token embeddings, as if they "
        "were token ids. So the position embeddings that GPT-2 learned are never used.",
    ),
    HiddenBug(
        "InputEmbedding",
        "positions-missing",
        "        length = ids.shape[1]\n"
        "        positions = torch.arange(length, device=ids.device)\n",
        "",
        "x = self.token(ids)\n        return x + self.position(positions)",
        "return self.token(ids)",
        explanation="Only the token embeddings are returned, and `self.position` is never used. "
        "So a token gets the same vector wherever it stands in the text.",
    ),
    # Layer norm.
    HiddenBug(
        "row_variances",
        "variance-n-minus-1",
        "((x - mean) ** 2).mean(dim=-1, keepdim=True)",
        "x.var(dim=-1, keepdim=True)",
        explanation="Unless it is told otherwise, `var` divides by D - 1. Layer norm's variance "
        "divides by D, so this one is a little too large. `help(torch.var)` lists the arguments "
        "of `var`.",
    ),
    HiddenBug(
        "row_means",
        "wrong-axis",
        "x.mean(dim=-1,",
        "x.mean(dim=1,",
        explanation="The mean is taken over dimension 1, which runs over the tokens of a text. "
        "That mixes the tokens, even later ones into earlier ones. Layer norm works on each "
        "token's vector by itself. Which dimension of (B, T, D) runs along that vector?",
    ),
    HiddenBug(
        "row_means",
        "whole-tensor-statistic",
        "x.mean(dim=-1, keepdim=True)",
        "x.mean()",
        explanation="With no arguments, `mean` gives one number for the whole tensor, so every "
        "token of every text in the batch affects all the others. Each token's vector needs a "
        "mean of its own.",
    ),
    HiddenBug(
        "layer_norm",
        "eps-outside-root",
        "torch.sqrt(variance + self.eps)",
        "(torch.sqrt(variance) + self.eps)",
        explanation="`eps` is added to the standard deviation, after the square root has been "
        "taken. GPT-2 adds it to the variance. The difference is small, and shows most when the "
        "variance is tiny.",
    ),
    HiddenBug(
        "layer_norm",
        "root-missing",
        "torch.sqrt(variance + self.eps)",
        "(variance + self.eps)",
        explanation="The deviations are divided by the variance, so the result does not have a "
        "standard deviation of 1. How do you get a standard deviation from a variance?",
    ),
    HiddenBug(
        "layer_norm",
        "mean-not-subtracted",
        "(x - mean) / torch",
        "x / torch",
        explanation="The mean is used for the variance, but the vector that is divided still has "
        "its mean in it. A normalised vector must have a mean of 0.",
    ),
    HiddenBug(
        "layer_norm",
        "shift-unused",
        " * self.scale + self.shift",
        " * self.scale",
        explanation="`self.shift` is made in `__init__`, but `forward` never uses it. So the "
        "shift that GPT-2 learned has no effect.",
    ),
    HiddenBug(
        "layer_norm",
        "shift-before-scale",
        "normalised * self.scale + self.shift",
        "(normalised + self.shift) * self.scale",
        explanation="The shift is added first, so it gets multiplied by the scale too. A new "
        "layer norm hides this, because its scale is 1 and its shift is 0, but GPT-2's trained "
        "ones do not. In which order does chapter 02 apply the two?",
    ),
    # GELU and the feed-forward layer.
    HiddenBug(
        "gelu",
        "gelu-cubic-constant",
        "0.044715",
        "0.44715",
        explanation="The constant in front of the cube is not GPT-2's, so the curve bends too "
        "sharply. Compare it, digit by digit, with the formula in chapter 03.",
    ),
    HiddenBug(
        "gelu",
        "gelu-cubic-term",
        "x**3",
        "x * 3",
        explanation="In Python, `x * 3` is three times x, and GELU's formula has a power of x "
        "there. Compare the line with the formula in chapter 03.",
    ),
    HiddenBug(
        "gelu",
        "gelu-root-constant",
        "math.sqrt(2 / math.pi)",
        "math.sqrt(2) / math.pi",
        explanation="The square root covers only the 2, so the factor is about 0.45 where GPT-2's "
        "is about 0.80. Compare the line with the formula in chapter 03.",
    ),
    HiddenBug(
        "gelu",
        "gelu-wrong-squash",
        "torch.tanh",
        "torch.sigmoid",
        explanation="`sigmoid` runs from 0 to 1, so the bracket that holds it never comes near 0, "
        "and large negative numbers get through. GELU must send those close to 0. Which function "
        "does the formula in chapter 03 use?",
    ),
    HiddenBug(
        "FeedForward",
        "activation-missing",
        "gelu(self.expand(x))",
        "self.expand(x)",
        explanation="The feed-forward layer never calls its activation function. Two linear "
        "layers with nothing between them amount to a single linear layer.",
    ),
    HiddenBug(
        "FeedForward",
        "activation-misplaced",
        "gelu(self.expand(x))",
        "self.expand(gelu(x))",
        explanation="GELU is applied to the input, before either linear layer. So nothing stands "
        "between the two linear layers, and they amount to a single one. Which numbers should "
        "GELU act on?",
    ),
    HiddenBug(
        "FeedForward",
        "extra-shortcut",
        "return self.project",
        "return x + self.project",
        explanation="The feed-forward layer adds its own input to its result. It should return "
        "only an update, because the shortcut around it is the block's job.",
    ),
    # Attention and its heads.
    HiddenBug(
        "attention_scores",
        "scale-missing",
        " / math.sqrt(q.shape[-1])",
        "",
        explanation="The scores are plain dot products, which are never scaled down. They are too "
        "large, so softmax gives nearly all the weight to one token. What does chapter 05 divide "
        "them by?",
    ),
    HiddenBug(
        "attention_scores",
        "scale-without-root",
        "math.sqrt(q.shape[-1])",
        "q.shape[-1]",
        explanation="The scores are divided by the number of features in a head. That makes them "
        "too small, so the weights are spread too evenly. What does chapter 05 divide them by?",
    ),
    HiddenBug(
        "attention_scores",
        "scale-wrong-size",
        "math.sqrt(q.shape[-1])",
        "math.sqrt(length)",
        explanation="The scores are scaled by the number of tokens, so they change whenever the "
        "text grows. The scaling is there because a dot product grows with the number of features "
        "in each vector. Which dimension of `q` holds those?",
    ),
    HiddenBug(
        "attention_scores",
        "query-key-swapped",
        "q @ k.transpose",
        "k @ q.transpose",
        explanation="The table of scores has a row for each key and a column for each query. The "
        "mask and the softmax expect a row for each query. The table is square, so no error shows "
        "this.",
    ),
    HiddenBug(
        "attention",
        "softmax-wrong-axis",
        "scores, dim=-1",
        "scores, dim=-2",
        explanation="Softmax runs down each column, over the queries. It is the weights of one "
        "query, over all its keys, that must sum to 1. Which dimension runs over the keys?",
    ),
    HiddenBug(
        "attention",
        "mask-discarded",
        "scores = scores.masked_fill",
        "scores.masked_fill",
        explanation="`masked_fill` returns a new tensor, and leaves `scores` as it was. That new "
        "tensor is thrown away, so nothing is masked, and every token can see the later ones.",
    ),
    HiddenBug(
        "attention",
        "mask-near-zero",
        "-math.inf",
        "-1e-9",
        explanation="`-1e-9` is a tiny number, very close to 0. Softmax gives a score of 0 an "
        "ordinary weight, so every token can still see the later ones. Which score gets a weight "
        "of exactly 0?",
    ),
    HiddenBug(
        "causal_mask",
        "mask-transposed",
        ".tril()",
        ".triu()",
        explanation="`triu` keeps the upper triangle, so each token sees itself and the tokens "
        "after it, and none before it. Print the mask for 3 tokens. Row i should be True for the "
        "tokens that token i may see.",
    ),
    HiddenBug(
        "causal_mask",
        "mask-diagonal",
        ".tril()",
        ".tril(1)",
        explanation="The argument of `tril` moves the edge of the triangle one step to the right, "
        "so each token can see the token after it. Print the mask for 3 tokens, and look at its "
        "first row.",
    ),
    HiddenBug(
        "split_heads",
        "split-without-transpose",
        "length, n_heads, d_head).transpose(1, 2)",
        "n_heads, length, d_head)",
        explanation="`reshape` keeps the numbers in their order, and only cuts them up "
        "differently. The shape comes out right, but a head gets pieces of the wrong tokens. Try "
        "`split_heads` on `torch.arange(8).reshape(1, 2, 4)` with 2 heads, and see where the "
        "first token's numbers go.",
    ),
    HiddenBug(
        "merge_heads",
        "merge-without-transpose",
        "x.transpose(1, 2).reshape",
        "x.reshape",
        explanation="`reshape` keeps the numbers in their order, and here they are ordered by "
        "head first. The shape comes out right, but a token's vector is filled with pieces of "
        "other tokens. `merge_heads` must undo every step of `split_heads`.",
    ),
    HiddenBug(
        "MultiHeadAttention",
        "values-not-averaged",
        "weights @ v",
        "weights @ k",
        explanation="The weights are used to average the keys, and the values are never used. A "
        "key only says how well a token matches a query. What does a token hand over when it is "
        "attended to?",
    ),
    HiddenBug(
        "MultiHeadAttention",
        "dropout-in-eval",
        "weights, self.p, self.training",
        "weights, self.p",
        explanation=DROPOUT_STAYS_ON,
    ),
    # The block.
    HiddenBug(
        "TransformerBlock",
        "norm-reused",
        "self.norm2(h)",
        "self.norm1(h)",
        explanation="Both sublayers use `norm1`, and `norm2` is never used. Each norm has learned "
        "a scale and a shift of its own, so one cannot stand in for the other.",
    ),
    HiddenBug(
        "TransformerBlock",
        "branches-in-parallel",
        "self.norm2(h)",
        "self.norm2(x)",
        explanation="The feed-forward layer reads the block's original input, so it never sees "
        "what attention added. Which variable holds the residual stream at that point?",
    ),
    HiddenBug(
        "TransformerBlock",
        "shortcut-stale",
        "return h + ",
        "return x + ",
        explanation="The second update is added to the block's original input, so attention's "
        "update is lost from the residual stream. Which variable holds the stream at that point?",
    ),
    HiddenBug(
        "TransformerBlock",
        "shortcut-missing",
        "h = x + F",
        "h = F",
        explanation="Attention's update replaces the residual stream, so the block's input is "
        "lost. If both updates were zero, the input should come out untouched. Would it?",
    ),
    HiddenBug(
        "TransformerBlock",
        "shortcut-after-norm",
        "update = self.attention(self.norm1(x))",
        "x = self.norm1(x)\n        update = self.attention(x)",
        explanation="`x` is overwritten with its normalised form, so that is what the shortcut "
        "carries. Only attention should read the normalised vectors. The residual stream must "
        "pass by unchanged.",
    ),
    HiddenBug(
        "TransformerBlock",
        "norm-misplaced",
        "self.feed_forward(self.norm2(h))",
        "self.norm2(self.feed_forward(h))",
        explanation="The second norm is applied to the feed-forward layer's result, so that layer "
        "reads vectors that are not normalised. GPT-2 is pre-norm. Compare the two sublayers.",
    ),
    HiddenBug(
        "TransformerBlock",
        "dropout-in-eval",
        "return h + F.dropout(update, self.p, self.training)",
        "return h + F.dropout(update, self.p)",
        explanation=DROPOUT_STAYS_ON,
    ),
    # The GPT.
    HiddenBug(
        "GPT",
        "norm-missing",
        "        x = self.final_norm(x)\n",
        "",
        explanation="`self.final_norm` is made in `__init__`, but `forward` never calls it. The "
        "residual stream grows from block to block, so the LM head gets far larger numbers than "
        "it was trained on.",
    ),
    HiddenBug(
        "GPT",
        "final-norm-misplaced",
        "        x = self.final_norm(x)",
        "            x = self.final_norm(x)",
        explanation="The final norm is inside the loop, so it changes the residual stream after "
        "every block. How many times should it run? Look at the indentation.",
    ),
    HiddenBug(
        "GPT",
        "blocks-not-chained",
        "x = block(x)",
        "h = block(x)",
        "final_norm(x)",
        "final_norm(h)",
        explanation="Every block reads the embeddings, and only the last block's result is used. "
        "Each block should read what the block before it returned.",
    ),
    HiddenBug(
        "GPT",
        "extra-shortcut",
        "x = block(x)",
        "x = x + block(x)",
        explanation="A block's result already holds its input, because the shortcuts are inside "
        "the block. Adding the input again doubles the residual stream at every block.",
    ),
    HiddenBug(
        "GPT",
        "returns-probabilities",
        "return self.head(x)",
        "return torch.softmax(self.head(x), dim=-1)",
        explanation="The model returns probabilities, and it should return logits. The likeliest "
        "token is the same either way, but the loss applies softmax itself, so softmax is applied "
        "twice.",
    ),
    HiddenBug(
        "GPT",
        "dropout-in-eval",
        "self.config.dropout, self.training",
        "self.config.dropout",
        explanation=DROPOUT_STAYS_ON,
    ),
]
