"""Chapter 13: the encoder."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor, nn, randint, randn, tensor

import gptref
from gptcheck.judging.calling import randomised
from gptcheck.judging.cases import Call, Case
from gptcheck.judging.exercise import ROWS, ROWS_AND_POSITIONS, Exercise
from gptcheck.mistakes import Edit, Mistake
from gptcheck.topics.ch05_attention import READY_MADE_ATTENTION
from gptcheck.topics.ch07_block import SMALL
from gptcheck.topics.ch09_generation import VOCABULARY
from gptref.challenges import ch13

BLANK = 3
REAL = tensor([[1, 1, 1, 1, 0, 0], [1, 1, 1, 1, 1, 0]]).bool()
PADDED = REAL[:, None, None]
UNPADDED = torch.ones(1, 1, 1, 6, dtype=torch.bool)


def stream_of(length: int) -> Tensor:
    return 1.5 * randn(2, length, 12) + 0.5


def padded_ids() -> Tensor:
    return randint(1, 17, REAL.shape) * REAL


def padding_mask() -> Iterator[Case]:
    yield Case(Call(tensor([[7, 1, 4, 0], [5, 9, 0, 0]])))
    yield Case(Call(tensor([[0, 0, 2, 0, 8]])), "when the padding is not at the end")
    yield Case(Call(randint(1, 17, (3, 5))), "with no padding")


def with_masks(build: Call, *streams: Tensor) -> Iterator[Case]:
    yield Case(Call(*(x[:1] for x in streams), UNPADDED), build=build, gradients=False)
    yield Case(Call(*streams, PADDED), "on a padded batch", build, training=True)


def encoder_attention() -> Iterator[Case]:
    yield from with_masks(Call(12, 3), stream_of(6))
    yield Case(Call(stream_of(6), PADDED), "with another number of heads", Call(12, 4))


def position_wise() -> Iterator[Case]:
    yield Case(Call(2 * randn(2, 3, 5)), build=Call(5, torch.tanh))
    yield Case(Call(2 * randn(3, 7)), "with another activation", Call(7, torch.sigmoid))


def block_cases(streams: list[Tensor], *more: object) -> Iterator[Case]:
    yield from with_masks(Call(SMALL, *more), *streams)
    other = Call(replace(SMALL, eps=0.5, n_heads=2), *more)
    yield Case(Call(*streams, PADDED), "when eps is not the default", other, gradients=False)
    dropping = Call(replace(SMALL, dropout=0.3), *more)
    yield Case(Call(*streams, PADDED), "in training mode", dropping, training=True, gradients=False)


def encoder_block() -> Iterator[Case]:
    return block_cases([stream_of(6)], torch.tanh)


def model_cases(*ids: Tensor) -> Iterator[Case]:
    def case(rows: tuple[Tensor, ...], when: str, build: Call, gradients: bool = False) -> Case:
        return Case(Call(*rows), when, build, gradients=gradients, tolerance=2e-5)

    plain = Call(SMALL)
    yield case(tuple(each[:1, :4] for each in ids), "", plain)
    yield case(ids, "on a padded batch", plain, gradients=True)
    yield case(ids, "when eps is not the default", Call(replace(SMALL, eps=0.5, n_layers=1)))


def bert() -> Iterator[Case]:
    return model_cases(padded_ids())


class ToyEncoder(nn.Module):
    """Its guess at each place depends on the whole row, and is never what stands there."""

    def __repr__(self) -> str:
        return "model"

    def forward(self, ids: Tensor) -> Tensor:
        places = torch.arange(ids.shape[1])
        steps = 1 + (ids.sum(dim=1, keepdim=True) + 5 * places) % (VOCABULARY - 1)
        return 0.1 * nn.functional.one_hot((ids + steps) % VOCABULARY, VOCABULARY)


def fill_blanks() -> Iterator[Case]:
    model = ToyEncoder().eval()
    yield Case(Call(model, tensor([[7, 1, BLANK, 4]]), BLANK))
    several = tensor([[BLANK, 5, BLANK, 6, 0], [8, 2, 9, 1, BLANK]])
    yield Case(Call(model, several, BLANK), "with several blanks")
    yield Case(Call(model, several, 9), "with another blank_id")
    yield Case(Call(model, randint(4, VOCABULARY, (2, 3)), BLANK), "with no blank")


class CountingBERT(gptref.BERT):
    runs = 0

    def forward(self, ids: Tensor) -> Tensor:
        self.runs += 1
        return super().forward(ids)


def blanked_losses() -> Iterator[Case]:
    model = randomised(CountingBERT(replace(SMALL, n_layers=1)))
    ids = randint(BLANK + 1, 17, REAL.shape)
    yield Case(Call(model, ids[:1, :4], BLANK), tolerance=5e-5)
    yield Case(Call(model, ids, BLANK - 1), "with a batch above 1", tolerance=5e-5)
    yield Case(Call(model, ids * REAL, BLANK), "with padding", tolerance=5e-5)


EXERCISES = [
    Exercise(gptref.padding_mask, padding_mask),
    Exercise(
        gptref.EncoderAttention,
        encoder_attention,
        READY_MADE_ATTENTION,
        properties=ROWS,
        parts_in_any_order=True,
    ),
    Exercise(gptref.PositionWise, position_wise, properties=ROWS_AND_POSITIONS),
    Exercise(gptref.EncoderBlock, encoder_block, properties=ROWS),
    Exercise(gptref.BERT, bert, properties=ROWS),
    Exercise(gptref.fill_blanks, fill_blanks, gradients=False, returns_copy=True),
]
CHALLENGE = Exercise(
    ch13.blanked_losses,
    blanked_losses,
    gradients=False,
    observe=lambda losses, call: (losses, call.args[0].runs),
    results=("the losses", "the number of calls of the model"),
)

AXES = "[:, None, None, :]"
SELF = "EncoderAttention"
ENCODER = "EncoderBlock"
ALL_TRUE = "mask | True"
TRIANGLE = "x.new_ones(x.shape[1], mask.shape[-1]).tril().bool()"
HIDDEN = "self.activation(self.expand(x))"
TOP = "self.final_norm(F.gelu(self.transform(x)))"
# Later chapters have these too.
MASK_DISCARDED = Mistake(
    "mask-discarded",
    "Real tokens attend to padding: your results are those of attention with nothing masked.",
)
UNWANTED_MASK = Mistake(
    "unwanted-mask",
    "You apply a causal mask. Here a query may see every real token, early or late.",
)
ACTIVATION_WRONG = Mistake(
    "activation-wrong",
    "The activation function is not the one asked for. Use the `activation` that is passed in, or "
    "the one that the docstring names.",
)
NORM_REUSED = Mistake(
    "norm-reused", "One norm serves two sublayers. Each sublayer must have a norm of its own."
)
EPS_NOT_PASSED = Mistake(
    "eps-not-passed",
    "The config's eps does not reach every norm. One that is not given it keeps its default.",
)
RETURNS_PROBABILITIES = Mistake(
    "returns-probabilities",
    "You apply a softmax to the logits. The model returns the LM head's raw scores.",
)
BLOCKS_NOT_CHAINED = Mistake(
    "blocks-not-chained",
    "Each block is given the embedding. It must be given the previous block's output.",
)
EXTRA_SHORTCUT = Mistake(
    "extra-shortcut",
    "`post_norm` has the residual connection inside it, and you add the input a second time.",
)

MISTAKES = [
    Mistake(
        "shortcut-stale",
        "The second residual connection carries the block's input, so what attention added is "
        "lost. It must carry the result of `norm1`.",
        Edit(
            "EncoderBlock",
            *("x = post_norm(", "y = post_norm("),
            *(
                "post_norm(x, self.norm2, self.feed_forward)",
                "self.norm2(x + self.feed_forward(y))",
            ),
        ),
    ),
    Mistake(
        "mask-inverted",
        'The mask is the wrong way round. True means "may attend", so it marks the real tokens.',
        Edit("padding_mask", "!= 0", "== 0", spreads=False),
    ),
    Mistake(
        "padding-mask-axes",
        "The mask's dimensions are misplaced. It meets scores of shape (B, H, Tq, Tk). So the "
        "texts must lie along its first dimension, and the keys that it hides along its last.",
        *(
            Edit("padding_mask", AXES, axes, spreads=False)
            for axes in ("", "[:, None]", "[:, None, :, None]", "[None, None]", "[..., None, None]")
        ),
    ),
    MASK_DISCARDED.made_by(
        Edit(SELF, "n_heads, mask)", "n_heads, None)"),
        Edit(ENCODER, "(h, mask)", f"(h, {ALL_TRUE})"),
        Edit("BERT", "block(x, mask)", f"block(x, {ALL_TRUE})"),
    ),
    UNWANTED_MASK.made_by(
        Edit(SELF, "n_heads, mask)", f"n_heads, mask & {TRIANGLE})"),
        Edit(SELF, "n_heads, mask)", f"n_heads, {TRIANGLE})"),
    ),
    Mistake(
        "activation-missing",
        "`activation` is not applied between `expand` and `project`.",
        Edit("PositionWise", HIDDEN, "self.expand(x)"),
    ),
    ACTIVATION_WRONG.made_by(
        *(
            Edit("PositionWise", "self.activation(", f"{name}(")
            for name in ("F.gelu", "F.relu", "nn.GELU('tanh')")
        ),
        *(
            Edit(ENCODER, "d_model, activation", f"d_model, {name}")
            for name in ("F.gelu", "F.relu", "nn.GELU('tanh')")
        ),
        Edit("BERT", "F.gelu", "F.relu"),
    ),
    Mistake(
        "activation-misplaced",
        "The activation belongs between `expand` and `project`, and nowhere else.",
        Edit("PositionWise", f"self.project({HIDDEN})", f"self.activation(self.project({HIDDEN}))"),
        Edit("PositionWise", HIDDEN, "self.expand(self.activation(x))"),
        Edit(
            "PositionWise",
            f"self.project({HIDDEN})",
            "self.activation(self.project(self.expand(x)))",
        ),
    ),
    Mistake(
        "gelu-tanh-form",
        "This is GPT-2's tanh form of GELU, your own `gelu`. BERT was trained with the exact one, "
        "`F.gelu`, both in its blocks and before its LM head.",
        Edit("BERT", "F.gelu", "nn.GELU('tanh')"),
        Edit("BERT", "F.gelu(", "nn.GELU('tanh')("),
        Edit("BERT", "config, F.gelu", "config, nn.GELU('tanh')"),
    ),
    NORM_REUSED.made_by(Edit(ENCODER, "x, self.norm2", "x, self.norm1")),
    EPS_NOT_PASSED.made_by(Edit(f"{ENCODER} BERT", ", config.eps", "")),
    Mistake(
        "bert-head-order",
        "After the last block the order is `transform`, GELU, `final_norm`, `head`.",
        Edit("BERT", TOP, "self.final_norm(self.transform(x))"),
        Edit("BERT", TOP, "F.gelu(self.final_norm(self.transform(x)))"),
        Edit("BERT", TOP, "F.gelu(self.transform(self.final_norm(x)))"),
    ),
    Mistake(
        "every-token-replaced",
        "You replace tokens that are not blanks. They must stay as they were.",
        Edit("fill_blanks", "guesses.where(ids == blank_id, ids)", "guesses"),
        Edit("fill_blanks", "ids == blank_id", "ids != blank_id"),
    ),
    Mistake(
        "wrong-position",
        "You read the logits of another position. In an encoder, a position's logits are for the "
        "token that stands there, and not for the next one.",
        Edit("fill_blanks", "model(ids)", "model(ids).roll(1, 1)"),
        Edit("fill_blanks", "model(ids)", "model(ids)[:, -1:]"),
    ),
    RETURNS_PROBABILITIES.made_by(Edit("BERT", f"{TOP})", f"{TOP}).softmax(-1)")),
    BLOCKS_NOT_CHAINED.made_by(Edit("BERT", "in self.blocks:", "in self.blocks[-1:]:")),
    EXTRA_SHORTCUT.made_by(Edit(ENCODER, "post_norm(x", "x + post_norm(x")),
    Mistake(
        "token-not-blanked",
        "Each position can see its own token, so it has nothing to guess. The token that is "
        "scored must be a blank.",
        Edit("blanked_losses", "blank_id, ids[:, None, :]", "ids[:, None, :], ids[:, None, :]"),
    ),
    Mistake(
        "too-much-blanked",
        "You blank the other tokens. Each copy of a text has one blank, and keeps all the rest as "
        "clues.",
        Edit("blanked_losses", "torch.eye(length).bool()", "torch.ones(length, length).bool()"),
        Edit("blanked_losses", "torch.eye(length).bool()", "~torch.eye(length).bool()"),
    ),
    Mistake(
        "scores-the-blank",
        "You take the probability of the blank itself. The target is the token that stood there "
        "before.",
        Edit("blanked_losses", "ids.unsqueeze(-1)", "copies[:, places, places].unsqueeze(-1)"),
    ),
    Mistake(
        "padding-scored",
        "Padding gets a loss, as if it were a word to guess. The docstring says what it should "
        "get.",
        Edit("blanked_losses", "losses.masked_fill(ids == 0, 0.0)", "losses"),
    ),
    Mistake(
        "model-run-again",
        "You call the model more than once. The blanked copies of all the texts can be the rows "
        "of one batch.",
        Edit(
            "blanked_losses",
            "    places =",
            "    for _ in range(length - 1): model(ids)\n    places =",
        ),
        Edit(
            "blanked_losses",
            "    places =",
            "    for _ in range(batch - 1): model(ids)\n    places =",
        ),
    ),
]
