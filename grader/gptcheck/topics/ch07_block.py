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
    yield case(inputs, "with a batch above 1", plain)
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
# Later chapters have these too.
EPS_NOT_PASSED = Mistake(
    "eps-not-passed",
    "The config's eps does not reach every norm. One that is not given it keeps its default.",
)
DROPOUT_IN_EVAL = Mistake(
    "dropout-in-eval",
    "Dropout stays on in evaluation mode. `F.dropout` must be told the mode, and an `nn.Dropout` "
    "follows it only if it is made in `__init__`.",
)
DROPOUT_MISSING = Mistake(
    "dropout-missing",
    "A dropout is missing in training mode. Each sublayer has one at its end, and the model has "
    "one after the embedding.",
)
DROPOUT_MISPLACED = Mistake(
    "dropout-misplaced",
    "Dropout is in the wrong place. It acts on a sublayer's update before the sum, and on the "
    "embedding, but never on the residual stream after that.",
)

MISTAKES = [
    Mistake(
        "norm-order",
        "This is post-norm, with the norm after the sum. GPT-2 is pre-norm: each norm comes before "
        "its layer, and only that layer reads its result.",
        Edit(
            BLOCK,
            *(NORM_1, "pass", SUM_1, "x = self.norm1(shortcut + self.dropout(x))"),
            *(NORM_2, "pass", SUM_2, "return self.norm2(shortcut + self.dropout(x))"),
        ),
    ),
    Mistake(
        "shortcut-after-norm",
        "A shortcut carries the normalised x. It must leave before the norm, and carry x itself.",
        Edit(BLOCK, "x = self.norm", "shortcut = x = self.norm"),
        Edit(BLOCK, NORM_1, f"shortcut = {NORM_1}"),
        Edit(BLOCK, "x = self.feed_forward(x)", "shortcut = x; x = self.feed_forward(x)"),
    ),
    Mistake(
        "norm-misplaced",
        "Each norm comes after its layer. It belongs before, on the layer's input.",
        Edit(
            BLOCK,
            *(NORM_1, "pass", "self.attention(x)", "self.norm1(self.attention(x))"),
            *(NORM_2, "pass", "self.feed_forward(x)", "self.norm2(self.feed_forward(x))"),
        ),
    ),
    Mistake(
        "norm-reused",
        "One norm serves both sublayers. `norm1` is for attention and `norm2` for feed-forward.",
        Edit(BLOCK, "self.norm2(x)", "self.norm1(x)"),
        Edit(BLOCK, "self.norm1(x)", "self.norm2(x)"),
    ),
    Mistake(
        "norms-swapped",
        "The two norms have changed places. `norm1` is for attention, `norm2` for feed-forward.",
        Edit(BLOCK, "norm1(x)", "SWAP", "norm2(x)", "norm1(x)", "SWAP", "norm2(x)"),
    ),
    Mistake(
        "shortcut-missing",
        "A sublayer's update replaces the residual stream. Each of the two updates is added to its "
        "sublayer's input.",
        Edit(BLOCK, "shortcut + ", ""),
        Edit(BLOCK, "x = shortcut + ", "x = "),
        Edit(BLOCK, "return shortcut + ", "return "),
    ),
    Mistake(
        "shortcut-stale",
        "The second shortcut carries the block's input, so what attention added is lost. It must "
        "start from the first sum.",
        Edit(BLOCK, "\n\n        shortcut = x", "\n"),
    ),
    Mistake(
        "branches-in-parallel",
        "The feed-forward sublayer reads the block's input. It must read the first sum, which "
        "holds what attention found.",
        Edit(
            BLOCK, "x = shortcut +", "first, x = shortcut, shortcut +", "norm2(x)", "norm2(first)"
        ),
    ),
    Mistake(
        "branches-swapped",
        "Feed-forward runs before attention. Attention comes first.",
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
    DROPOUT_MISSING.made_by(
        Edit(BLOCK, "self.dropout(x)", "x"),
        Edit(BLOCK, SUM_1, "x = shortcut + x"),
        Edit(BLOCK, SUM_2, "return shortcut + x"),
    ),
    DROPOUT_MISPLACED.made_by(
        Edit(BLOCK, "shortcut + self.dropout(x)", "self.dropout(shortcut + x)"),
        Edit(
            BLOCK,
            "self.dropout(x)",
            "x",
            "n(x)",
            "n(self.dropout(x))",
            "d(x)",
            "d(self.dropout(x))",
        ),
        Edit(BLOCK, SUM_1, "x = shortcut + x", SUM_2, "return self.dropout(shortcut + x)"),
    ),
    Mistake(
        "dropout-not-passed",
        "The config's dropout does not reach the attention layer, which keeps its default of 0.",
        Edit(BLOCK, "config.n_heads, config.dropout", "config.n_heads, 0.0"),
    ),
    EPS_NOT_PASSED.made_by(
        Edit(BLOCK, ", config.eps", ""),
        Edit(BLOCK, "norm1 = LayerNorm(width, config.eps", "norm1 = LayerNorm(width"),
        Edit(BLOCK, "norm2 = LayerNorm(width, config.eps", "norm2 = LayerNorm(width"),
    ),
    Mistake(
        "change-erased-by-norm",
        "Your change to a token is one that a layer norm erases: it moves or stretches all the "
        "features alike. Change the pattern among them.",
        Edit("influence_table", "+= torch.randn(d_model)", "+= 1"),
        Edit("influence_table", "+= torch.randn(d_model)", "*= 2"),
    ),
    Mistake(
        "influences-transposed",
        "Your table is transposed. A row is an output, and a column is the input that you changed.",
        Edit("influence_table", "table[:, j]", "table[j]"),
    ),
    Mistake(
        "changes-pile-up",
        "Your earlier changes are still in the input when you try the next position, which then "
        "gets the blame for them. Start each experiment from `x`.",
        Edit(
            "influence_table",
            *("        nudged = x.clone()\n", ""),
            *("    for j in", "    nudged = x.clone()\n    for j in"),
        ),
    ),
    Mistake(
        "changes-cancel",
        "You add up an output's features before you ask whether it moved. Rises and falls can "
        "cancel, and after a norm they do.",
        Edit("influence_table", "change.abs().amax(dim=-1)", "change.sum(dim=-1).abs()"),
    ),
]
