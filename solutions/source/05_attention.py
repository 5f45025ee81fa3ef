# %% [markdown]
r"""
# 05 · Attention

![The map of GPT-2, with attention marked](figures/map-05.png)

**Every layer so far has worked on one token at a time. How does the vector at " to" come to know about " visualization"?**

Attention is the only place in GPT-2 where tokens exchange information. We build it up from one token looking at three, and then take it apart in a lab. Allow about 75 minutes.

**You will learn** to turn scores into weights with a stable softmax, to compute attention with and without a mask, and to say what queries, keys and values each do.

**You need** chapter 00's dot products, chapter 02's variance, chapter 03's linear layers and chapter 04's residual stream, and to know that $e^{a+b} = e^a e^b$. The demonstrations use GPT-2.
"""

# %% setup=true
# Run this cell first, and again whenever you restart the kernel.
import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import gptviz as viz
from gptcheck import check, earlier_answers
from gptref import Inspector, encode_prompt, gpt2_tokenizer, load_gpt2, without

earlier_answers("05_attention")

# %% [markdown]
r"""
First we let each token attend only to itself.
"""

# %%
gpt2, tokenizer = load_gpt2(), gpt2_tokenizer()
prompt = "Data visualization empowers users to"
inspector = Inspector(gpt2)
alone = inspector.model(without("context"))
viz.compare_text(tokenizer, prompt, {"GPT-2": gpt2, "each token alone": alone})

# %% [markdown]
r"""
Seeing only the last token, the model gets stuck repeating it.

## A soft look-up

A Python dictionary matches a query against its keys, and returns the value of the one that fits. Attention does the same by degrees. Each token has three vectors:

- a **query**: what it is looking for;
- a **key**: what it can be found by;
- a **value**: what it hands over when it is found.

A query's dot product with each key gives a **score**. The scores become **weights**, which are positive and sum to 1. The output is the sum of the values, each multiplied by its weight: a weighted average. (These attention weights are computed afresh for each text. They are not the model's learned weights.)

![Queries and keys give scores, softmax turns the scores into weights, and the weights average the values](figures/attention.png)

## From scores to weights

**Softmax** makes every score positive by exponentiating it, and then divides by the total:

$$\text{softmax}(x)_i = \frac{e^{x_i}}{\sum_j e^{x_j}}$$

It is also how logits become probabilities. We try the formula as written, on three small scores and then on GPT-2's real logits.
"""


# %%
def naive_softmax(x):
    return x.exp() / x.exp().sum()


naive_softmax(torch.tensor([1.0, 2.0, 4.0]))

# %%
ids = encode_prompt(tokenizer, prompt)
logits = inspector.trace(ids).logits[0, -1]
print(f"The logits run from {logits.min():.0f} to {logits.max():.0f}.")
naive_softmax(logits)

# %% [markdown]
r"""
A 32-bit float cannot hold $e^{-136}$, so every term rounds to 0 and we divide 0 by 0. Scores above about 88 fail the other way, by overflowing.

The cure comes from one fact. Subtracting the same number $m$ from every score multiplies the top and the bottom by $e^{-m}$, and so changes nothing. Choose $m$ to be the largest score. The largest term is then $e^0 = 1$, so nothing overflows and the total is never 0. A softmax written that way is called **stable**.

### Exercise 1: `softmax` (2 points, 10 minutes)

It must work along any axis `dim`. `x.amax(dim=..., keepdim=True)` gives the largest values along an axis.
"""

# %% exercise="softmax" points=2
from gptref import softmax

# %% [markdown]
r"""
<details><summary>Hint: I get <code>nan</code> when rows differ in size</summary>

Each row needs its own maximum. Take it along `dim`, and not over the whole tensor.

</details>
<details><summary>Hint: it fails on a matrix, or when dim is 0</summary>

Both the maximum and the sum need `dim=dim` and `keepdim=True`.

</details>
"""

# %%
probs = softmax(logits)
print(f"They sum to {probs.sum():.3f}, and the largest is {probs.max():.3f}.")

# %% [markdown]
r"""
That is the 16% that chapter 00 showed for ` visualize`.

## One query

Here is our small example: three tokens, "the", "cat" and "sat". Queries and keys have $d_k = 2$ features, and values have $d_v = 4$. We work out what "the" reads.
"""

# %%
q = torch.tensor([[1.0, 0.0], [0.0, 2.0], [-1.0, 0.5]])
k = torch.tensor([[2.0, 0.0], [0.0, 1.0], [-1.0, 0.5]])
v = torch.tensor([[1.0, 0.0, 2.0, 0.0], [0.0, 3.0, 1.0, 0.0], [2.0, 0.0, 0.0, 6.0]])
by_hand = torch.tensor([2.0, 0.0, -1.0]) / math.sqrt(2)  # q[0] with each key, scaled.
w = naive_softmax(by_hand)
print("weights:", w)
print("output: ", w[0] * v[0] + w[1] * v[1] + w[2] * v[2])

# %% [markdown]
r"""
The query (1, 0) matches the first key best, so the output is mostly the first value, with a little of the others. We divided the scores by $\sqrt{d_k}$, for a reason that comes shortly.

### Exercise 2: attention in three steps (7 points, 25 minutes)

**Step a.** Do the same for any one query and any number of keys. A loop is fine. `a @ b` is the dot product of two vectors, and `torch.stack` joins a list of tensors into one.
"""

# %% exercise="attend_one" points=2
from gptref import attend_one

# %% [markdown]
r"""
<details><summary>Hint: where do I start?</summary>

There are three stages: a score for each key, your `softmax` over the scores, and the sum of weight times value. $d_k$ is the length of the query.

</details>
<details><summary>Hint: the values are right, but the gradient is cut</summary>

`torch.tensor(list_of_scores)` copies the numbers and forgets where they came from. `torch.stack` keeps the record.

</details>
"""

# %% [markdown]
r"""
**Step b.** Now score every query against every key at once. You wrote the hard part in chapter 00, as `pairwise_dots`. The number of queries, Tq, may differ from the number of keys, Tk.
"""

# %% exercise="attention_scores" points=2
from gptref import attention_scores

# %% [markdown]
r"""
<details><summary>Hint: where do I start?</summary>

Each score is a query's dot product with a key, scaled as in step a. In the docstring's shapes, which axis has size $d_k$, however many axes there are?

</details>
<details><summary>Hint: what do I divide by?</summary>

`math.sqrt` of the size of the last axis of `q`.

</details>
"""

# %% [markdown]
r"""
**Step c.** Put it together. With a row for each token, the whole of attention is one line of mathematics:

$$\text{attention}(Q, K, V) = \text{softmax}\!\left(\frac{Q K^\top}{\sqrt{d_k}}\right) V$$

Your function also takes an optional **mask**, which says which keys each query may use; chapter 06 will need it. To forbid a key, set its score to minus infinity before the softmax, since $e^{-\infty} = 0$. `scores.masked_fill(where, -math.inf)` returns a copy that is filled wherever `where` is True, and `~` flips a boolean tensor.
"""

# %% exercise="attention" points=3
from gptref import attention

# %% [markdown]
r"""
<details><summary>Hint: along which axis does softmax go?</summary>

Each query's weights must sum to 1 over the keys, and the keys are the last axis of the scores.

</details>
<details><summary>Hint: it fails only with a mask</summary>

True means "may attend", so fill where the mask is False. Keep what `masked_fill` returns, and test for a mask with `is not None`.

</details>
<details><summary>Hint: how do I average the values?</summary>

(..., Tq, Tk) @ (..., Tk, dv) does every weighted sum at once.

</details>
"""

# %% [markdown]
r"""
## Test the myth: "q·k has variance √dk"

This is often given as the reason for the square root. We can measure it, on random vectors whose features have variance 1.
"""

# %%
for dk in (4, 16, 64, 256):
    dots = (torch.randn(20_000, dk) * torch.randn(20_000, dk)).sum(dim=-1)
    print(f"dk = {dk:3}: variance {dots.var():5.1f}, standard deviation {dots.std():4.1f}")

# %% [markdown]
r"""
The variance is $d_k$, because the dot product adds up $d_k$ independent terms. It is the *standard deviation* that is $\sqrt{d_k}$, and dividing by it gives scores a spread of 1 at any width. Here is why that matters at GPT-2's $d_k$ of 64, with ten keys for each query.
"""

# %%
scaled = attention_scores(torch.randn(2000, 64), torch.randn(10, 64))
top_weights = {
    "divided by √dk": softmax(scaled).amax(dim=-1),
    "not divided": softmax(scaled * 8).amax(dim=-1),
}
viz.histograms(top_weights, x="a query's largest weight")

# %% [markdown]
r"""
Without the division, a typical query puts nearly all its weight on one key, chosen by chance before any training. Once one weight is near 1, a small change of score hardly moves any weight. So the gradient vanishes, and the choice is hard to unlearn.

## The QKV experiment

The best way to learn what Q, K and V each do is to spoil them. We do it in four short rounds. The lab runs your `attention` on our small example. Choose a change from its list, and the result appears under the normal case. You can edit any number in it, too.

### Round 1: the queries

**Predict** the weights for **Q = 0**, and then for **Q times 20**. In each case, what does a token read?
"""

# %%
viz.qkv_lab(attention, attention_scores, q, k, v, round=1)

# %% [markdown]
r"""
<details><summary>Check your prediction</summary>

With Q = 0 every score is 0, so no key stands out. Each weight is 1/3, and every token reads the plain mean of the values. **K = 0** and **all keys equal** do the same, since they too make a row's scores equal.

With Q times 20 the gaps between scores are 20 times as wide. Nearly all the weight goes to the best key, and the average becomes a dictionary's look-up of one value.

</details>

### Round 2: the values

**Predict** whether the weights change, and what the output is, for **V = 0** and for **all values equal**.
"""

# %%
viz.qkv_lab(attention, attention_scores, q, k, v, round=2)

# %% [markdown]
r"""
<details><summary>Check your prediction</summary>

The weights never change, since V has no part in them. With V = 0 the output is 0. With all values equal the output is that value, for any average of one vector is that vector.

Try **V = identity** too, which has 1 on the diagonal and 0 elsewhere. The output is then the weights themselves.

</details>

### Round 3: queries against keys

A table is **symmetric** if it equals its transpose: row i, column j holds the same as row j, column i.

**Predict:** with **Q = K**, are the scores symmetric? Are the weights? With **Q and K swapped**, are the scores the transpose of the normal ones? Are the weights?
"""

# %%
viz.qkv_lab(attention, attention_scores, q, k, v, round=3)

# %% [markdown]
r"""
<details><summary>Check your prediction</summary>

With Q = K the scores are symmetric, because a dot product is the same either way round. The weights are not: softmax divides each row by its own total, and the totals differ.

With Q and K swapped the scores are transposed, for the same reason. The weights are not. Softmax still runs along the rows, so it now compares scores that used to share a column.

</details>

### Round 4: changes that may not matter

**Predict** which of these change the output: **one vector added to every key**, **keys and values reordered together**, and **only the keys reordered**.
"""

# %%
viz.qkv_lab(attention, attention_scores, q, k, v, round=4)

# %% [markdown]
r"""
<details><summary>Check your prediction</summary>

Only the last. A vector added to every key adds one number to a whole row of scores, and softmax ignores that, as it ignored subtracting the maximum. Reordering keys and values together only reorders the terms of a sum. Reordering the keys alone sends each weight to another token's value.

</details>

To sum up: Q and K decide *where* a token looks, and V decides *what* it gets. Only the differences within a row of scores count. And a key is tied to its value only by sharing a row with it.

## Where queries, keys and values come from

In **self-attention**, all three are made from the same token vectors, by three learned linear layers. One such set of three is a **head**, and its width $d_k$ is `d_head` in code. (It is unrelated to the head at the end of the map.)

### Exercise 3: `SelfAttention` (3 points, 10 minutes)

`nn.Linear(..., bias=False)` makes a layer without a bias.
"""

# %% exercise="SelfAttention" points=3
from gptref import SelfAttention

# %% [markdown]
r"""
<details><summary>Hint: where do I start?</summary>

`__init__` makes the three layers. In `forward`, all three read the same `x`, and you have a function for the rest.

</details>
<details><summary>Hint: the check says that I return a tuple</summary>

Your `attention` returns the output and the weights. Unpack the pair, and return the first.

</details>
"""

# %% [markdown]
r"""
In the lab, reordering keys and values together changed no output. That has a consequence. **Predict** what happens to the outputs if we shuffle the tokens.
"""

# %%
head = SelfAttention(5, 2)
tokens = 3 * torch.randn(1, 3, 5)
order = [2, 0, 1]
print("in order:", head(tokens).detach(), sep="\n")
print("shuffled:", head(tokens[:, order]).detach(), sep="\n")

# %% [markdown]
r"""
<details><summary>Check your prediction</summary>

The same three rows come out, shuffled in the same way.

</details>

Without a mask, attention is blind to order: each token gets the same output wherever it and the others stand. A mask changes that. Here each token may see only itself and the tokens before it, as in GPT-2.
"""

# %%
no_later = torch.tensor([[True, False, False], [True, True, False], [True, True, True]])
for name, x in [("in order:", tokens), ("shuffled:", tokens[:, order])]:
    output, _ = attention(head.query(x), head.key(x), head.value(x), no_later)
    print(name, output.detach(), sep="\n")

# %% [markdown]
r"""
These are no longer the same three rows, because a token's place now decides which tokens it sees. But within one head, what it does see is still an unordered set. The position vectors of chapter 01 are what let a query ask for "the token just before me".

### Written question (2 points, 5 minutes)

To save parameters, someone proposes one linear layer for both queries and keys, so that Q = K. What would that force on the scores? Give an example, from language, of a relation between two tokens that it would make hard to express.
"""

# %% [markdown] written="shared_projection" points=2
r"""
The scores would be symmetric: token i would score token j exactly as j scores i. Each token would also tend to score itself highly, since a vector lines up with itself. Many relations run one way only. A pronoun such as "it" needs to find its noun, but the noun has no matching need to find "it". Separate layers let what a token seeks differ from what it offers.

**Rubric.** 1 point: the scores become symmetric (the weights need not), or tokens favour themselves. 1 point: a one-way relation, such as pronoun to noun, or token to previous token.
"""

# %% [markdown]
r"""
## Your attention inside GPT-2

Here are the weights that your function computes from the real queries and keys of one head, in block 4. The mask lets each token see only itself and the tokens before it.
"""

# %%
steps = inspector.trace(ids).blocks[4]
backwards = torch.tensor([[key <= query for key in range(6)] for query in range(6)])
_, weights = attention(steps["q"][0, 11], steps["k"][0, 11], steps["v"][0, 11], backwards)
labels = viz.token_labels(tokenizer, ids[0])
viz.matrix("Block 4, head 11: a row for each query, a column for each key", weights, labels, labels)

# %% [markdown]
r"""
Each token after the first puts almost all its weight on the one just before it. This head has learned to fetch the previous token, which lets `powers` find out that it follows ` em`. GPT-2 has 144 heads, and now we run them all on your code.
"""

# %%
mine = viz.gpt2_with(gpt2, softmax=softmax, attention_scores=attention_scores, attention=attention)
viz.compare_text(tokenizer, prompt, {"GPT-2": gpt2, "with your attention": mine})

# %% [markdown]
r"""
That is how ` to` can learn about ` visualization`. Wherever a head's query for it matches that token's key, that token's value flows into its residual stream.
"""

# %% [markdown] quiz=true
r"""
? There are 3 queries and 7 keys, with 4 features each. The values have 5 features. What is the shape of attention's output?
+ (3, 5)
  There is a row for each query, and each row is an average of values.
- (7, 5)
  The 7 values are averaged away. Each query gets one result.
- (3, 7)
  That is the shape of the scores and of the weights.
- (3, 4)
  The features of the queries and keys are summed away in the dot products.

? One query's scores are (1, 2, 3). Which scores give the same weights?
+ (11, 12, 13)
  Softmax sees only the differences between scores, and these are the same.
- (10, 20, 30)
  The ratios are the same, but the gaps are ten times as wide, so the last key takes nearly everything.
- (-1, 0, 3)
  The order and the largest score are the same, but the gaps are not.

? In one feature, the three values hold 2, 5 and 8. What can attention's output hold in that feature?
+ Only a number from 2 to 8
  The weights are not negative and sum to 1, so the output is an average of the values.
- Any number from 0 to 15
  That would take weights chosen separately between 0 and 1. Softmax makes them sum to 1.
- Only 2, 5 or 8
  That is a dictionary's look-up. Attention blends the values.
- Any number, if the scores are large
  Large scores only push the weights towards 0 and 1.
"""

# %% [markdown]
r"""
### Challenge: `distance_qk` (optional, 25 minutes)

A dot product favours long keys. For the query (1, 0), the key (9, 9) beats the key (1, 0) itself. Suppose that you want each point $a_i$ to attend to the *nearest* points $b_j$, with the weights

$$w_{ij} = \text{softmax over } j \text{ of } -\lVert a_i - b_j \rVert^2$$

where $\lVert a_i - b_j \rVert^2$ is the sum of the squared differences. Your `attention` can do that unchanged, if you give it the right queries and keys. Design them, with just one feature more than the points have. `torch.cat([left, right], dim=-1)` joins two tensors side by side.
"""

# %% challenge="distance_qk"
from gptref.challenges.ch05 import distance_qk

# %% [markdown]
r"""
<details><summary>Hint: a distance is not a dot product</summary>

Multiply out the square, which gives three terms. One is a dot product already. Another is the same all along a row of scores: what did round 4 show about that?

</details>
<details><summary>Hint: one term depends on the key alone</summary>

Put that term in the key's extra feature, and a 1 in the query's, so that the dot product picks it up. Then remember that `attention` divides by $\sqrt{d_k}$, and that $d_k$ counts the extra feature.

</details>
"""

# %% [markdown]
r"""
## Recap

- Attention scores queries against keys, turns the scores into weights with softmax, and averages the values.
- A stable softmax subtracts the largest score. Dividing by $\sqrt{d_k}$ keeps the weights soft.
- A mask sets scores to minus infinity before the softmax. Without one, attention knows nothing of order.

**To read:** scaled dot-product attention, in Vaswani and others, [Attention Is All You Need](https://arxiv.org/abs/1706.03762) (2017).
"""
