"""Chapter 13: the encoder."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn, randint, randn, tensor

import gptref
from gptcheck.judging.calling import Watcher, randomised, run
from gptcheck.judging.cases import Call, Case, Trial
from gptcheck.judging.exercise import ROWS, ROWS_AND_POSITIONS, Exercise
from gptcheck.judging.findings import Finding, Place, Reason, finding, point_to
from gptcheck.mistakes import Edit, Mistake
from gptcheck.topics.ch05_attention import READY_MADE_ATTENTION
from gptcheck.topics.ch07_block import SMALL
from gptcheck.topics.ch09_generation import VOCABULARY
from gptcheck.tracebacks import running_line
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
    yield Case(Call(model, ids, BLANK - 1), "with more than one text in the batch", tolerance=5e-5)
    yield Case(Call(model, ids * REAL, BLANK), "with padding", tolerance=5e-5)


QUERIES_MASKED = finding(
    "mask-hides-queries",
    "Your mask hides whole rows of the scores, which are queries. Padding should be hidden from "
    "every query, so the mask must hide columns, which are keys. The scores have shape "
    "(B, H, Tq, Tk), so check in which dimension your mask has its T tokens.",
)
VERY_NEGATIVE = -1000
# The torch functions with which an attention layer reads its mask as True and False.
TRUTH_TESTS = {"bool", "logical_not", "__invert__", "eq", "__eq__", "masked_fill", "where"}


def _marks_padding(mask: Tensor) -> bool:
    """Return whether a tensor is zero at just the padding of REAL, or at just its real tokens."""
    if mask.numel() != REAL.numel():
        return False
    is_zero = mask.reshape(REAL.shape) == 0
    return torch.equal(is_zero, REAL) or torch.equal(is_zero, ~REAL)


def _is_additive(mask: Tensor) -> bool:
    return mask.is_floating_point() and bool((mask <= VERY_NEGATIVE).any())


def _additive_mask(made_at: tuple[Place, ...]) -> Finding:
    fault = finding(
        "mask-additive",
        "You make an additive mask: a tensor of very negative numbers and zeros, which some "
        "libraries add to the scores. This course uses another convention. Its attention expects "
        "a mask of booleans, with True for a key that may be attended to.",
    )
    return replace(fault, origins=(point_to(made_at, Reason.NAMED),), needs_rewrite=True)


class _MaskWatcher(Watcher):
    """Notes how the padding mask of REAL is misused.

    A misused mask mostly gives `nan` or an exception, so the results cannot tell the ways apart.
    """

    def __init__(self) -> None:
        super().__init__()
        self.faults: list[Finding] = []
        self.additive_made_at: tuple[Place, ...] = ()

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if self.finished:
            return func(*args, **(kwargs or {}))
        self._inspect(getattr(func, "__name__", ""), args)
        made = func(*args, **(kwargs or {}))
        if isinstance(made, Tensor) and _marks_padding(made) and _is_additive(made):
            self.additive_made_at = self.additive_made_at or running_line()
        return made

    def _inspect(self, operation: str, args: tuple) -> None:
        length = REAL.shape[1]
        tensors = [argument for argument in args if isinstance(argument, Tensor)]
        meets_scores = any(
            each.is_floating_point() and each.shape[-2:] == (length, length) for each in tensors
        )
        for mask in filter(_marks_padding, tensors):
            if operation in TRUTH_TESTS and _is_additive(mask):
                self.faults.append(_additive_mask(self.additive_made_at))
            elif meets_scores and mask.shape[-2:] == (length, 1):
                self.faults.append(QUERIES_MASKED)


def misused_mask(padded: Call, exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    """Watch the answer on a call that has the padding of REAL, which the failed one may lack."""
    with _MaskWatcher() as watcher:
        run(exercise, trial.subject, replace(trial.case, call=padded))
    yield from watcher.faults


def _additive_result(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    if isinstance(trial.actual.value, Tensor) and _is_additive(trial.actual.value):
        with _MaskWatcher() as watcher:
            run(exercise, trial.subject, replace(trial.case, call=Call(REAL.long())))
        yield _additive_mask(watcher.additive_made_at)


ANY_STREAM = torch.ones(*REAL.shape, SMALL.d_model)
MASK_IN_LAYER = partial(misused_mask, Call(ANY_STREAM, PADDED))
MASK_IN_MODEL = partial(misused_mask, Call(REAL.long()))


def explain_mask_shape(mask: Tensor, needed: tuple[int, ...]) -> str:
    """Words for a mask that is one column, where it should be one row."""
    if mask.dtype != torch.bool or mask.dim() < 2:
        return ""
    rows, columns = mask.shape[-2:]
    if rows == 1 or columns != 1 or needed[-2:] != (1, rows):
        return ""
    return (
        "With your shape, the mask hides whole rows of the attention scores, which are queries. "
        "It has to hide columns, which are keys."
    )


EXERCISES = [
    Exercise(gptref.padding_mask, padding_mask, trace=_additive_result),
    Exercise(
        gptref.EncoderAttention,
        encoder_attention,
        READY_MADE_ATTENTION,
        properties=ROWS,
        trace=MASK_IN_LAYER,
        explain_shape=explain_mask_shape,
        parts_in_any_order=True,
    ),
    Exercise(gptref.PositionWise, position_wise, properties=ROWS_AND_POSITIONS),
    Exercise(
        gptref.EncoderBlock,
        encoder_block,
        properties=ROWS,
        trace=MASK_IN_LAYER,
        explain_shape=explain_mask_shape,
    ),
    Exercise(
        gptref.BERT, bert, properties=ROWS, trace=MASK_IN_MODEL, explain_shape=explain_mask_shape
    ),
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
ALONG_QUERIES = ("[:, None, :, None]", "[:, None, :, None].expand(-1, -1, -1, ids.shape[1])")
OTHER_SHAPES = ("", "[:, None]", "[None, None]", "[..., None, None]")
SELF = "EncoderAttention"
ENCODER = "EncoderBlock"
ALL_TRUE = "mask | True"
TRIANGLE = "x.new_ones(x.shape[1], mask.shape[-1]).tril().bool()"
HIDDEN = "self.activation(self.expand(x))"
TOP = "self.final_norm(F.gelu(self.transform(x)))"
# Later chapters have these too.
MASK_DISCARDED = Mistake(
    "mask-discarded",
    "The padding mask has no effect on an attention layer, so real tokens attend to the padding. "
    "A text's result would then depend on how much padding it was given. Follow the mask through "
    "your code, and check that it reaches the attention scores and changes them.",
)
NORM_REUSED = Mistake(
    "norm-reused",
    "The same layer norm is applied after two different sublayers. Each sublayer needs a norm of "
    "its own, because each norm learns its own scale and shift. Check which norm you call after "
    "each sublayer.",
)
EPS_NOT_PASSED = Mistake(
    "eps-not-passed",
    "At least one of your layer norms uses the default eps, and not the one in the config. A "
    "`LayerNorm` uses 1e-5 unless it is given another value when it is made. Check every place "
    "where you make one.",
)
RETURNS_PROBABILITIES = Mistake(
    "returns-probabilities",
    "Your model returns probabilities, because a softmax is applied to the LM head's output. It "
    "must return the raw logits. The loss applies its own softmax to them later.",
)
EXTRA_SHORTCUT = Mistake(
    "extra-shortcut",
    "A sublayer's input is added to the result again after the norm. In a post-norm block, the "
    "input is added just once, before the norm. If you use `post_norm`, remember that it does "
    "this addition for you.",
)

MISTAKES = [
    Mistake(
        "shortcut-stale",
        "Your second residual connection adds the block's original input, so it skips over the "
        "attention sublayer. A residual connection must add the same vectors that its own "
        "sublayer reads. Check what you add to the output of `feed_forward`.",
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
        "Your mask is True at the padding and False at the real tokens, which is the wrong way "
        "round. In this course, True means that a key may be attended to, so your mask would hide "
        "the text and show only the padding.",
        Edit("padding_mask", "!= 0", "== 0", spreads=False),
    ),
    Mistake(
        "padding-mask-axes",
        "Your mask runs along the dimension of the queries, so it hides whole rows of the scores. "
        "Padding should be hidden from every query, so the mask must hide columns, which are "
        "keys. The scores have shape (B, H, Tq, Tk), so check in which dimension your T tokens "
        "end up.",
        *(Edit("padding_mask", AXES, axes, spreads=False) for axes in ALONG_QUERIES),
    ),
    Mistake(
        "padding-mask-axes",
        "Your mask does not have the shape (B, 1, 1, T). It must broadcast against scores of "
        "shape (B, H, Tq, Tk), with the texts in the first dimension and the keys in the last. In "
        "an index, each `:` keeps a dimension, and each `None` inserts a new one of size 1.",
        *(Edit("padding_mask", AXES, axes, spreads=False) for axes in OTHER_SHAPES),
    ),
    MASK_DISCARDED.made_by(
        Edit(SELF, "n_heads, mask)", "n_heads, None)"),
        Edit(ENCODER, "(h, mask)", f"(h, {ALL_TRUE})"),
        Edit("BERT", "block(x, mask)", f"block(x, {ALL_TRUE})"),
    ),
    Mistake(
        "padding-assumed-last",
        "Your mask treats the padding as if it always stood at the end of a row. That happens if "
        "you count each row's real tokens, or if you hide everything from the first 0 on. Id 0 is "
        "padding wherever it stands, so each position must be judged by its own id.",
        Edit(
            "padding_mask",
            "(ids != 0)",
            "(ids.new_ones(ids.shape).cumsum(1) - 1 < (ids != 0).sum(1, keepdim=True))",
            spreads=False,
        ),
        Edit("padding_mask", "(ids != 0)", "((ids == 0).cumsum(1) == 0)", spreads=False),
    ),
    Mistake(
        "mask-additive",
        "You add the mask to the scores, as some libraries do with theirs. This course's mask "
        "holds booleans, so adding it only raises the real tokens' scores by 1, and the padding "
        "still gets some weight. A key is hidden only when its score is minus infinity.",
        Edit(
            SELF,
            "attend_heads(self.query(x), self.key(x), self.value(x), self.n_heads, mask)",
            "[f(x).unflatten(-1, (self.n_heads, -1)) for f in (self.query, self.key, self.value)]; "
            "q, k, v = (each.transpose(1, 2) for each in mixed); "
            "weights = (q @ k.mT / q.shape[-1] ** 0.5 + mask).softmax(-1); "
            "mixed = (weights @ v).transpose(1, 2).flatten(2)",
        ),
    ),
    Mistake(
        "unwanted-mask",
        "Your attention hides the later tokens from each query, as a causal mask does. In an "
        "encoder, a token may look both back and ahead, and only the padding is hidden. Use just "
        "the mask that you are given.",
        Edit(SELF, "n_heads, mask)", f"n_heads, mask & {TRIANGLE})"),
        Edit(SELF, "n_heads, mask)", f"n_heads, {TRIANGLE})"),
    ),
    Mistake(
        "activation-missing",
        "No activation function takes effect between `expand` and `project`. Without one, the two "
        "linear layers can do no more than a single linear layer. Check that you call "
        "`activation`, and that its result is what `project` reads.",
        Edit("PositionWise", HIDDEN, "self.expand(x)"),
    ),
    Mistake(
        "activation-wrong",
        "Your code applies a different activation function from the one that is asked for. If a "
        "function is passed in as `activation`, that is the one that must be applied. Otherwise, "
        "use the one that the docstring names.",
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
        "You apply the activation function to the layer's input or to its final output. It "
        "belongs between `expand` and `project`, where each token has 4 * D features, and nowhere "
        "else.",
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
        "In at least one place, your model uses GPT-2's tanh form of GELU, which is what your own "
        "`gelu` computes. BERT was trained with the exact GELU, `F.gelu`, whose values differ "
        "slightly. Check both the function that you give to the blocks and the one after "
        "`transform`.",
        Edit("BERT", "F.gelu", "nn.GELU('tanh')"),
        Edit("BERT", "F.gelu(", "nn.GELU('tanh')("),
        Edit("BERT", "config, F.gelu", "config, nn.GELU('tanh')"),
    ),
    NORM_REUSED.made_by(Edit(ENCODER, "x, self.norm2", "x, self.norm1")),
    EPS_NOT_PASSED.made_by(Edit(f"{ENCODER} BERT", ", config.eps", "")),
    Mistake(
        "bert-head-order",
        "No GELU takes effect between `transform` and `final_norm`. Compare what you do after the "
        "last block with the numbered steps in the docstring.",
        Edit("BERT", TOP, "self.final_norm(self.transform(x))"),
    ),
    Mistake(
        "bert-head-order",
        "After the last block, you apply `transform`, GELU and `final_norm` in the wrong order. "
        "Compare your code with the numbered steps in the docstring. In nested calls, the "
        "innermost call runs first.",
        Edit("BERT", TOP, "F.gelu(self.final_norm(self.transform(x)))"),
        Edit("BERT", TOP, "F.gelu(self.transform(self.final_norm(x)))"),
    ),
    Mistake(
        "every-token-replaced",
        "You return a guess at every position, so tokens that are not blanks get replaced too. "
        "Use the guess only where `ids` holds `blank_id`, and keep the original token everywhere "
        "else.",
        Edit("fill_blanks", "guesses.where(ids == blank_id, ids)", "guesses"),
    ),
    Mistake(
        "every-token-replaced",
        "You keep the blanks and replace all the other tokens, which is the wrong way round. Check "
        "which value a blank gets, and which value any other token gets.",
        Edit("fill_blanks", "ids == blank_id", "ids != blank_id"),
    ),
    Mistake(
        "wrong-position",
        "You fill a blank from the logits of a different position. A GPT's logits predict the "
        "next token, but BERT's logits at a position are for the token that belongs at that same "
        "position. Read each blank's guess at the blank itself.",
        Edit("fill_blanks", "model(ids)", "model(ids).roll(1, 1)"),
        Edit("fill_blanks", "model(ids)", "model(ids)[:, -1:]"),
    ),
    RETURNS_PROBABILITIES.made_by(Edit("BERT", f"{TOP})", f"{TOP}).softmax(-1)")),
    Mistake(
        "blocks-not-chained",
        "Only your last block affects the result, and it reads the embeddings directly. Each block "
        "must read the output of the block before it. Check that you call every block, and pass "
        "each result on to the next.",
        Edit("BERT", "in self.blocks:", "in self.blocks[-1:]:"),
    ),
    EXTRA_SHORTCUT.made_by(Edit(ENCODER, "post_norm(x", "x + post_norm(x")),
    Mistake(
        "token-not-blanked",
        "The model can still see each token while you score it, so it has nothing to guess. Each "
        "copy of a text must have `blank_id` in place of the token that is scored. Check that the "
        "blanked copies are what you pass to the model.",
        Edit("blanked_losses", "blank_id, ids[:, None, :]", "ids[:, None, :], ids[:, None, :]"),
    ),
    Mistake(
        "too-much-blanked",
        "The model sees blanks in place of tokens that are not being scored, so it loses its "
        "clues. Each copy of a text must have exactly one blank, and keep all its other tokens. "
        "Print the copies of one short text to see where your blanks are.",
        Edit("blanked_losses", "torch.eye(length).bool()", "torch.ones(length, length).bool()"),
        Edit("blanked_losses", "torch.eye(length).bool()", "~torch.eye(length).bool()"),
    ),
    Mistake(
        "scores-the-blank",
        "You measure the probability that the model gives to `blank_id` itself. The target is the "
        "original token that the blank replaced, so take the targets from the unchanged `ids`.",
        Edit("blanked_losses", "ids.unsqueeze(-1)", "copies[:, places, places].unsqueeze(-1)"),
    ),
    Mistake(
        "padding-scored",
        "You give the padding a loss, as if it were a word to guess. Padding is not part of the "
        "text, so the docstring asks for a loss of 0 wherever the id is 0.",
        Edit("blanked_losses", "losses.masked_fill(ids == 0, 0.0)", "losses"),
    ),
    Mistake(
        "model-run-again",
        "You call the model more than once, which is slow, and the docstring allows only one "
        "call. The model accepts a batch of any size, so the blanked copies of all the texts can "
        "be the rows of a single batch.",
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

PADDING = "What padding does to attention"
MASK_SHAPE = "The shape of the mask"
ACTIVATION = "The first difference: the activation function"

PASSAGES: dict[str, str] = {
    "padding_mask": MASK_SHAPE,
    "EncoderAttention": "The layer",
    "PositionWise": ACTIVATION,
    "EncoderBlock": "The second difference: post-norm",
    "BERT": "The whole model",
    "fill_blanks": "Filling the blanks",
    "blanked_losses": "Challenge: `blanked_losses` (optional, 30 minutes)",
    "mask-discarded": PADDING,
    "mask-hides-queries": PADDING,
    "mask-additive": MASK_SHAPE,
    "unwanted-mask": "Attention both ways",
    "activation-wrong": ACTIVATION,
    "gelu-tanh-form": ACTIVATION,
    "eps-not-passed": "BERT's hyperparameters",
    "blocks-not-chained": "A list of modules",
    "wrong-position": "Training without cheating",
}
