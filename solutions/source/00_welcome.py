# %% [markdown]
r"""
# 00 · Welcome

![The map of GPT-2. The text The cat sat on the goes down through the embeddings, a block that comes 12 times, a layer norm and the LM head, and the next token, floor, comes out. A block holds two layer norms, attention and a feed-forward layer](figures/map-00.png)

**What does GPT-2 actually compute when it writes?**

GPT-2 is a **language model**: a program that reads the beginning of a text, and predicts what comes next. OpenAI published it in 2019. Today's **large language models**, or **LLMs**, such as those behind chat assistants, are far bigger, but most are built to nearly the same plan. GPT-2 is small enough to run on a laptop.

The map above shows the whole of it. None of its boxes needs to mean anything yet. You will write them one at a time, put each into the real model in place of the original, and see that the model still writes the same text. By chapter 09 every box is yours. The later chapters train your model, speed it up, look inside it, and teach it to follow instructions.

In this chapter you run the real model, and learn the basics of **PyTorch** ("torch" for short), the library that we build it with. Allow about 100 minutes, in two sittings.

**You will learn** what goes into GPT-2 and what comes out, how to compute with whole tables of numbers at once, and how to write a small part of a model as a PyTorch class.

**You need** Python, including classes, and school mathematics. You need no PyTorch, and we explain vectors and matrices from the start. The demonstrations download GPT-2 once.
"""

# %% [markdown] notebook_only=true
r"""
This page is a **notebook**: a column of **cells**, which hold either text or code. Click the code cell below and press **Shift+Enter**, which runs it and moves on. Work down the page in that way, one cell at a time. All the cells share one Python process, called the **kernel**, so a variable that one cell makes is there for the next.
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
from gptref import encode_prompt, gpt2_tokenizer, load_gpt2

earlier_answers("00_welcome")

# %% [markdown] notebook_only=true
r"""
You need not understand the first half of that cell. It checks that the course is installed, and on Google Colab it installs it.
"""

# %% [markdown]
r"""
Every chapter begins with a set-up like that one. From torch it takes `Tensor` and `nn`, which this chapter explains, and `F`, a collection of ready-made functions that later chapters use. It also imports the course's three packages. `gptviz`, which we call `viz`, draws pictures. `gptcheck` checks your answers. `gptref` loads the real GPT-2, and holds a correct answer to every exercise, which we call **the reference**. The last line, `earlier_answers`, loads the code that you wrote in earlier chapters, so that you can build on it. Here it has nothing to load.

## GPT-2 writes

Let us begin with the finished thing. The text that you give a model is called the **prompt**. Ours is "The cat sat on the", a sentence that we will follow through the next nine chapters.

`load_gpt2()` loads the model. The first time, it downloads 550 MB, and after that it needs no network. `gpt2_tokenizer()` loads the **tokenizer**, which turns text into numbers for the model, and back again. `viz.compare_text` lets one or more models continue a prompt, and shows what each wrote. It takes the models in a dictionary, each under a name, and `tokens=4` asks for four more tokens, which are roughly words. We need no `print`, because a cell of code shows the value of its last line by itself.
"""

# %% [markdown] notebook_only=true
r"""
The next cell's first line, `%%demo`, marks a **demonstration**: a cell that you run and read, and may edit, but that is never graded. If a demonstration needs something that you do not have yet, such as a download or a solved exercise, it says what it is waiting for. The exercises themselves never need a download.
"""

# %%
gpt2, tokenizer = load_gpt2(), gpt2_tokenizer()
sentence = "The cat sat on the"
viz.compare_text(tokenizer, sentence, {"GPT-2": gpt2}, tokens=4)

# %% [markdown]
r"""
GPT-2 continues with " floor, and the". How did it get there?

### From text to ids

A model can only do arithmetic, so the text must become numbers. The tokenizer cuts it into **tokens**, which are words, pieces of words, or punctuation. GPT-2 has a fixed list of 50,257 tokens, called its **vocabulary**. A token's place in that list is its **id**.
"""

# %%
viz.show_tokens(tokenizer, sentence, "Data visualization empowers users to")

# %% [markdown]
r"""
Our sentence is five tokens, with the ids 464, 3797, 3332, 319 and 262. The sign ␣ shows a space, which belongs to the token that follows it. In the second text, the rarer word "empowers" is not in the vocabulary, so it is cut in two.

### From ids to probabilities

GPT-2 does just one thing with those ids. It gives every token in the vocabulary a score for how well it would fit next. These 50,257 scores are called **logits**.

A logit means little by itself, and it does no harm that the ones below are all negative. All that counts is how much higher or lower it is than the others. So a last step, which chapter 05 explains, turns the logits into **probabilities**: shares of 100%, which say how likely each token is to come next. The higher a token's logit, the larger its share.

![The tokens of The cat sat on the become the ids 464, 3797, 3332, 319 and 262, which go into GPT-2. Out comes a logit for every token of the vocabulary. That of floor is the highest, -80.65, and becomes a probability of 7.6%. Then come bed with 6.5%, couch with 5.4%, ground with 5.2% and edge with 4.8%. Mat has 0.4%, and banana 0.004%](figures/welcome-next-token.png)

The favourite is " floor", but it gets only 7.6%, because a cat can sit on many things. Even " banana" gets a little.

**Predict:** after "Thank you very", will the probability be spread over many tokens as it is here, or piled on one?

The next cell makes a **widget**, a picture that has controls in the notebook. This one shows the likeliest next tokens after a prompt.
"""

# %% [markdown] notebook_only=true
r"""
Run the cell, type "Thank you very" into its box, with no space at the end, and press Enter. Then try some prompts of your own.
"""

# %%
viz.next_token_lab(gpt2, tokenizer, sentence)

# %% [markdown]
r"""
<details><summary>Check your prediction</summary>

It is piled on one: " much" gets 99%. So the probabilities tell you how sure the model is, as well as what it expects.

</details>

### From one token to a text

One run of the model predicts one token. To write more, we pick a token, add it to the end of the text, and run the model again. `viz.compare_text` always picks the likeliest token, and it went round this loop four times.

![Four rounds of writing. After The cat sat on the, the likeliest token is floor, at 8%. It is added to the text, and then the likeliest is a comma, at 26%. Then comes and, at 5%, and then the, at 13%](figures/welcome-loop.png)

A chat assistant writes its replies with the same loop, one token at a time.

### Where its knowledge comes from

Nobody wrote a rule that cats sit on floors. GPT-2 is a long calculation that uses 124 million stored numbers, called its **parameters** or **weights**. They began as random numbers. In **training**, the model was shown text from millions of web pages, and asked to predict each next token. After each attempt, the parameters were nudged so that the true next token became a little more likely. What you downloaded is the result.

GPT-2 comes in four sizes, with 124, 355, 774 and 1,558 million parameters. All four follow the same map. **We use the smallest**, and "GPT-2" in this course always means that one.

Now look back at the map, from the top.

| box | its job | chapter |
| --- | --- | --- |
| embeddings | replace each token's id with a list of 768 numbers | 01 |
| layer norm | keeps those numbers at a steady size | 02 |
| attention | lets each token collect information from earlier tokens | 05, 06 |
| feed-forward | works on each token's numbers separately | 03 |
| + | adds the result of attention or feed-forward to the numbers that the token already had | 04 |
| **block** | groups those steps; 12 blocks run one after another | 07 |
| **LM head** (language model head) | turns a token's 768 numbers into 50,257 logits | 08 |

Each such step is called a **layer**. Every layer does arithmetic on tables of numbers, so that is what we learn next.

## Tensors and their shapes

Inside GPT-2, each token is a list of 768 numbers. A list of numbers is called a **vector**, and each place in a token's vector is called a **feature**.

That is too many to follow by hand. So we take just the first three tokens, "The cat sat", and make up four features for them. Each says how much the word is a "thing", an "action", "alive" or "common". The vector of "cat" is (6, 0, 4, 2). (GPT-2's real features come from training, and have no such tidy meanings.)

Write the three tokens' vectors one under another, and you have a table, which is called a **matrix**. Models usually work on several texts at once, because that is faster. Such a group is a **batch**, and it is a pile of matrices, one for each text.

![The vector of cat, (6, 0, 4, 2), has shape (4,). The matrix of The cat sat has the rows (0, 0, 0, 4), (6, 0, 4, 2) and (0, 4, 1, 3), and shape (3, 4). A batch of that text and a second one, a dog ran, has shape (2, 3, 4)](figures/welcome-tensors.png)

Torch has one type for all of these, the **tensor**. A tensor is a grid of numbers with any number of **dimensions**, which are the directions in which it extends. A vector has one dimension, a matrix has two, and our batch has three. A dimension is also called an **axis**, and some of the checks' messages use that word.

A tensor's **shape** lists the size of each dimension, outermost first. The shape (2, 3, 4) reads "2 texts, of 3 tokens each, with 4 features each". A vector's shape is written (4,), as Python writes a tuple of one item.

The type's name in code is `Tensor`, which you will see in type hints. The function `torch.tensor`, with a small t, makes a tensor from nested Python lists. We call our matrix `x`.
"""

# %%
x = torch.tensor([[0.0, 0.0, 0.0, 4.0], [6.0, 0.0, 4.0, 2.0], [0.0, 4.0, 1.0, 3.0]])
batch = torch.tensor(
    [
        [[0.0, 0.0, 0.0, 4.0], [6.0, 0.0, 4.0, 2.0], [0.0, 4.0, 1.0, 3.0]],  # The cat sat
        [[0.0, 0.0, 0.0, 2.0], [2.0, 0.0, 2.0, 1.0], [0.0, 2.0, 1.0, 1.0]],  # a dog ran
    ]
)
print(x)
print("x:    ", x.shape, x.dtype)
print("batch:", batch.shape, batch.dtype)
print("ids:  ", torch.tensor([464, 3797, 3332]).dtype)

# %% [markdown]
r"""
Torch prints 4.0 as `4.`, and a shape as `torch.Size([3, 4])`, which you can use like a tuple. All the numbers in a tensor have one type, its **dtype**. Numbers with a decimal point become `float32`, which keeps about seven digits. Whole numbers, such as ids, become `int64`.

Many mistakes in a model are mistakes of shape, so we write shapes down all the time, and always with the same letters.

| letter | what it counts | in our batch | in GPT-2 |
| --- | --- | --- | --- |
| B | the texts in a batch | 2 | any number |
| T | the tokens in a text | 3 | up to 1,024 |
| D | the features of a token, called `d_model` in code | 4 | 768 |
| V | the tokens in the vocabulary | | 50,257 |

So one token is (D,), a text is (T, D), and a batch is (B, T, D). The features always come last. Any dimensions before the ones that we care about are called **leading dimensions**, and we write them as three dots. (..., D) means "any shape that ends in D", and covers all three.

### Picking out a part

You index a tensor as you would a Python list, but with one index for each dimension, separated by commas. Counting starts at 0, and -1 is the last. A colon means "all of this dimension", and a slice such as `1:` means "from 1 onwards". Dimensions that you leave off the end are taken whole.

![Four ways to index x. Index 1 picks the row of cat, of shape (4,). Index 1, 2 picks the one number 4. A colon and then 2 picks the column (0, 4, 1), of shape (3,). A colon and then the slice from 1 picks the last three columns, of shape (3, 3)](figures/welcome-indexing.png)

A single index removes its dimension from the shape, and a slice keeps it. So `x[1, 2]` has no dimensions left, and its shape is (). It is still a tensor, though, and `.item()` turns it into an ordinary Python number.
"""

# %%
print("the vector of cat:       ", x[1])
print("feature 2 of every token:", x[:, 2])
print("feature 2 of cat:        ", x[1, 2], "or", x[1, 2].item())

# %% [markdown]
r"""
**Try it.** Look at the picture of the batch. What is `batch[0, -1]`, and what is its shape?

<details><summary>Show the answer</summary>

The 0 picks the first text, and the -1 picks its last token, "sat". The features are taken whole, so the result is (0, 4, 1, 3), of shape (4,). You will often see `[0, -1]`, because the last token is the one from which GPT-2 predicts the next.

</details>

## Adding up along a dimension

Many layers need one number that sums up a token, such as the total of its features. For "cat" that is 6 + 0 + 4 + 2 = 12. The **mean**, or average, is the total divided by how many numbers there are: 12 / 4 = 3.

A matrix can be added up in two directions, so you tell `sum` which one you want, in the argument `dim`. Dimensions are numbered from 0, in the order of the shape. In `x`, dimension 0 runs over the 3 tokens, and dimension 1 runs over the 4 features.

![Summing x along dimension 1 adds up each row, and gives 4, 12 and 8, one total for each token. Summing along dimension 0 adds up each column, and gives 6, 4, 5 and 9, one total for each feature](figures/welcome-sums.png)

**`dim` names the dimension that disappears.** Sum the shape (3, 4) along dimension 1, and the 4 is gone, which leaves (3,). (The picture draws those three totals beside their rows, but they are a plain vector, which is neither a row nor a column.) With no `dim` at all, `sum` adds up the whole tensor.

In a batch, the features are dimension 2, and in a single vector they are dimension 0. But they are always the last. As with a list, you can count from the end: -1 is the last dimension, and -2 is the one before it. So `dim=-1` reaches the features whatever the leading dimensions are.
"""

# %%
print("everything:", x.sum())
print("dim=0:     ", x.sum(dim=0))
print("dim=1:     ", x.sum(dim=1))
print("dim=-1, on one vector:", x[1].sum(dim=-1))
print("dim=-1, on the batch:", batch.sum(dim=-1), sep="\n")

# %% [markdown] self_check=true
r"""
? `batch` has shape (2, 3, 4). What is the shape of `batch.sum(dim=1)`?
+ (2, 4)
  Dimension 1 is the 3 tokens, and it disappears. This adds up the tokens of each text, and not the features of each token.
- (2, 3)
  That is one total for each token, which takes `dim=2` or `dim=-1`. Dimension 1 holds the features only in a matrix.
- (3, 4)
  That is the sum along dimension 0, the texts. Counting starts at 0, so dimension 1 is the second.
"""

# %% [markdown]
r"""
## Arithmetic on whole tensors

`+`, `-`, `*`, `/` and `**` work on tensors **element-wise**: each number is combined with the number in the same place of the other tensor. So (6, 0, 4, 2) + (0, 4, 1, 3) is (6, 4, 5, 5). With an ordinary number, as in `x * 10` or `x ** 2`, the same is done to every element. You write no loop, and torch does the work far faster than a Python loop could.

### Broadcasting

What if the two shapes differ? Suppose that we want to add the vector (10, 20, 30, 40) to every token. `x` has three rows, and the vector is only one. Torch acts as if the vector were repeated for each row. That is called **broadcasting**.

![The vector (10, 20, 30, 40), of shape (4,), is repeated for each of the three rows of x and added to it. The row of cat, (6, 0, 4, 2), becomes (16, 20, 34, 42)](figures/welcome-broadcast-row.png)
"""

# %%
extra = torch.tensor([10.0, 20.0, 30.0, 40.0])
print("cat + sat:", x[1] + x[2])
print("cat * sat:", x[1] * x[2])
print("x + extra:", x + extra, sep="\n")

# %% [markdown]
r"""
Torch does not know what a token or a feature is. It decides what to repeat from the shapes alone. It writes one shape under the other, **lined up at the right**, and then compares each pair of sizes.

- If the two sizes are equal, they match.
- If one of them is 1, or is missing, that tensor is repeated along this dimension.
- Otherwise they clash, and torch raises an error.

| | dimension -2 | dimension -1 |
| --- | --- | --- |
| `x`, of shape (3, 4) | 3 | 4 |
| `extra`, of shape (4,) | missing | 4 |
| so | `extra` is repeated 3 times | they match |

The next widget applies this rule to `a + b`, for two tensors of various shapes.

**Predict** whether (3, 4) and (3,) can be added. What about a column, (3, 1), and a row, (1, 4)?
"""

# %% [markdown] notebook_only=true
r"""
Run the cell, and pick the two shapes from its lists.
"""

# %%
viz.broadcast_lab()

# %% [markdown]
r"""
<details><summary>Check your prediction</summary>

(3, 4) and (3,) cannot be added. Both have a 3, but lining up at the right puts the 3 under the 4, and those clash.

(3, 1) and (1, 4) can. The column is repeated 4 times and the row 3 times, so the result has shape (3, 4). It holds the sum of every number in the column with every number in the row.

</details>

### Keeping a dimension

Now let us divide each token's features by that token's own total, so that each row adds up to 1. For "cat", (6, 0, 4, 2) divided by 12 is (0.5, 0, 0.33, 0.17).

The totals are (4, 12, 8), of shape (3,), and we have just seen that (3, 4) and (3,) clash. We need the totals as a column, of shape (3, 1), so that each is repeated along its own row. That is what `keepdim=True` is for. The dimension that was added up then stays in the shape, with size 1.

![The totals 4, 12 and 8 stand in a column of shape (3, 1), which is repeated four times. Dividing x by it gives the rows (0, 0, 0, 1), (0.5, 0, 0.33, 0.17) and (0, 0.5, 0.12, 0.38)](figures/welcome-broadcast-column.png)
"""

# %%
totals = x.sum(dim=-1, keepdim=True)
print("totals:", totals, totals.shape, sep="\n")
print("x / totals:", x / totals, sep="\n")
try:
    x / x.sum(dim=-1)
except RuntimeError as error:
    print("Without keepdim:", error)

# %% [markdown]
r"""
You will meet that error message again. It says that a size of 4 has clashed with a size of 3. ("Non-singleton" means "not of size 1".)

### The mistake that raises no error

We were lucky to get an error. Suppose that there had been as many features as tokens, so that the matrix was square. We can try that with the last three features, `x[:, 1:]`, whose rows have the totals 4, 6 and 8.

Without `keepdim`, the shapes are (3, 3) and (3,), and those do match. The totals are taken as a *row*, and repeated downwards. So the total of "cat", 6, divides the middle *column*, and not the middle row.

![A square matrix with the rows (0, 0, 4), (0, 4, 2) and (4, 1, 3) is divided by its row totals, 4, 6 and 8. When the totals are a column, every row of the result adds up to 1. When they have shape (3,), they are repeated as a row, and the rows of the result add up to 0.5, 0.92 and 1.54](figures/welcome-silent.png)
"""

# %%
square = x[:, 1:]
right = square / square.sum(dim=-1, keepdim=True)
wrong = square / square.sum(dim=-1)
print("with keepdim, the rows add up to:", right.sum(dim=-1))
print("without it, the rows add up to:  ", wrong.sum(dim=-1))

# %% [markdown]
r"""
The wrong result has the right shape, and its numbers look reasonable. Two habits protect you from such mistakes. Test your code with a different size for every dimension, as our examples do. And test something that must be true of the result, as we did by adding up its rows.

### Exercise 1: `row_means` (1 point, 10 minutes)

Return the mean of each row, in a shape that broadcasts against `x`. For our `x`, that is the column 1, 3, 2, of shape (3, 1). It must also work on a single vector and on a batch. In a tensor of any shape, a "row" means one vector along the last dimension, so our batch has six rows, and their means have shape (2, 3, 1). Tensors have a method `mean`, which takes the same arguments as `sum`.

Every exercise gives you the first line of a function or class, and a docstring that says what is required. The docstring gives the shapes that go in and come out, and its examples write tensors as plain lists. To try an example yourself, write its numbers with decimal points, as in `torch.tensor([1.0, 2.0, 3.0])`, because `mean` raises an error on `int64`. Keep the function's name and arguments as they are.

In the notebook, each exercise is followed by a call of `check`, which runs your code on several inputs and compares the results with the reference's. Later chapters build on your answers, so every check also expects three good habits. Leave the arguments unchanged: `x = x - 1` makes a new tensor, but `x -= 1` alters the caller's. Keep to the dtypes `float32` and `int64`. And change none of torch's global settings, such as which dtype new tensors get.
"""

# %% [markdown] notebook_only=true
r"""
Replace the two placeholder lines in the next cell with your code. Run that cell, and then the `check` cell below it. Try a wrong answer first, such as `return x`, to see what a failure tells you. After each edit, run both cells again. If you are stuck, click a hint to open it.
"""

# %% exercise="row_means" points=1
from gptref import row_means

# %% [markdown]
r"""
<details><summary>Hint: I don't know what to pass to <code>mean</code></summary>

Look at how `totals` was made, under "Keeping a dimension". Remember to `return` the result.

</details>
<details><summary>Hint: it works on a matrix, but not on a batch</summary>

The features are dimension 1 only in a matrix. Count from the end.

</details>

With your function, we can subtract each token's mean from its features.
"""

# %%
x - row_means(x)

# %% [markdown]
r"""
"cat" goes from (6, 0, 4, 2) to (3, -3, 1, -1), and every row now adds up to 0. This is the first step of the layer norm on the map, which you will finish in chapter 02.

## A place to stop

You are about halfway. You have seen GPT-2 write, and you can index a tensor, add it up along a dimension, and broadcast it. Next come matrix products, which do most of GPT-2's work, and then your first layer.
"""

# %% [markdown] notebook_only=true
r"""
If you take a break, save the notebook (Ctrl+S, or Cmd+S on a Mac). When you come back, click this cell and choose *Run > Run All Above Selected Cell*.
"""

# %% [markdown]
r"""
## The dot product

A model often has to ask how well two vectors match. Is "cat" more like "dog", or more like "ran"? Let us give "dog" the vector (2, 0, 2, 1), and "ran" the vector (0, 2, 1, 1). We want one number for each comparison.

Multiply the two vectors feature by feature, and add up the results. That number is their **dot product**.

- "cat" with "dog": 6×2 + 0×0 + 4×2 + 2×1 = **22**
- "cat" with "ran": 6×0 + 0×2 + 4×1 + 2×1 = **6**

![The vectors of cat and dog multiply to 12, 0, 8 and 2, which add up to 22. Those of cat and ran multiply to 0, 0, 4 and 2, which add up to 6](figures/welcome-dot.png)

A feature adds a lot only if it is large in *both* vectors. "cat" and "dog" are both living things, so they score high. Real features can also be negative, and a feature that is positive in one vector and negative in the other lowers the score.

For a formula, call the two vectors $a$ and $b$. We write $a_i$ for feature number $i$ of $a$, which Python writes as `a[i]`. The dot product is written $a \cdot b$.

$$a \cdot b = a_0 b_0 + a_1 b_1 + a_2 b_2 + \cdots = \sum_i a_i b_i$$

The sign $\sum$, a Greek capital sigma, means "add up what follows, for every $i$". It is the mathematician's way to write `sum(a[i] * b[i] for i in range(len(a)))`.

**Try it.** The vector of "sat" is (0, 4, 1, 3). What are its dot products with "dog" and with "ran"?

<details><summary>Show the answer</summary>

With "dog" it is 0×2 + 4×0 + 1×2 + 3×1 = 5. With "ran" it is 0×0 + 4×2 + 1×1 + 3×1 = 12. The two actions match best.

</details>

Let us compare each of our three tokens with five other words. A `for` loop over a matrix goes through its rows.
"""

# %%
tokens, words = ["The", "cat", "sat"], ["dog", "mat", "ran", "ate", "a"]
others = torch.tensor(
    [
        [2.0, 0.0, 2.0, 1.0],  # dog
        [2.0, 0.0, 0.0, 0.0],  # mat
        [0.0, 2.0, 1.0, 1.0],  # ran
        [0.0, 3.0, 1.0, 0.0],  # ate
        [0.0, 0.0, 0.0, 2.0],  # a
    ]
)
for row in x:
    print([(row * other).sum().item() for other in others])

# %% [markdown]
r"""
## The matrix product

That was 15 dot products. GPT-2's LM head compares a token's vector with 50,257 others, to get its logits, and Python loops would be far too slow for that. The **matrix product**, written `@`, computes a whole table of dot products in one step.

It takes the dot product of each **row** of the matrix on its left with each **column** of the matrix on its right. The result for row i and column j goes into row i, column j of the answer.

Our five words are the *rows* of `others`, so we must first turn them into columns. That is called **transposing** the matrix. `others.transpose(0, 1)` swaps dimensions 0 and 1, so the shape (5, 4) becomes (4, 5). For a matrix, `others.T` is short for the same thing. (This T stands for "transpose", and not for the number of tokens.)

![The matrix x, 3 by 4, stands at the left, and the transposed others, 4 by 5, stand above. Their product is 3 by 5. The row of cat and the column of dog meet at their dot product, 22](figures/welcome-product.png)

A row and a column must be equally long, or they have no dot product. So if the left matrix has M rows of D numbers, and the right one has N columns of D numbers, the shapes are

$$(M, D) \;@\; (D, N) \;\to\; (M, N)$$

**The two inner sizes must be equal, and they disappear.** Here (3, 4) @ (4, 5) gives (3, 5). The order matters, since the left side supplies the answer's rows. And take care not to confuse `@` with `*`, which multiplies element-wise and adds nothing up.
"""

# %%
print(others.shape, "becomes", others.transpose(0, 1).shape)
print(x @ others.transpose(0, 1))
print("For two vectors, @ is the dot product:", x[1] @ others[0])

# %% [markdown]
r"""
These are the same 15 numbers that the loops gave. The next widget picks out one of them, with the row and the column that made it. For example, the row of "sat" and the column of "ate" give 0×0 + 4×3 + 1×1 + 3×0 = 13.

The widget needs `pairwise_dots`, a function that makes such a table, and which you will write in the next exercise. Many of our widgets come before their exercise like this, so they begin with `viz.yours_or_reference`. It hands over your code if that passes its check, and the reference's if not.
"""

# %% [markdown] notebook_only=true
r"""
Pick a row and a column, and work out their dot product before you read it. When you have solved the exercise, run this cell again: its first line of output will say that it now runs on your code.
"""

# %%
answers = viz.yours_or_reference("pairwise_dots")
viz.product_lab(answers.pairwise_dots, x, others, tokens, words)

# %% [markdown]
r"""
### A batch of matrix products

A batch is a pile of matrices, and `@` handles that too. **It multiplies the last two dimensions as matrices, and does so separately for each place in the leading dimensions.** So text 0 on the left meets text 0 on the right, text 1 meets text 1, and the texts never mix.

Let us compare the tokens of each text with the tokens of the same text, much as attention will. Each text's matrix must be transposed, while the texts stay where they are. In the shape (2, 3, 4), that means swapping dimensions 1 and 2.

![A batch of shape (2, 3, 4) times its transpose, of shape (2, 4, 3), gives shape (2, 3, 3). The cat sat gets one table of dot products, and a dog ran gets another](figures/welcome-batched.png)

The two ways in which we transposed a matrix are both wrong for a batch. `transpose(0, 1)` would swap the texts with the tokens. `.T` would reverse the order of *all* the dimensions, so keep it for plain matrices.
"""

# %%
print("transpose(0, 1):", batch.transpose(0, 1).shape, "is not what we want")
print("transpose(1, 2):", batch.transpose(1, 2).shape)
print(batch @ batch.transpose(1, 2))
print("one matrix for both texts:", (batch @ others.T).shape)

# %% [markdown]
r"""
The last line shows that leading dimensions broadcast. In (2, 3, 4) @ (4, 5), the one matrix on the right is used for both texts, which gives (2, 3, 5).

### Exercise 2: `pairwise_dots` (2 points, 10 minutes)

Return the dot product of every row of `a` with every row of `b`. The shapes are (..., M, D) and (..., N, D), and the result is (..., M, N).

We have done that for no leading dimension and for one, with different arguments to `transpose`. Yours must work for any number of them, with no loop. Like `dim`, the arguments of `transpose` may be negative, to count from the end.
"""

# %% exercise="pairwise_dots" points=2
from gptref import pairwise_dots

# %% [markdown]
r"""
<details><summary>Hint: torch says that the shapes cannot be multiplied</summary>

The inner sizes must be equal. `a` ends in (M, D), so the tensor on the right must end in (D, N).

</details>
<details><summary>Hint: I don't know how many dimensions there are</summary>

You need not know. You always want to swap the last dimension, which is -1, with the one before it.

</details>
"""

# %% [markdown] self_check=true
r"""
? `a` has shape (2, 5, 8), and `b` has shape (2, 7, 8). What is the shape of `pairwise_dots(a, b)`?
+ (2, 5, 7)
  Each of the 2 texts gets a table, with a row for each row of `a` and a column for each row of `b`.
- (2, 7, 5)
  The left side of `@` supplies the rows, and `a` has 5 of them.
- (2, 5, 8)
  The 8 features disappear: each dot product adds them into one number.
- (5, 7)
  The texts never mix, so each of the 2 keeps a table of its own.
"""

# %% [markdown]
r"""
## Modules: functions that own numbers

Your two functions compute a result from their arguments alone. Most layers also need parameters, those stored numbers that training adjusts. The parameters must be kept from one call to the next, and training must be able to find them all.

Torch's answer is the **module**: a class that inherits from `nn.Module`, and keeps parameters together with the code that uses them. (`nn` stands for "neural network", the general name for a model made of such layers. This has nothing to do with the modules that Python imports.)

Earlier we added (10, 20, 30, 40) to every token. Let us make a module that does so, with those four numbers as its parameter. Then training could choose them for us.

![The vector of cat, (6, 0, 4, 2), goes into a module that keeps the parameter shift, (10, 20, 30, 40). Its method forward adds the two, and (16, 20, 34, 42) comes out](figures/welcome-module.png)

You write two methods.

- `__init__` runs once, when the layer is made. It first calls `super().__init__()`, which sets up the module's list of parameters. Then it makes each parameter, by wrapping a tensor in `nn.Parameter` and storing it on `self`. The wrapping is what puts it on the list.
- `forward` does the computing. You do not call it by name: you call the layer like a function, as in `layer(x)`, and torch runs `forward` for you.

A parameter needs a value to start from. `torch.zeros(4)` makes a vector of four zeros, and `torch.ones(4)` makes one of four ones. We start with zeros, so that a new layer changes nothing until it is trained.
"""


# %%
class Shift(nn.Module):
    def __init__(self, d_model):
        super().__init__()
        self.shift = nn.Parameter(torch.zeros(d_model))

    def forward(self, x):
        return x + self.shift  # (..., D) + (D,) broadcasts over every token.


layer = Shift(4)
for name, parameter in layer.named_parameters():  # The module's list.
    print("parameter:", name, parameter.shape)
print("a new layer:     ", layer(x[1]))

layer.shift = nn.Parameter(extra)  # We set by hand what training would choose.
print("with our numbers:", layer(x[1]))
print("detached:        ", layer(x[1]).detach())

# %% [markdown]
r"""
The `grad_fn` in the output shows that torch has kept a record of how the result was computed from a parameter. Training uses that record to work out which way to nudge the parameter, as chapter 03 explains. `.detach()` gives the same numbers without the record.

**Try it.** Suppose that a layer *multiplies* each feature by its own parameter, and that those are (2, 1, 0.5, 0). What does it make of "cat", (6, 0, 4, 2)? Which four numbers would leave every token unchanged?

<details><summary>Show the answer</summary>

It gives (6×2, 0×1, 4×0.5, 2×0), which is (12, 0, 2, 0). So such a layer can turn each feature up or down, or switch it off. (1, 1, 1, 1) changes nothing.

</details>

### Exercise 3: `Scale` (2 points, 10 minutes)

Write that layer: a module that multiplies each feature by a parameter of its own, and that changes nothing when it is new. You have both methods to fill in, and `super().__init__()` is already there. Name the parameter `scale`, as the docstring says. Names matter, because the checks find parameters by name, and so will the code that loads GPT-2's real weights.
"""

# %% exercise="Scale" points=2
from gptref import Scale

# %% [markdown]
r"""
<details><summary>Hint: the check says that <code>scale</code> is missing or is not a parameter</summary>

It must be stored on `self`, and wrapped in `nn.Parameter`, as `shift` is above.

</details>
<details><summary>Hint: do I multiply with <code>*</code> or with <code>@</code>?</summary>

Each feature is multiplied by its own number, and nothing is added up. That is element-wise.

</details>
"""

# %% [markdown] self_check=true
r"""
? You make `Scale(768)`, and call it on a batch of shape (2, 5, 768). How many numbers does its parameter hold?
+ 768
  There is one for each feature. Broadcasting uses the same 768 for every token, so one layer serves texts of any length.
- 3,840
  That is 5 × 768, a vector for each token. But `__init__` makes the parameter before it has seen any text.
- 7,680
  That is 2 × 5 × 768, the size of the input. The parameter has shape (768,), and is broadcast over the rest.
"""

# %% [markdown]
r"""
Each chapter also has one question to answer in words. This one goes back to broadcasting.
"""

# %% [markdown]
r"""
### Written question (2 points, 5 minutes)

A friend wants to subtract each token's mean from its features, and writes `x - x.mean(dim=-1)`. They test it on a tensor of shape (3, 3), and get no error. What does their code really compute, and what test input would have exposed it?

Double-click the cell below, write two or three sentences, and press Shift+Enter. A person marks written answers; `check` does not.
"""

# %% [markdown] written="broadcasting" points=2
r"""
The means have shape (3,), and broadcasting lines that up with the *last* dimension. So the mean of token j is subtracted from feature j of every token, and not from token j's own features. An input whose dimensions differ in size, such as (2, 3), would have raised an error.

**Rubric.** 1 point: the means are applied across columns, because shapes line up from the right. 1 point: a non-square input, or a check that each row of the result has mean 0.
"""

# %% [markdown]
r"""
## What GPT-2 computes

GPT-2 is a module too, so you now know enough to call it yourself. It takes a batch of ids, of shape (B, T). `encode_prompt` makes that from a text, as a batch of one.

The cell also counts the parameters. `gpt2.parameters()` goes through the module's list, and `numel()` is the number of elements in a tensor.
"""

# %%
ids = encode_prompt(tokenizer, sentence)
logits = gpt2(ids)
print("ids:", ids)
print("in: ", ids.shape)
print("out:", logits.shape)
print(f"parameters: {sum(p.numel() for p in gpt2.parameters()):,}")

# %% [markdown]
r"""
The logits have shape (1, 5, 50257), which is (B, T, V). You may have expected one row of 50,257 logits, but there are five. GPT-2 makes a prediction at *every* position, or place in the text, from the tokens up to that one. The row of "sat" scores the tokens that could follow "The cat sat".

![Four columns of the logits for The cat sat on the, with a row for each of its five tokens. The highest logit in the row of cat is that of was. In the row of sat it is on, in the row of on it is the, and in the last row it is floor](figures/welcome-logits.png)

Some rows are far lower than others, but that means nothing. Each row is turned into probabilities by itself, so compare logits only within a row. Training uses all the rows, since each is a prediction to learn from. To write, we need only the last, `logits[0, -1]`.

`argmax()` finds the *place* of the largest number in a vector: for (6, 0, 9, 2) it gives 2. The logits are in the order of the vocabulary, so that place is the id of the likeliest token. `tokenizer.decode` turns a list of ids back into text.
"""

# %%
best = logits[0, -1].argmax().item()
print("id:", best, " next token:", repr(tokenizer.decode([best])))

# %% [markdown]
r"""
That answers the opening question. GPT-2 is a function from ids of shape (B, T) to logits of shape (B, T, V). To write, we pick a token from the last row of logits, add it to the text, and call the function again.

## Your code inside GPT-2

You have already written two pieces of that function. Every layer norm takes the mean of each token's features, and attention takes the dot products of rows with rows. `viz.gpt2_with` builds a GPT-2 that has the real weights, but calls your functions for those jobs.

We try it on "Data visualization empowers users to". This is **our test prompt**, which we use whenever we break the model or mend it. With more than one model, `viz.compare_text` adds a last column. It compares all of a model's logits for the prompt with the first model's, and gives the largest difference.

`display` shows a picture from a line that is not the cell's last, as `print` does for text.
"""

# %% [markdown] notebook_only=true
r"""
A wrong answer is worth a look before you mend it. If your `row_means` or `pairwise_dots` runs but fails its check, run the next cell anyway: it puts your function into GPT-2. It shows what the model then writes, beside the intact model's text, or else the error that stops it. (It also gives each model's **loss**, a measure of how badly it predicts a short passage. Lower is better.) In later chapters too, run the last demonstration while an answer is still wrong. The `--ends` in its first line is what marks it for this.
"""

# %%
prompt = "Data visualization empowers users to"
display(viz.show_tokens(tokenizer, prompt))
mine = viz.gpt2_with(gpt2, row_means=row_means, pairwise_dots=pairwise_dots)
viz.compare_text(tokenizer, prompt, {"GPT-2": gpt2, "with your functions": mine}, tokens=4)

# %% [markdown]
r"""
If your functions are right, both models write the same text, and the last column is 0 or very near it. A difference below about 0.001 is only rounding: `float32` keeps about seven digits, so two correct ways to do a sum can differ in the last of them.

## Where GPT-2 comes from

The design on our map is called a **transformer**. It was published in 2017, for translation, and at first it had two halves. An **encoder** read the whole English sentence. A **decoder** then wrote the German one, a token at a time, consulting the encoder as it went.

![The 2017 transformer has an encoder that reads The cat sat, and a decoder that continues the German translation. BERT is only an encoder, and fills in a blank. GPT is only a decoder, and continues a text](figures/family.png)

A later model, BERT, keeps only the encoder, and learns to fill in blanks. GPT keeps only the decoder, so you will see it called a "decoder-only" model. It needs no translations to learn from. Any text will do, because the right answer is always the next token. The name stands for Generative Pre-trained Transformer: it generates text, and it is trained on general text before being put to any particular job. Chapters 13 and 14 build the other two designs.
"""

# %% [markdown] quiz=true
r"""
? `x` has shape (2, 5, 3). What is the shape of `x.sum(dim=1, keepdim=True)`?
+ (2, 1, 3)
  Dimensions count from 0, so dimension 1 is the one of size 5, and `keepdim` leaves a 1 in its place.
- (1, 5, 3)
  That is the sum along dimension 0. Dimensions count from 0, so dimension 1 is the second.
- (2, 3)
  That is the shape without `keepdim`.
- (2, 5, 1)
  That is the sum along the last dimension, which is `dim=-1`.

? You give GPT-2 one prompt of 10 tokens, and call it once. What comes back?
+ Logits for the next token at each of the 10 positions
  The logits have shape (1, 10, V). To write, we use the last position's and ignore the rest.
- The id of the token that is likeliest to come next
  The model only gives scores. Picking a token is a separate step, which our own code takes.
- The ids of a whole continuation, up to the end of the sentence
  One call looks one token ahead. A sentence takes a call for each new token.

? A module's `__init__` has `self.gain = torch.ones(3)`, with no `nn.Parameter`, and `forward` multiplies by it. What happens?
+ It runs, but training never adjusts `gain`
  A plain tensor works in arithmetic, but it is not on the module's list of parameters.
- It raises an error as soon as it is called
  Nothing complains, which makes this mistake easy to miss.
- It learns as usual, since `gain` is stored on `self`
  Storing it is not enough. Only a tensor wrapped in `nn.Parameter` goes on the list.
"""

# %% [markdown]
r"""
### Challenge: `pairwise_squared_distances` (optional, 20 minutes)

Each chapter ends with a challenge. It is checked like an exercise, but it has no points, and no later chapter depends on it.

Distance is another way to compare two vectors. Their **squared distance** is the sum of their squared differences, $\sum_i (a_i - b_i)^2$. From "cat", (6, 0, 4, 2), to "dog", (2, 0, 2, 1), it is 4² + 0² + 2² + 1² = 21.

Find the squared distance from every row of `a` to every row of `b`. Loops would be slow, and a tensor that held every difference would be D times as large as the answer. You can manage with sums and one call of your `pairwise_dots`. Two facts will help.

- For ordinary numbers, $(p - q)^2 = p^2 + q^2 - 2pq$. Apply that to each feature. The squares of the features of "cat" add up to 56, those of "dog" add up to 9, and their dot product is 22. Can you make 21 from those?
- As the broadcasting widget showed, a column of shape (M, 1) plus a row of shape (1, N) gives the sum of every pair, in shape (M, N). Transposing turns a column into a row.
"""

# %% challenge="pairwise_squared_distances"
from gptref.challenges.ch00 import pairwise_squared_distances

# %% [markdown]
r"""
<details><summary>Hint: I don't see where the dot product comes in</summary>

56 + 9 - 2×22 = 21. Adding up the terms $2 a_i b_i$ over all the features gives twice the dot product.

</details>
<details><summary>Hint: my three terms have shapes that do not fit</summary>

The dot products are (..., M, N). The sums of squares of `a` must be a column, (..., M, 1), and those of `b` a row, (..., 1, N). Use `keepdim` for both, and transpose the second.

</details>
"""

# %% [markdown]
r"""
## Recap

- GPT-2 turns ids of shape (B, T) into logits of shape (B, T, V): a score for every possible next token, at every position. It writes by picking a token, adding it to the text, and running again.
- A tensor is a grid of numbers, and its shape lists the size of each dimension. The features come last, so `dim=-1` reaches them whatever the leading dimensions are.
- Broadcasting lines two shapes up at the right, and repeats what is missing or has size 1. `keepdim=True` keeps each row's total or mean lined up with its own row.
- A dot product says how well two vectors match. `@` takes the dot product of every row on its left with every column on its right, separately for each text of a batch.
- A module makes its parameters in `__init__`, and uses them in `forward`.

**To read:** Vaswani and others, [Attention Is All You Need](https://arxiv.org/abs/1706.03762) (2017), for the original design. It will be much easier after chapter 07.
"""

# %% [markdown] notebook_only=true
r"""
**Save this notebook** (Ctrl+S, or Cmd+S on a Mac). Later chapters read your answers from the saved file, and use the reference's in place of any that do not pass. To free the memory that GPT-2 takes, leave each chapter with *File > Close and Shut Down Notebook*. Then open `01_embeddings` from the file list on the left.
"""
