"""Chapter 11: the KV cache."""

import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn, randint, randn

import gptref
from gptcheck.judging.calling import randomised
from gptcheck.judging.cases import Call, Case, large_case
from gptcheck.judging.comparing import WrongForm
from gptcheck.judging.describing import kind_of
from gptcheck.judging.exercise import Exercise
from gptcheck.mistakes import Edit, Meaning, Mistake
from gptcheck.topics.ch05_attention import READY_MADE_ATTENTION, SCALE_BY_MODEL_WIDTH, random_mask
from gptcheck.topics.ch07_block import SMALL
from gptref import Cache, GPTConfig
from gptref.challenges import ch11

ROOMY = replace(SMALL, context_length=64)

# The batch, the new tokens and the past ones.
STEPS = {
    "": (1, 1, 4),
    "with several new tokens": (1, 3, 2),
    "with an empty cache": (1, 4, 0),
    "with a batch above 1": (2, 3, 4),
}


def embed_after() -> Iterator[Case]:
    embedding = randomised(gptref.InputEmbedding(17, 7, 5))
    for when, (batch, new, past) in STEPS.items():
        yield Case(Call(embedding, randint(17, (batch, new)), past), when)


def cache_mask() -> Iterator[Case]:
    yield Case(Call(2, 3))
    yield Case(Call(1, 4), "with one new token")
    yield Case(Call(3, 0), "when past is 0")
    yield Case(Call(random.randint(4, 6), random.randint(1, 3)))
    yield large_case(1024, lambda n: Case(Call(2, n - 2), f"at the end of a context of {n} tokens"))


def attend_heads() -> Iterator[Case]:
    def qkv(batch: int) -> tuple[Tensor, Tensor, Tensor]:
        return randn(batch, 5, 12), randn(batch, 7, 12), randn(batch, 7, 12)

    yield Case(Call(*qkv(1), 3, None))
    yield Case(Call(*qkv(2), 3, random_mask(5, 7)), "with a mask")
    yield Case(Call(*qkv(2), 6, random_mask(2, 1, 1, 7)), "with a mask for each text of a batch")


def _cache(batch: int, past: int) -> Cache:
    return randn(batch, past, 12), randn(batch, past, 12)


def _steps(layer: nn.Module) -> Iterator[Case]:
    for when, (batch, new, past) in STEPS.items():
        yield Case(Call(layer, 3, 1.5 * randn(batch, new, 12) + 0.5, _cache(batch, past)), when)


def cached_attention() -> Iterator[Case]:
    return _steps(randomised(gptref.MultiHeadAttention(12, 3)))


def cached_block() -> Iterator[Case]:
    return _steps(randomised(gptref.TransformerBlock(SMALL)))


def cached_forward() -> Iterator[Case]:
    model = randomised(gptref.GPT(SMALL))
    for when, (batch, new, past) in STEPS.items():
        caches = [_cache(batch, past) for _ in model.blocks]
        yield Case(Call(model, 3, randint(17, (batch, new)), caches), when, tolerance=5e-5)


class CountingFeedForward(gptref.FeedForward):
    tokens = 0

    def forward(self, x: Tensor) -> Tensor:
        self.tokens += x.shape[-2]
        return super().forward(x)


@torch.no_grad()
def _telling_story(prompt_length: int, new: int) -> tuple[gptref.GPT, Tensor]:
    """A model and a prompt whose continuation is varied, and is decided by no rounding."""
    model = gptref.GPT(replace(ROOMY, n_layers=1))
    model.head = nn.Linear(12, 17, bias=False)  # A tied head with random weights repeats itself.
    counter = model.blocks[0].feed_forward = CountingFeedForward(12)
    while True:
        randomised(model).embedding.position.weight.mul_(4)
        model.embedding.token.weight.mul_(4)
        prompt = randint(17, (1, prompt_length))
        text = gptref.generate_greedy(model, prompt, new, 64)
        best = model(text).topk(2).values
        if text[0, prompt_length:].unique().numel() >= 4 and (best.diff() < -1e-3).all():
            counter.tokens = 0
            return model, prompt


def generate_cached() -> Iterator[Case]:
    model, prompt = _telling_story(3, 7)
    yield Case(Call(model, model.config, prompt, 7))
    yield Case(Call(model, model.config, prompt, 0), "when max_new_tokens is 0")
    model, prompt = _telling_story(1, 6)
    yield Case(Call(model, model.config, prompt, 6), "with a prompt of one token")


def repeated_work(ids: Any, call: Call) -> tuple:
    model, _, prompt, new = call.args
    return ids, max(0, model.blocks[0].feed_forward.tokens - prompt.shape[1] - new)


def cache_bytes() -> Iterator[Case]:
    yield Case(Call(GPTConfig(d_model=15, n_heads=5, n_layers=7), 11))
    yield Case(Call(GPTConfig(), 1024), "for GPT-2's own sizes")
    yield Case(Call(GPTConfig(n_layers=random.randint(13, 48)), random.randint(2, 999)))


def reuse_caches() -> Iterator[Case]:
    model = gptref.GPT(ROOMY)
    counter = model.blocks[0].feed_forward = CountingFeedForward(12)
    a, b, c, d, e, f, g = torch.randperm(17)[:7].tolist()
    old = torch.tensor([[a, b, c, d, e]])
    with torch.no_grad():
        _, caches = gptref.cached_forward(randomised(model), 3, old, gptref.empty_caches(ROOMY))
    counter.tokens = 0
    texts = {
        "": [a, b, c, d, e, f, g],
        "when the texts part in the middle": [a, b, f, g],
        "when the texts part, and then agree again": [a, f, c, d, e, g],
        "when the first token differs": [f, b, c],
        "when the new text is the start of the old one": [a, b, c],
        "when the texts are equal": [a, b, c, d, e],
        "with a text of one token": [a],
    }
    for when, text in texts.items():
        yield Case(Call(model, 3, torch.tensor([text]), old, caches), when, tolerance=5e-5)


def tokens_fed(pair: Any, call: Call) -> tuple:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise WrongForm(f"You return {kind_of(pair)}; expected a pair, (logits, caches).")
    return *pair, call.args[0].blocks[0].feed_forward.tokens


EXERCISES = [
    Exercise(gptref.embed_after, embed_after, gradients=False),
    Exercise(gptref.cache_mask, cache_mask, gradients=False),
    Exercise(gptref.attend_heads, attend_heads, READY_MADE_ATTENTION),
    Exercise(
        gptref.cached_attention,
        cached_attention,
        gradients=False,
        results=("the output", "the cache"),
    ),
    Exercise(
        gptref.cached_block,
        cached_block,
        gradients=False,
        results=("the output", "the cache"),
        own_mistakes_only=True,
    ),
    Exercise(
        gptref.cached_forward,
        cached_forward,
        gradients=False,
        results=("the logits", "the caches"),
        own_mistakes_only=True,
    ),
    Exercise(
        gptref.generate_cached,
        generate_cached,
        gradients=False,
        observe=repeated_work,
        results=("the ids", "the number of tokens processed again"),
        own_mistakes_only=True,
    ),
    Exercise(gptref.cache_bytes, cache_bytes, gradients=False),
]
CHALLENGE = Exercise(
    ch11.reuse_caches,
    reuse_caches,
    gradients=False,
    observe=tokens_fed,
    results=("the logits", "the caches", "the number of tokens fed"),
    own_mistakes_only=True,
)

LAYER, BLOCK, FORWARD = "cached_attention", "cached_block", "cached_forward"
PAST = "caches[0][0].shape[1]"
MASK = "cache_mask(x.shape[1], old_keys.shape[1]).to(x.device)"
GENERATE = "generate_cached"

MISTAKES = [
    Mistake(
        "position-offset-missing",
        "The new tokens are given positions that start at 0. They come after the cached ones, so "
        "their positions start at the number of tokens in the cache.",
        Edit("embed_after", "past + torch", "torch"),
        Edit(FORWARD, PAST, "0"),
    ),
    Mistake(
        "position-offset-wrong",
        "The new tokens' positions are wrong. They should be past, past + 1, and so on, where "
        "`past` is the number of tokens in a cache. That is the size of dimension 1 of its keys.",
        Edit("embed_after", "past + torch", "past + 1 + torch"),
        Edit("embed_after", "past + torch", "past - 1 + torch"),
        Edit("embed_after", "past + torch", "past + 0 * torch"),
        Edit(FORWARD, PAST, "len(caches)"),
        Edit(FORWARD, PAST, "caches[0][0].shape[0]"),
    ),
    Mistake(
        "cache-mask-offset",
        "Your triangle starts in the top left corner, so the first new token sees only key 0. It "
        "stands after the cached tokens, and may see them all.",
        Edit("cache_mask", "tril(past)", "tril()"),
    ),
    Mistake(
        "mask-diagonal",
        "The edge of your triangle is in the wrong column. New token i stands at position "
        "past + i, and sees the keys up to that one, its own included.",
        Edit("cache_mask", "tril(past)", "tril(past - 1)"),
        Edit("cache_mask", "tril(past)", "tril(past + 1)"),
        Edit("cache_mask", "tril(past)", "tril(new)"),
    ),
    Mistake(
        "cache-mask-missing",
        "Your mask lets a new token see the new tokens that come after it. A single new token "
        "needs no mask, but several at once, such as a prompt, do.",
        Edit("cache_mask", ".tril(past)", ""),
    ),
    Mistake(
        "cache-mask-missing",
        "You mask only while the cache is empty. Whenever several new tokens come at once, each "
        "must be kept from seeing the later ones.",
        Edit(LAYER, "n_heads, mask)", "n_heads, None if old_keys.shape[1] else mask)"),
    ),
    SCALE_BY_MODEL_WIDTH.made_by(
        Edit("attend_heads", "attention(q,", "attention(q / n_heads**0.5,")
    ),
    Mistake(
        "norm-order",
        "This is post-norm, with each norm after the sum. GPT-2 is pre-norm: each norm comes just "
        "before its sublayer.",
        Edit(
            BLOCK,
            *("block.norm1(x)", "x", "x = x + update", "x = block.norm1(x + update)"),
            *("x + block.feed_forward(block.norm2(x))", "block.norm2(x + block.feed_forward(x))"),
        ),
    ),
    Mistake(
        "cache-mask-shape",
        "The mask needs a row for each new token, and a column for every token, cached or new.",
        Edit("cache_mask", "(new, past + new,", "(new, new,", "tril(past)", "tril()"),
        Edit("cache_mask", "(new, past + new,", "(past + new, past + new,", "l(past)", "l()"),
        Edit("cache_mask", "(new, past + new,", "(new, past,"),
        Edit("cache_mask", "(new, past + new,", "(past + new, past + new,", "l(past)", "l()[new:]"),
    ),
    Mistake(
        "mask-inverted",
        'The mask is the wrong way round. True means "may attend".',
        Edit("cache_mask", "tril(past)", "triu(past + 1)"),
    ),
    Mistake(
        "cache-mask-arguments",
        "`cache_mask` is given the wrong sizes. It takes the number of new tokens, and then the "
        "number that were in the cache before they were added.",
        Edit(LAYER, "old_keys.shape[1]", "keys.shape[1]"),
        Edit(LAYER, "x.shape[1], old_keys.shape[1]", "old_keys.shape[1], x.shape[1]"),
    ),
    Mistake(
        "heads-not-split",
        "You run one head with all D features. Split the queries, keys and values into heads, so "
        "that each head has its own softmax.",
        Edit("attend_heads", "(x, n_heads)", "(x, 1)"),
    ),
    Mistake(
        "heads-not-joined",
        "The heads' outputs are still separate. Merge them, so that each token has one vector of "
        "D features again.",
        Edit("attend_heads", "merge_heads(heads)", "heads"),
    ),
    Mistake(
        "key-value-swapped",
        "Keys and values have changed places. The keys come first.",
        Edit("attend_heads", "attention(q, k, v", "attention(q, v, k"),
        Edit(LAYER, "old_keys, old_values = ", "old_values, old_keys = "),
        Edit(LAYER, "(mixed), (keys, values)", "(mixed), (values, keys)"),
    ),
    Mistake(
        "cache-order",
        "The new keys and values go in front of the cached ones. The oldest token comes first, "
        "which is what the mask assumes.",
        Edit(
            LAYER,
            *("old_keys, layer.key(x)", "layer.key(x), old_keys"),
            *("old_values, layer.value(x)", "layer.value(x), old_values"),
        ),
    ),
    Mistake(
        "cache-wrong-axis",
        "You concatenate the old and the new along the wrong dimension. The shape is (B, tokens, "
        "D), so the tokens are dimension 1.",
        Edit(LAYER, "dim=1", "dim=0"),
        Edit(LAYER, "dim=1", "dim=-1"),
    ),
    Mistake(
        "cache-unused",
        "The new tokens must attend to the cached keys and values together with their own. You "
        "leave out either the cached ones or the new ones.",
        Edit(
            LAYER,
            *("keys, values, n_heads", "layer.key(x), layer.value(x), n_heads"),
            *(MASK, "cache_mask(x.shape[1], 0)"),
        ),
        Edit(LAYER, "keys, values, n_heads, mask", "old_keys, old_values, n_heads, None"),
    ),
    Mistake(
        "cache-not-extended",
        "The cache that you hand on does not hold both the old tokens and the new ones. Keep the "
        "longer cache that each step makes, and pass that one on.",
        Edit(LAYER, "(mixed), (keys, values)", "(mixed), cache"),
        Edit(LAYER, "(mixed), (keys, values)", "(mixed), (layer.key(x), layer.value(x))"),
        Edit(BLOCK, "update, cache =", "update, _ ="),
        Edit(FORWARD, "x, cache = cached", "x, _ = cached"),
        Edit(GENERATE, "logits, caches =", "logits, _ ="),
        Edit(
            GENERATE,
            "logits, caches =",
            "logits, longer =",
            "        unseen = l",
            "        caches = longer if unseen is ids else caches\n        unseen = l",
        ),
    ),
    Mistake(
        "out-layer-missing",
        "The merged heads do not go through the `out` layer.",
        Edit(LAYER, "layer.out(mixed)", "mixed"),
    ),
    Mistake(
        "norm-missing",
        "A layer norm is left out. Each sublayer reads a normalised copy of the residual stream, "
        "and so does the LM head.",
        Edit(BLOCK, "block.norm1(x)", "x"),
        Edit(BLOCK, "block.norm2(x)", "x"),
        Edit(FORWARD, "model.final_norm(x)", "x"),
    ),
    Mistake(
        "norm-reused",
        "One layer norm serves both sublayers. `norm1` is for attention, and `norm2` is for the "
        "feed-forward layer.",
        Edit(BLOCK, "block.norm2(x)", "block.norm1(x)"),
    ),
    Mistake(
        "shortcut-missing",
        "A residual connection is missing, so a sublayer's output replaces the residual stream. "
        "Add each sublayer's output to the stream.",
        Edit(BLOCK, "x + update", "update"),
        Edit(BLOCK, "return x + ", "return "),
        Edit(BLOCK, "x + update", "update", "return x + ", "return "),
    ),
    Mistake(
        "shortcut-after-norm",
        "A residual connection carries the normalised x. It must carry x itself, as it was before "
        "the layer norm.",
        Edit(BLOCK, "x + update", "block.norm1(x) + update"),
        Edit(BLOCK, "return x + ", "return block.norm2(x) + "),
    ),
    Mistake(
        "branches-in-parallel",
        "The feed-forward sublayer reads the block's input. It must read the residual stream "
        "after attention's output has been added to it.",
        Edit(BLOCK, "x = x + update", "pass", "return x + ", "return x + update + "),
    ),
    Mistake(
        "cache-shared",
        "One cache serves several blocks. Each block has keys and values of its own.",
        Edit(FORWARD, "n_heads, x, cache)", "n_heads, x, caches[0])"),
        Edit(FORWARD, "n_heads, x, cache)", "n_heads, x, (longer or caches[:1])[-1])"),
    ),
    Mistake(
        "last-position-only",
        "You return logits for the last position only. Return them for every new token.",
        Edit(FORWARD, "final_norm(x)", "final_norm(x[:, -1])"),
        Edit(FORWARD, "final_norm(x)", "final_norm(x[:, -1:])"),
    ),
    Mistake(
        "text-fed-again",
        "Tokens that have been through the model already go through it again. The prefill gives "
        "the first new token. After that, feed the model the newest token alone, together with "
        "the caches.",
        Edit(GENERATE, "n_heads, unseen, caches", "n_heads, ids, caches"),
        Edit(GENERATE, "n_heads, unseen, caches", "n_heads, ids, empty_caches(config)"),
        Edit(
            GENERATE,
            "unseen = ids",
            "unseen, caches = ids[:, -1:], cached_forward(model, config.n_heads, ids, caches)[1]",
        ),
    ),
    Mistake(
        "prompt-not-cached",
        "Only the prompt's last token goes through the model, so the cache never holds the rest.",
        Edit(GENERATE, "unseen = ids", "unseen = ids[:, -1:]"),
    ),
    Mistake(
        "wrong-position",
        "You choose from the logits of the wrong position. The last one predicts what comes next.",
        Edit(GENERATE, "logits[:, -1]", "logits[:, 0]"),
    ),
    Mistake(
        "prompt-dropped",
        "You return only the new tokens. The result starts with the whole prompt.",
        Edit(GENERATE, "return ids", "return ids[:, ids.shape[1] - max_new_tokens :]"),
    ),
    Mistake(
        "token-count",
        "You add the wrong number of tokens. The token that is chosen after the prefill counts as "
        "one of the `max_new_tokens`.",
        Edit(GENERATE, "range(max_new_tokens)", "range(max_new_tokens + 1)"),
        Edit(GENERATE, "range(max_new_tokens)", "range(max_new_tokens - 1)"),
        Edit(GENERATE, "range(max_new_tokens)", "range(max(max_new_tokens, 1))"),
    ),
    Mistake(
        "cache-size-factor",
        "Your count is out by a whole factor. For each token, every block keeps a key and a "
        "value, each of D numbers, which its heads share out. A number takes 4 bytes.",
        Edit("cache_bytes", " * 2", ""),
        Edit("cache_bytes", " * 2", " * 3"),
        Edit("cache_bytes", " * 4", ""),
        Edit("cache_bytes", "config.n_layers * ", ""),
        Edit("cache_bytes", " * 4", " * 4 * config.n_heads"),
        Edit("cache_bytes", " * 4", " * 4 // config.n_heads"),
    ),
    Mistake(
        "cache-size-length",
        "You count the bytes for the whole context length. The text has only `length` tokens.",
        Edit("cache_bytes", "* length", "* config.context_length"),
    ),
    Mistake(
        "positions-added-twice",
        "Calling the whole embedding already adds the vectors of positions 0, 1 and so on. Call "
        "`embedding.token` to get the tokens' vectors alone.",
        Edit("embed_after", "embedding.token(ids)", "embedding(ids)"),
    ),
    Mistake(
        "extra-shortcut",
        "The input is added twice. `pre_norm` has the residual connection inside it, so do not "
        "add the input to its result.",
        Edit(BLOCK, "return x + ", "return 2 * x + "),
    ),
    Mistake(
        "mask-discarded",
        "The mask has no effect. Pass it on to `attention`.",
        Edit("attend_heads", "v, mask)", "v)"),
    ),
    Mistake(
        "values-not-averaged",
        "The keys are used as the values too. Look at where `v` goes.",
        Edit("attend_heads", "attention(q, k, v", "attention(q, k, k", spreads=False),
    ),
    Mistake(
        "prefix-not-reused",
        "Your results are right, but you feed the model tokens whose keys and values are in the "
        "old caches already.",
        Edit("reuse_caches", "while shared < most and", "while shared < 0 and"),
        Edit("reuse_caches", "    kept =", "    shared = max(shared - 1, 0)\n    kept ="),
    ),
    Mistake(
        "prefix-counts-every-match",
        "You count every place where the texts agree. After the first difference, a token that "
        "agrees has other tokens before it, and so has other keys and values.",
        Edit(
            "reuse_caches",
            "    kept =",
            "    shared = int((ids[0, :most] == old_ids[0, :most]).sum())\n    kept =",
        ),
    ),
    Mistake(
        "prefix-caches-not-cut",
        "The caches still hold old tokens that are not part of the new text, or that you feed "
        "again. Keep only those that you reuse.",
        Edit("reuse_caches", "ids[:, shared:], kept", "ids[:, shared:], old_caches"),
    ),
    Mistake(
        "prefix-leaves-nothing-to-feed",
        "When the old text covers all of the new one, you feed no token. The caches hold no "
        "logits, so the last token must always go through the model.",
        Edit("reuse_caches", "ids.shape[1] - 1,", "ids.shape[1],"),
    ),
]

MEANINGS = [
    Meaning(
        r"tuple expected at most 1 argument",
        "alias-called",
        "`Cache` and `tuple` do not join their arguments. Write a plain pair in brackets.",
    ),
]
