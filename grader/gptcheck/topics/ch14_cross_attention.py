"""Chapter 14: the encoder-decoder."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor, nn, randint

import gptref
from gptcheck.judging.cases import Call, Case, on_slices
from gptcheck.judging.exercise import CAUSAL, ROWS, ROWS_AND_POSITIONS, Exercise
from gptcheck.mistakes import Edit, Mistake
from gptcheck.topics.ch05_attention import READY_MADE_ATTENTION
from gptcheck.topics.ch07_block import SMALL
from gptcheck.topics.ch09_generation import VOCABULARY, ToyModel
from gptcheck.topics.ch13_encoder import (
    ANY_STREAM,
    EPS_NOT_PASSED,
    EXTRA_SHORTCUT,
    MASK_DISCARDED,
    NORM_REUSED,
    PADDED,
    REAL,
    RETURNS_PROBABILITIES,
    block_cases,
    misused_mask,
    model_cases,
    padded_ids,
    stream_of,
    with_masks,
)
from gptref.challenges import ch14


def cross_attention() -> Iterator[Case]:
    yield from with_masks(Call(12, 3), stream_of(5), stream_of(6))
    yield Case(Call(stream_of(6), stream_of(6), PADDED), "when T equals S", Call(12, 4))


def decoder_block() -> Iterator[Case]:
    return block_cases([stream_of(5), stream_of(6)])


def sinusoidal_embedding() -> Iterator[Case]:
    build = Call(17, 6)
    yield Case(Call(randint(17, (1, 2))), build=build)
    yield Case(Call(randint(17, (3, 5))), "with more than one text in the batch", build)
    longest = Call(randint(17, (1, 1024)))
    yield Case(longest, "with 1024 tokens", Call(17, 4), gradients=False, tolerance=3e-4)
    yield on_slices(Call(randint(17, (3, 5))), build)


def translator() -> Iterator[Case]:
    ids = padded_ids(), randint(1, 17, (2, 3))
    yield from model_cases(*ids)
    yield on_slices(Call(*ids), Call(SMALL), tolerance=2e-5)


class ToyTranslator(ToyModel):
    """Its choice depends on the source, and on every token of the target so far."""

    def forward(self, source: Tensor, target: Tensor) -> Tensor:  # type: ignore[override]
        if len(source) != len(target):
            raise ValueError("the model needs a row of the target for each row of the source")
        weighted = (source * torch.arange(1, source.shape[1] + 1)).sum(dim=1, keepdim=True)
        return super().forward(target + weighted)


def translate() -> Iterator[Case]:
    model = ToyTranslator(99)
    yield Case(Call(model, randint(1, VOCABULARY, (1, 3)), 2, 7))
    yield Case(
        Call(model, randint(1, VOCABULARY, (3, 4)), 5, 6), "with more than one text in the batch"
    )
    yield Case(Call(model, randint(1, VOCABULARY, (2, 4)), 1, 1), "when length is 1")


class CountingTranslator(ToyTranslator):
    rows = 0

    def forward(self, source: Tensor, target: Tensor) -> Tensor:  # type: ignore[override]
        self.rows += len(source)
        return super().forward(source, target)


def translate_until_end() -> Iterator[Case]:
    start, end = 1, 2
    while True:  # Until there are sources whose translations end after each of 1 to 6 tokens.
        model, sources = CountingTranslator(99), randint(1, VOCABULARY, (200, 4))
        model.logits[:, 0] = -1.0
        lengths = (ch14.translate_until_end(model, sources, start, end, 7) != 0).sum(dim=1)
        if set(lengths.tolist()) >= set(range(1, 8)):
            break
    model.calls = model.rows = 0

    def call(wanted: list[int], max_length: int) -> Call:
        rows = [lengths.tolist().index(length) for length in wanted]
        return Call(model, sources[rows], start, end, max_length)

    yield Case(call([3], 5))
    yield Case(call([2, 5, 3], 6), "when the rows end at different steps")
    yield Case(call([4, 1, 7, 2, 5], 5), "when a row reaches max_length")
    yield Case(call([3, 6], 1), "when max_length is 1")


MASK_IN_LAYER = partial(misused_mask, Call(ANY_STREAM, ANY_STREAM, PADDED))
MASK_IN_MODEL = partial(misused_mask, Call(REAL.long(), torch.ones_like(REAL).long()))

EXERCISES = [
    Exercise(
        gptref.CrossAttention,
        cross_attention,
        READY_MADE_ATTENTION,
        properties=ROWS_AND_POSITIONS,
        trace=MASK_IN_LAYER,
        parts_in_any_order=True,
    ),
    Exercise(
        gptref.DecoderBlock,
        decoder_block,
        ready_made=nn.TransformerDecoderLayer,
        properties=CAUSAL,
        trace=MASK_IN_LAYER,
    ),
    Exercise(gptref.SinusoidalEmbedding, sinusoidal_embedding, properties=ROWS),
    Exercise(
        gptref.Translator, translator, properties=ROWS, trace=MASK_IN_MODEL, parts_in_any_order=True
    ),
    Exercise(gptref.translate, translate, gradients=False),
]
CHALLENGE = Exercise(
    ch14.translate_until_end,
    translate_until_end,
    gradients=False,
    observe=lambda ids, call: (ids, call.args[0].rows),
    results=("the ids", "the total number of rows fed to the model"),
)

CROSS = "CrossAttention"
DECODER = "DecoderBlock"
ALL_TRUE = "mask | True"
TRIANGLE = "x.new_ones(x.shape[1], mask.shape[-1]).tril().bool()"
SINUSOIDS = "sinusoidal_positions(ids.shape[1], vectors.shape[-1]).to(ids.device)"

MISTAKES = [
    MASK_DISCARDED.made_by(
        Edit(CROSS, "n_heads, mask)", "n_heads, None)"),
        Edit(DECODER, "(h, memory, mask)", f"(h, memory, {ALL_TRUE})"),
        Edit("Translator", "block(memory, mask)", f"block(memory, {ALL_TRUE})"),
        Edit("Translator", "(x, memory, mask)", f"(x, memory, {ALL_TRUE})"),
        Edit("Translator", "padding_mask(source)", "padding_mask(source) | True"),
    ),
    Mistake(
        "unwanted-mask",
        "Your cross-attention hides the later tokens of the source from each query, as a causal "
        "mask does. The whole source is known from the start, so every query may see all of it "
        "except the padding. Use just the mask that you are given.",
        Edit(CROSS, "n_heads, mask)", f"n_heads, mask & {TRIANGLE})"),
        Edit(CROSS, "n_heads, mask)", f"n_heads, {TRIANGLE})"),
    ),
    Mistake(
        "mask-from-target",
        "The decoder's blocks are given a padding mask that is made from the target. That mask is "
        "for cross-attention, whose keys come from the source, so it is the source's padding that "
        "it must hide. Check which ids you make it from.",
        Edit("Translator", "(x, memory, mask)", "(x, memory, padding_mask(target))"),
    ),
    Mistake(
        "cross-attention-sources",
        "Your queries, keys or values are made from the wrong text. In cross-attention, the "
        "target asks and the source answers. So the queries come from the target's vectors, and "
        "the keys and the values both come from the memory. Check which input each linear layer "
        "reads.",
        Edit(CROSS, "self.query(x)", "self.query(memory)"),
        Edit(CROSS, "self.key(memory)", "self.key(x)"),
        Edit(CROSS, "self.value(memory)", "self.value(x)"),
        Edit(CROSS, "(memory)", "(x)"),
        Edit(CROSS, "query(x)", "query(memory)", "value(memory)", "value(x)"),
        Edit(CROSS, "(memory)", "(x)", "query(x)", "query(memory)"),
    ),
    Mistake(
        "cross-attention-sources",
        "Your cross-attention gets the memory where it expects the target's vectors, so the "
        "queries come from the wrong text. Compare the order of your arguments with that in "
        "`CrossAttention.forward`.",
        Edit(DECODER, "(h, memory, mask)", "(memory, h, mask)"),
    ),
    Mistake(
        "activation-wrong",
        "At least one of your feed-forward layers uses GELU as its activation function. This "
        "model follows the 2017 transformer, and the docstring asks for ReLU. Check which "
        "function each one gets when it is made.",
        *(
            Edit(f"{DECODER} Translator", ", relu)", f", {name})")
            for name in ("nn.GELU()", "nn.GELU('tanh')")
        ),
    ),
    NORM_REUSED.made_by(
        Edit(DECODER, "x, self.norm2", "x, self.norm1"),
        Edit(DECODER, "x, self.norm3", "x, self.norm2"),
    ),
    EPS_NOT_PASSED.made_by(Edit(DECODER, ", config.eps", "")),
    Mistake(
        "sinusoids-misused",
        "Your result holds only the tokens' embeddings, so it says nothing about where each token "
        "stands. Check that the sinusoids of the positions are added, and that you return the "
        "sum.",
        Edit("SinusoidalEmbedding", f" + {SINUSOIDS}", ""),
    ),
    Mistake(
        "sinusoids-misused",
        "You multiply the tokens' embeddings by the sinusoids. The docstring asks for the sum of "
        "the two.",
        Edit("SinusoidalEmbedding", "vectors + ", "vectors * "),
    ),
    Mistake(
        "sinusoids-misused",
        "Your tokens' embeddings are multiplied by the square root of D, as in the 2017 paper. "
        "This model does not: the docstring asks for the plain sum, with neither part scaled.",
        Edit("SinusoidalEmbedding", "vectors + ", "vectors * vectors.shape[-1] ** 0.5 + "),
    ),
    Mistake(
        "memory-not-encoded",
        "The decoder reads the source's raw embeddings, so the encoder's blocks have no effect. "
        "The memory is the output of the last encoder block. Check that you keep each encoder "
        "block's result, and which tensor you pass to the decoder's blocks.",
        Edit("Translator", "(x, memory, mask)", "(x, self.embedding(source), mask)"),
    ),
    RETURNS_PROBABILITIES.made_by(Edit("Translator", "self.head(x)", "self.head(x).softmax(-1)")),
    Mistake(
        "start-token-kept",
        "Each row of your result begins with `start_id`. The start token only gives the decoder "
        "something to read at first, and is not part of the translation. Return just the `length` "
        "tokens that the model wrote.",
        Edit("translate", "target[:, 1:]", "target"),
        Edit("translate", "target[:, 1:]", "target[:, :-1]"),
    ),
    Mistake(
        "batch-size-fixed",
        "Your target starts with a single row, however many rows `source` has. Each row of the "
        "source gets a translation of its own, so each needs its own `start_id`. Check the shape "
        "of the tensor that you start from.",
        Edit("translate", "(len(source), 1)", "(1, 1)"),
    ),
    Mistake(
        "window-wrong",
        "You feed the decoder only the newest token, so it cannot see what it has written before. "
        "This model has no KV cache, so each call needs the whole target so far.",
        Edit("translate", "model(source, target)[", "model(source, target[:, -1:])["),
    ),
    Mistake(
        "wrong-position",
        "You choose every token from the logits of the first position, which always predict the "
        "same thing. Each position predicts the token that follows it, so only the last position "
        "of the target predicts a new token. Check how you index the logits.",
        Edit("translate", "target)[:, -1]", "target)[:, 0]"),
    ),
    Mistake(
        "token-count",
        "Your result has one written token too many, or one too few. Each row must have exactly "
        "`length` of them, and the start token does not count. Count how many tokens you add, and "
        "how many you return.",
        Edit("translate", "range(length)", "range(length - 1)"),
        Edit("translate", "range(length)", "range(length + 1)"),
    ),
    Mistake(
        "blocks-not-chained",
        "Your last encoder block reads the source's embeddings directly, so the earlier encoder "
        "blocks have no effect. Each block must read the output of the block before it. Check that "
        "you pass each result on.",
        Edit("Translator", "block(memory, mask)", "block(self.embedding(source), mask)"),
    ),
    Mistake(
        "blocks-not-chained",
        "Your last decoder block reads the target's embeddings directly, so the earlier decoder "
        "blocks have no effect. Each block must read the output of the block before it. Check that "
        "you pass each result on.",
        Edit("Translator", "block(x, memory", "block(self.embedding(target), memory"),
    ),
    EXTRA_SHORTCUT.made_by(Edit(DECODER, "post_norm(x", "x + post_norm(x")),
    Mistake(
        "batch-for-length",
        "You make sinusoids for as many positions as there are texts in the batch. You need one "
        "row of sinusoids for each token of a text. `ids` has shape (B, T), and `len` of a tensor "
        "gives the size of its first dimension.",
        Edit("SinusoidalEmbedding", "ids.shape[1]", "len(ids)"),
    ),
    Mistake(
        "unwanted-dropout",
        "Your self-attention applies dropout in training mode. The docstring says that this block "
        "has no dropout, whatever the config says. Check what you pass to `MultiHeadAttention` "
        "when you make it.",
        Edit(
            DECODER,
            "MultiHeadAttention(config.d_model, config.n_heads",
            "MultiHeadAttention(config.d_model, config.n_heads, config.dropout",
        ),
    ),
    Mistake(
        "ended-rows-fed",
        "You keep feeding the model rows that have already ended, which wastes work. At each "
        "step, pick out the rows that are still going, from both the source and the target, and "
        "feed only those.",
        Edit(
            "translate_until_end",
            "model(source[going], target[going, :length])[:, -1]",
            "model(source, target[:, :length])[going, -1]",
        ),
    ),
    Mistake(
        "one-end-stops-all",
        "You stop the whole batch as soon as one row writes `end_id`, which cuts the longer "
        "translations short. The other rows must go on until they end too, or reach `max_length`. "
        "Check what makes your code stop.",
        Edit("translate_until_end", "len(going) > 0", "len(going) == len(source)"),
    ),
    Mistake(
        "ended-rows-go-on",
        "A row goes on getting new tokens after it has written `end_id`. Once a row has ended, "
        "the rest of it must be padding. Keep track of which rows have ended, from one step to "
        "the next.",
        Edit(
            "translate_until_end",
            "going = going[chosen != end_id]",
            "going = going if (target != end_id).all(1).any() else going[:0]",
        ),
        Edit("translate_until_end", "going[chosen != end_id]", "going"),
    ),
    Mistake(
        "padded-to-max-length",
        "Your result has `max_length` columns even when every row ends earlier. It must be only "
        "as long as its longest row, so leave out the columns that hold nothing but padding.",
        Edit("translate_until_end", "target[:, 1 : 1 + length]", "target[:, 1:]"),
    ),
    Mistake(
        "eos-not-appended",
        "Your rows have padding where their `end_id` should be. The docstring says that a row "
        "keeps its `end_id`, and that the padding comes after it. Check that you store the new "
        "token before you treat its row as ended.",
        Edit("translate_until_end", "length] = chosen", "length] = chosen * (chosen != end_id)"),
    ),
]

PADDING = "13: What padding does to attention"

PASSAGES: dict[str, str] = {
    "CrossAttention": "The layer",
    "DecoderBlock": "The decoder block",
    "SinusoidalEmbedding": "Positions",
    "Translator": "The whole model",
    "translate": "Writing a translation",
    "translate_until_end": "Challenge: `translate_until_end` (optional, 25 minutes)",
    "cross-attention-sources": "Cross-attention, by hand",
    "mask-hides-queries": PADDING,
    "mask-additive": "13: The shape of the mask",
    "CrossAttention mask-discarded": PADDING,
    "unwanted-mask": "The decoder block",
    "eps-not-passed": "13: BERT's hyperparameters",
    "blocks-not-chained": "13: A list of modules",
}
