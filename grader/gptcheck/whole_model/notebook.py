"""Choosing the bugs of a whole-model practice notebook, and writing its cells."""

import random
from collections.abc import Collection

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell

from gptcheck.practice_bugs import in_weighted_order
from gptcheck.whole_model.bugs import BUGS
from gptcheck.whole_model.counting import Bugs, can_be_told_apart
from gptcheck.whole_model.hunt import write_code
from gptcheck.whole_model.parts import PARTS, source_of

OPENING = """# Practice {number}: debug a whole GPT

Below is a complete GPT-2, in six parts. It runs without an error, but it has **{bugs}**. A part has
at most one, and you are not told which parts. Real bugs in a model are often like this: numbers
come out, and the model is just worse than it should be.

1. Run every cell, with **Run > Run All Cells**. Under the heading "The symptoms", you will see what
   the model does wrong, and how many bugs remain.
2. Find a bug, and change the code to fix it. "How to hunt", near the end, suggests some ways.
3. Run the cell that you changed, and then the symptoms cell again. Go on until no bugs remain.

Fix the code in any way that you like. You may add `print` calls, and rename or rewrite functions.
But keep the names of the layers and parameters, such as `self.query`, because GPT-2's weights are
loaded by those names. Nothing here is graded, or changes your chapters.

In the shapes, B is the batch size, T is the number of tokens, D is the embedding dimension, H is
the number of heads, and V is the size of the vocabulary."""
SETUP = """# Run this cell first, and again whenever you restart the kernel.
import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gptcheck.whole_model import BugHunt
from gptref import GPTConfig, init_weights

hunt = BugHunt("{code}")"""
SYMPTOMS = """## The symptoms

This cell puts GPT-2's trained weights into the model above, and compares it with a right one. The
loss measures how badly a model predicts each next token of a sentence. The cell also tests four
things that are true of any right GPT. It takes some seconds.

Trust the count more than the text. A small bug can leave the text as it should be, and fixing one
bug may not improve the text while another remains."""
HOW_TO_HUNT = """## How to hunt

- **Start from a failed test.** If two runs differ, what in the model is random? If a later token
  changes an earlier prediction, which lines combine numbers from different tokens?
- **Try chapter 07's three tests.** Is the model repeatable in evaluation mode? Is every parameter
  used? If you set a block's two updates to zero, does its input come out unchanged?
- **Call one part on a tiny input**, for which you know what must come out. A new layer norm should
  give each row a mean of 0 and a variance of 1. Each row of attention weights should sum to 1.
  `merge_heads` should undo `split_heads`.
- **Compare a part with torch's own**, such as `F.layer_norm`, or `F.gelu` with
  `approximate="tanh"`.
- **Print shapes.** Put `print(x.shape)` into a `forward`, and ask what each dimension stands for.
  A right shape does not prove that the numbers are in the right places.
- **Read each line**, and say what it should do before you look at what it does.

The next cell is yours to experiment in. It starts you off with a tiny model."""
SCRATCH = """tiny = GPTConfig(vocab_size=10, context_length=8, d_model=4, n_heads=2, n_layers=2)
model = GPT(tiny).eval()
ids = torch.tensor([[1, 2, 3]])
print("The logits have shape", model(ids).shape)"""
HINTS = """## If you are stuck

Remove the `#` from the first line below, and run the cell, to learn which part holds a bug. If that
is not enough, the second line explains that bug and shows where it is.

If you lose track of your changes, `hunt.original_code(4)` prints part 4 as it was at the start."""
HINT_CALLS = "# hunt.hint(GPT)\n# hunt.hint(GPT, explain=True)"


def choose_hidden_bugs(
    most_bugs: int,
    mistakes: Collection[tuple[str, str]],
    used_digests: Collection[str],
    rng: random.Random,
) -> Bugs:
    """Return unused bugs, each of its own part and cause, and none of which masks another."""
    unused = [bug for bug in BUGS if bug.digest not in used_digests]
    chosen: Bugs = ()
    for bug in in_weighted_order(unused, mistakes, rng):
        clashes = any(bug.part is other.part or bug.cause == other.cause for other in chosen)
        if not clashes and can_be_told_apart((*chosen, bug)):
            chosen += (bug,)
        if len(chosen) == most_bugs:
            break
    return chosen


def build_cells(number: int, bugs: Bugs) -> list[NotebookNode]:
    """Return all the cells of the practice notebook that has this number."""
    how_many = "1 bug" if len(bugs) == 1 else f"{len(bugs)} bugs"
    cells = [
        new_markdown_cell(OPENING.format(number=number, bugs=how_many)),
        new_code_cell(SETUP.format(code=write_code(bugs))),
    ]
    for part in PARTS:
        cells.append(new_markdown_cell(f"## Part {part.number}: {part.title}"))
        cells.append(new_code_cell(source_of(part, bugs)))
    for text, code in [
        (SYMPTOMS, "hunt.symptoms(GPT)"),
        (HOW_TO_HUNT, SCRATCH),
        (HINTS, HINT_CALLS),
    ]:
        cells += [new_markdown_cell(text), new_code_cell(code)]
    return cells
