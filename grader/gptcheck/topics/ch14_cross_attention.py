"""Chapter 14: the encoder-decoder."""

from collections.abc import Iterator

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
    ACTIVATION_WRONG,
    BLOCKS_NOT_CHAINED,
    EPS_NOT_PASSED,
    EXTRA_SHORTCUT,
    MASK_DISCARDED,
    NORM_REUSED,
    PADDED,
    RETURNS_PROBABILITIES,
    UNWANTED_MASK,
    block_cases,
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
    yield Case(Call(randint(17, (3, 5))), "with a batch above 1", build)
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
            raise ValueError("the model takes a row of the target for each row of the source")
        weighted = (source * torch.arange(1, source.shape[1] + 1)).sum(dim=1, keepdim=True)
        return super().forward(target + weighted)


def translate() -> Iterator[Case]:
    model = ToyTranslator(99)
    yield Case(Call(model, randint(1, VOCABULARY, (1, 3)), 2, 7))
    yield Case(Call(model, randint(1, VOCABULARY, (3, 4)), 5, 6), "with a batch above 1")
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


EXERCISES = [
    Exercise(
        gptref.CrossAttention,
        cross_attention,
        READY_MADE_ATTENTION,
        properties=ROWS_AND_POSITIONS,
        parts_in_any_order=True,
    ),
    Exercise(
        gptref.DecoderBlock, decoder_block, ready_made=nn.TransformerDecoderLayer, properties=CAUSAL
    ),
    Exercise(gptref.SinusoidalEmbedding, sinusoidal_embedding, properties=ROWS),
    Exercise(gptref.Translator, translator, properties=ROWS, parts_in_any_order=True),
    Exercise(gptref.translate, translate, gradients=False),
]
CHALLENGE = Exercise(
    ch14.translate_until_end,
    translate_until_end,
    gradients=False,
    observe=lambda ids, call: (ids, call.args[0].rows),
    results=("the ids", "the number of rows fed, over all the steps,"),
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
    UNWANTED_MASK.made_by(
        Edit(CROSS, "n_heads, mask)", f"n_heads, mask & {TRIANGLE})"),
        Edit(CROSS, "n_heads, mask)", f"n_heads, {TRIANGLE})"),
    ),
    Mistake(
        "mask-from-target",
        "The padding mask is made from the target. Make it from the source, since the keys "
        "that it must hide are the source's padding.",
        Edit("Translator", "(x, memory, mask)", "(x, memory, padding_mask(target))"),
    ),
    Mistake(
        "cross-attention-sources",
        "Queries, keys or values come from the wrong text. The queries must come from `x`, and "
        "both the keys and the values from `memory`.",
        Edit(CROSS, "self.query(x)", "self.query(memory)"),
        Edit(CROSS, "self.key(memory)", "self.key(x)"),
        Edit(CROSS, "self.value(memory)", "self.value(x)"),
        Edit(CROSS, "(memory)", "(x)"),
        Edit(CROSS, "query(x)", "query(memory)", "value(memory)", "value(x)"),
        Edit(CROSS, "(memory)", "(x)", "query(x)", "query(memory)"),
        Edit(DECODER, "(h, memory, mask)", "(memory, h, mask)"),
    ),
    ACTIVATION_WRONG.made_by(
        *(
            Edit(f"{DECODER} Translator", ", relu)", f", {name})")
            for name in ("nn.GELU()", "nn.GELU('tanh')")
        )
    ),
    NORM_REUSED.made_by(
        Edit(DECODER, "x, self.norm2", "x, self.norm1"),
        Edit(DECODER, "x, self.norm3", "x, self.norm2"),
    ),
    EPS_NOT_PASSED.made_by(Edit(DECODER, ", config.eps", "")),
    Mistake(
        "sinusoids-misused",
        "The result must be the plain sum of the token's embedding and its position's sinusoids, "
        "with neither of them scaled or left out.",
        Edit("SinusoidalEmbedding", f" + {SINUSOIDS}", ""),
        Edit("SinusoidalEmbedding", "vectors + ", "vectors * "),
        Edit("SinusoidalEmbedding", "vectors + ", "vectors * vectors.shape[-1] ** 0.5 + "),
    ),
    Mistake(
        "memory-not-encoded",
        "The decoder does not read the encoder's final output. That is the memory, and "
        "every decoder block must be given it.",
        Edit("Translator", "(x, memory, mask)", "(x, self.embedding(source), mask)"),
    ),
    RETURNS_PROBABILITIES.made_by(Edit("Translator", "self.head(x)", "self.head(x).softmax(-1)")),
    Mistake(
        "start-token-kept",
        "Your result begins with `start_id`. It must hold only the tokens that the model wrote.",
        Edit("translate", "target[:, 1:]", "target"),
        Edit("translate", "target[:, 1:]", "target[:, :-1]"),
    ),
    Mistake(
        "window-wrong",
        "The decoder is fed only the newest token. It has no cache, and needs the whole target.",
        Edit("translate", "model(source, target)[", "model(source, target[:, -1:])["),
    ),
    Mistake(
        "wrong-position",
        "You choose from the logits of the wrong position. The last one predicts what comes next.",
        Edit("translate", "target)[:, -1]", "target)[:, 0]"),
    ),
    Mistake(
        "token-count",
        "You write the wrong number of tokens. `length` does not count the start token.",
        Edit("translate", "range(length)", "range(length - 1)"),
        Edit("translate", "range(length)", "range(length + 1)"),
    ),
    BLOCKS_NOT_CHAINED.made_by(
        Edit("Translator", "block(memory, mask)", "block(self.embedding(source), mask)"),
        Edit("Translator", "block(x, memory", "block(self.embedding(target), memory"),
    ),
    EXTRA_SHORTCUT.made_by(Edit(DECODER, "post_norm(x", "x + post_norm(x")),
    Mistake(
        "batch-for-length",
        "You make as many positions as there are texts. `len(ids)` is B, and T is `ids.shape[1]`.",
        Edit("SinusoidalEmbedding", "ids.shape[1]", "len(ids)"),
    ),
    Mistake(
        "unwanted-dropout",
        "Your attention has dropout. This block has none, whatever the config says.",
        Edit(
            DECODER,
            "MultiHeadAttention(config.d_model, config.n_heads",
            "MultiHeadAttention(config.d_model, config.n_heads, config.dropout",
        ),
    ),
    Mistake(
        "ended-rows-fed",
        "Your tokens are right, but rows that have ended still go through the model. Feed it only "
        "those that are still going.",
        Edit(
            "translate_until_end",
            "model(source[going], target[going, :length])[:, -1]",
            "model(source, target[:, :length])[going, -1]",
        ),
    ),
    Mistake(
        "one-end-stops-all",
        "You stop the whole batch as soon as one row ends. The others must go on.",
        Edit("translate_until_end", "len(going) > 0", "len(going) == len(source)"),
    ),
    Mistake(
        "ended-rows-go-on",
        "A row goes on writing after its `end_id`. Once it has ended, it gets only padding.",
        Edit(
            "translate_until_end",
            "going = going[chosen != end_id]",
            "going = going if (target != end_id).all(1).any() else going[:0]",
        ),
        Edit("translate_until_end", "going[chosen != end_id]", "going"),
    ),
    Mistake(
        "padded-to-max-length",
        "Your result always has `max_length` columns. It should be only as long as its longest "
        "row.",
        Edit("translate_until_end", "target[:, 1 : 1 + length]", "target[:, 1:]"),
    ),
    Mistake(
        "eos-not-appended",
        "A row's `end_id` is replaced by padding. Keep it, as that row's last real token.",
        Edit("translate_until_end", "length] = chosen", "length] = chosen * (chosen != end_id)"),
    ),
]
