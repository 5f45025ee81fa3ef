"""Chapter 07: the block."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor, nn, randn

import gptref
from gptcheck.judging.calling import randomised
from gptcheck.judging.cases import Call, Case
from gptcheck.judging.exercise import CAUSAL, Exercise
from gptcheck.mistakes import Edit, Mistake
from gptref import GPTConfig
from gptref.challenges.ch07 import influence_table

SMALL = GPTConfig(vocab_size=17, context_length=7, d_model=12, n_heads=3, n_layers=2, dropout=0.0)


def _under_each_setting(inputs: Tensor, tolerance: float) -> Iterator[Case]:
    def case(x: Tensor, when: str, build: Call, training: bool = False) -> Case:
        return Case(Call(x), when, build, training, gradients=training, tolerance=tolerance)

    plain, dropping = Call(SMALL), Call(replace(SMALL, dropout=0.25))
    yield case(inputs[:1], "", plain)
    yield case(inputs, "with more than one text in the batch", plain)
    yield case(inputs[:, :1], "with a single token", plain)
    yield case(inputs, "in evaluation mode when dropout is above 0", dropping)
    yield case(inputs, "in training mode when dropout is above 0", dropping, training=True)
    yield case(inputs, "when the config's eps is not the default", Call(replace(SMALL, eps=0.5)))
    other = replace(SMALL, qkv_bias=False, n_heads=2, n_layers=3)
    yield case(inputs, "with other sizes and qkv_bias=False", Call(other))


def block() -> Iterator[Case]:
    return _under_each_setting(1.5 * randn(2, 5, 12) + 0.5, tolerance=1e-5)


def stack() -> Iterator[Case]:
    return _under_each_setting(1.5 * randn(2, 5, 12) + 0.5, tolerance=5e-5)


class Mixer(nn.Module):
    """Each position adds up the positions that its row of `sees` marks."""

    def __init__(self, sees: Tensor, norm: str = "") -> None:
        super().__init__()
        self.sees, self.norm = sees.float(), norm

    def extra_repr(self) -> str:
        return self.norm

    def forward(self, x: Tensor) -> Tensor:
        if self.norm == "pre-norm":
            return x + self.sees @ self._normalised(x)
        if self.norm == "post-norm":
            return self._normalised(x + self.sees @ x)
        return self.sees @ x

    @staticmethod
    def _normalised(x: Tensor) -> Tensor:
        return gptref.layer_norm(x, torch.ones(1), torch.zeros(1))


def blocks_to_probe() -> Iterator[Case]:
    def sample(length: int) -> Tensor:
        """Quarters, so that a norm erases an equal change exactly, and leaves no rounding."""
        return (4 * randn(1, length, 16)).round() / 4

    leaky = gptref.causal_mask(4)
    leaky[1, 2] = True
    yield Case(Call(Mixer(gptref.causal_mask(2)), sample(2)))
    yield Case(Call(Mixer(torch.eye(3).roll(1, 0)), sample(3)), "when no position sees itself")
    yield Case(Call(Mixer(leaky, "pre-norm"), sample(4)), "when the sublayer begins with a norm")
    yield Case(Call(Mixer(leaky, "post-norm"), sample(4)), "when the block ends in a norm")
    yield Case(Call(Mixer(torch.rand(6, 6) < 0.4), sample(6)), "on an irregular pattern")
    real = randomised(gptref.TransformerBlock(replace(SMALL, d_model=16, n_heads=4)))
    real.attention.query.weight.data /= 4  # So that no allowed key's weight is next to nothing.
    yield Case(Call(real, sample(5)), "on a transformer block")


# A block's mistakes are edits to this one, which has a line for each step.
BLOCK = "RepairedBlock"
EXERCISES = [
    Exercise(
        gptref.TransformerBlock,
        block,
        ready_made=nn.TransformerEncoderLayer,
        properties=CAUSAL,
        mistakes_of=BLOCK,
    ),
    Exercise(gptref.stack_blocks, stack, arguments=("x",), properties=CAUSAL),
    Exercise(gptref.RepairedBlock, block, properties=CAUSAL),
]
CHALLENGE = Exercise(influence_table, blocks_to_probe, gradients=False)

NORM_1, NORM_2 = "x = self.norm1(x)", "x = self.norm2(x)"
SUM_1, SUM_2 = "x = shortcut + self.dropout(x)", "return shortcut + self.dropout(x)"
ALWAYS = "nn.functional.dropout(x, self.dropout.p)"
# The whole model can have this too.
DROPOUT_IN_EVAL = Mistake(
    "dropout-in-eval",
    "A dropout stays on in evaluation mode, so the same input does not always give the same "
    "output. The function `F.dropout` stays on unless its argument `training` tells it the mode. "
    "An `nn.Dropout` follows the mode by itself, but only if it is made in `__init__` and stored "
    "on `self`.",
)

MISTAKES = [
    Mistake(
        "norm-order",
        "You normalise after each sum, so the residual stream itself goes through the norms. That "
        "is post-norm, and GPT-2 is pre-norm. Each norm should come before its sublayer, and only "
        "that sublayer should read the normalised copy.",
        Edit(
            BLOCK,
            *(NORM_1, "pass", SUM_1, "x = self.norm1(shortcut + self.dropout(x))"),
            *(NORM_2, "pass", SUM_2, "return self.norm2(shortcut + self.dropout(x))"),
        ),
    ),
    Mistake(
        "shortcut-after-norm",
        "In both sublayers, you add the update to the normalised copy of the stream. The residual "
        "connection must carry the stream as it was before the norm, and only the sublayer should "
        "read the copy. Check what each sum adds its update to.",
        Edit(BLOCK, "x = self.norm", "shortcut = x = self.norm"),
    ),
    Mistake(
        "shortcut-after-norm",
        "You add attention's update to the output of `norm1`, and not to the block's input. The "
        "residual connection must carry the stream as it was before the norm, and only attention "
        "should read the normalised copy. Check what the first sum adds its update to.",
        Edit(BLOCK, NORM_1, f"shortcut = {NORM_1}"),
    ),
    Mistake(
        "shortcut-after-norm",
        "You add the feed-forward layer's update to the output of `norm2`. The residual "
        "connection must carry the stream as it was before that norm, and only the feed-forward "
        "layer should read the normalised copy. Check what the second sum adds its update to.",
        Edit(BLOCK, "x = self.feed_forward(x)", "shortcut = x; x = self.feed_forward(x)"),
    ),
    Mistake(
        "norm-misplaced",
        "You apply each norm to the output of its sublayer, so the sublayers read the stream at "
        "whatever size it has grown to. In a pre-norm block, each norm comes before its sublayer, "
        "and normalises that sublayer's input.",
        Edit(
            BLOCK,
            *(NORM_1, "pass", "self.attention(x)", "self.norm1(self.attention(x))"),
            *(NORM_2, "pass", "self.feed_forward(x)", "self.norm2(self.feed_forward(x))"),
        ),
    ),
    Mistake(
        "norm-reused",
        "Both of your sublayers read through `norm1`, so `norm2` has no effect. Each sublayer "
        "needs its own norm, because each norm learns its own scale and shift. Check which norm "
        "the feed-forward layer reads through.",
        Edit(BLOCK, "self.norm2(x)", "self.norm1(x)"),
    ),
    Mistake(
        "norm-reused",
        "Both of your sublayers read through `norm2`, so `norm1` has no effect. Each sublayer "
        "needs its own norm, because each norm learns its own scale and shift. Check which norm "
        "attention reads through.",
        Edit(BLOCK, "self.norm1(x)", "self.norm2(x)"),
    ),
    Mistake(
        "norms-swapped",
        "You use `norm2` before attention, and `norm1` before the feed-forward layer. GPT-2's "
        "weights are loaded by name, so each sublayer would get the other's scale and shift. "
        "`norm1` belongs to attention, which comes first.",
        Edit(BLOCK, "norm1(x)", "SWAP", "norm2(x)", "norm1(x)", "SWAP", "norm2(x)"),
    ),
    Mistake(
        "shortcut-missing",
        "Your block has no residual connections: each sublayer's output replaces the stream, so "
        "what the token already knew is lost. Each output is only an update, which should be "
        "added to the stream as it was before that sublayer's norm.",
        Edit(BLOCK, "shortcut + ", ""),
    ),
    Mistake(
        "shortcut-missing",
        "Attention's output replaces the residual stream, so the block's input is lost. That "
        "output is only an update, which should be added to the stream. Check the residual "
        "connection of the first sublayer.",
        Edit(BLOCK, "x = shortcut + ", "x = "),
    ),
    Mistake(
        "shortcut-missing",
        "The feed-forward layer's output replaces the residual stream, so you return only that "
        "update. It should be added to the stream that came out of the first sublayer. Check the "
        "residual connection of the second sublayer.",
        Edit(BLOCK, "return shortcut + ", "return "),
    ),
    Mistake(
        "shortcut-stale",
        "You add the feed-forward layer's update to the block's original input, so attention's "
        "update is missing from the result. The second residual connection must carry the stream "
        "as it is after the first sum.",
        Edit(BLOCK, "\n\n        shortcut = x", "\n"),
    ),
    Mistake(
        "branches-in-parallel",
        "Your feed-forward sublayer reads the block's original input, so it never sees what "
        "attention added. It should read the stream as it is after the first sum. Check what you "
        "give to `norm2`.",
        Edit(
            BLOCK, "x = shortcut +", "first, x = shortcut, shortcut +", "norm2(x)", "norm2(first)"
        ),
    ),
    Mistake(
        "branches-swapped",
        "You run the feed-forward layer first, and attention second. Attention has to come first, "
        "so that the feed-forward layer can work on what it gathered from the other tokens.",
        Edit(
            BLOCK,
            "attention(x)",
            "SWAP",
            "feed_forward(x)",
            "attention(x)",
            "SWAP",
            "feed_forward(x)",
        ),
    ),
    DROPOUT_IN_EVAL.made_by(
        Edit(BLOCK, "self.dropout(x)", ALWAYS),
        Edit(BLOCK, SUM_1, f"x = shortcut + {ALWAYS}"),
        Edit(BLOCK, SUM_2, f"return shortcut + {ALWAYS}"),
    ),
    Mistake(
        "dropout-missing",
        "In training mode, neither of your two updates goes through dropout. Each sublayer's "
        "output should do so, just before it is added to the stream. Check that you apply a "
        "dropout there, and that its probability is `config.dropout`.",
        Edit(BLOCK, "self.dropout(x)", "x"),
    ),
    Mistake(
        "dropout-missing",
        "In training mode, attention's update is added to the stream with no dropout. The dropout "
        "inside the attention layer acts only on its weights. The block should also apply dropout "
        "to that layer's output, just before the sum.",
        Edit(BLOCK, SUM_1, "x = shortcut + x"),
    ),
    Mistake(
        "dropout-missing",
        "In training mode, the feed-forward layer's update is added to the stream with no "
        "dropout. Both updates should go through dropout, just before their sums.",
        Edit(BLOCK, SUM_2, "return shortcut + x"),
    ),
    Mistake(
        "dropout-misplaced",
        "You apply dropout after a sum, so it acts on the residual stream itself, and erases part "
        "of what every earlier layer wrote. It should act only on each sublayer's update, just "
        "before that is added to the stream.",
        Edit(BLOCK, "shortcut + self.dropout(x)", "self.dropout(shortcut + x)"),
        Edit(BLOCK, SUM_1, "x = shortcut + x", SUM_2, "return self.dropout(shortcut + x)"),
    ),
    Mistake(
        "dropout-misplaced",
        "You apply dropout to the input of each sublayer. It belongs on the sublayer's output, "
        "just before that is added to the stream.",
        Edit(
            BLOCK,
            "self.dropout(x)",
            "x",
            "n(x)",
            "n(self.dropout(x))",
            "d(x)",
            "d(self.dropout(x))",
        ),
    ),
    Mistake(
        "dropout-not-passed",
        "In training mode, your attention layer applies no dropout to its attention weights. "
        "`MultiHeadAttention` has a dropout of 0 unless it is given another. Check that "
        "`config.dropout` reaches it when you make it.",
        Edit(BLOCK, "config.n_heads, config.dropout", "config.n_heads, 0.0"),
    ),
    Mistake(
        "eps-not-passed",
        "At least one of your norms uses the default eps of 1e-5, although the config has another "
        "value. A setting that you do not pass on keeps its default, with no error. Check that "
        "both norms are given `config.eps`.",
        Edit(BLOCK, ", config.eps", ""),
        Edit(BLOCK, "norm1 = LayerNorm(width, config.eps", "norm1 = LayerNorm(width"),
        Edit(BLOCK, "norm2 = LayerNorm(width, config.eps", "norm2 = LayerNorm(width"),
    ),
    Mistake(
        "change-erased-by-norm",
        "Your table misses influences when the block has a layer norm. A norm undoes any change "
        "that adds the same number to all of a token's features, or that multiplies them all by "
        "the same number. Change the features by different amounts.",
        Edit("influence_table", "+= torch.randn(d_model)", "+= 1"),
        Edit("influence_table", "+= torch.randn(d_model)", "*= 2"),
    ),
    Mistake(
        "influences-transposed",
        "Your table is transposed. Entry [i, j] says whether output i depends on input j. So the "
        "experiment that changes one input position fills in a column, and not a row.",
        Edit("influence_table", "table[:, j]", "table[j]"),
    ),
    Mistake(
        "changes-pile-up",
        "Your earlier changes are still in the input when you test the next position, so that "
        "position gets the blame for them. Start every experiment from a fresh copy of `x`.",
        Edit(
            "influence_table",
            *("        nudged = x.clone()\n", ""),
            *("    for j in", "    nudged = x.clone()\n    for j in"),
        ),
    ),
    Mistake(
        "changes-cancel",
        "Your table misses outputs whose features moved in opposite directions. If you add up the "
        "changes of a token's features, rises and falls can cancel, and after a norm they do. "
        "Drop their signs before you combine them.",
        Edit("influence_table", "change.abs().amax(dim=-1)", "change.sum(dim=-1).abs()"),
    ),
]

DROPOUT_PLACE = "Where dropout goes"
REPEATABLE = "Test 1: is it repeatable?"
THE_CONFIG = "One object for all the settings"
NORM_PLACE = "04: Where does the layer norm go?"

PASSAGES: dict[str, str] = {
    "TransformerBlock": "The block in two lines",
    "stack_blocks": "Stacking blocks",
    "RepairedBlock": "Debugging a block",
    "influence_table": "Challenge: `influence_table` (optional, 20 minutes)",
    "dropout-missing": DROPOUT_PLACE,
    "dropout-misplaced": DROPOUT_PLACE,
    "dropout-in-eval": REPEATABLE,
    "random-result": REPEATABLE,
    "dropout-not-passed": THE_CONFIG,
    "eps-not-passed": THE_CONFIG,
    "dropout-probability": THE_CONFIG,
    "norm-order": NORM_PLACE,
    "norm-misplaced": NORM_PLACE,
    "RepairedBlock norm-reused": "Test 2: is every parameter used?",
    "RepairedBlock shortcut-after-norm": "Test 3: do zero updates change nothing?",
}
