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
from gptcheck.topics.ch05_attention import READY_MADE_ATTENTION, random_mask
from gptcheck.topics.ch07_block import SMALL
from gptref import Cache, GPTConfig
from gptref.challenges import ch11

ROOMY = replace(SMALL, context_length=64)

# The batch, the new tokens and the past ones.
STEPS = {
    "": (1, 1, 4),
    "with several new tokens": (1, 3, 2),
    "with an empty cache": (1, 4, 0),
    "with more than one text in the batch": (2, 3, 4),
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
        "when the texts differ from the middle on": [a, b, f, g],
        "when the texts differ, and then agree again": [a, f, c, d, e, g],
        "when the first token differs": [f, b, c],
        "when the new text is the start of the old one": [a, b, c],
        "when the texts are equal": [a, b, c, d, e],
        "with a text of one token": [a],
    }
    for when, text in texts.items():
        yield Case(Call(model, 3, torch.tensor([text]), old, caches), when, tolerance=5e-5)


def tokens_fed(pair: Any, call: Call) -> tuple:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise WrongForm(
            f"You return {kind_of(pair)}, but the docstring asks for a pair, (logits, caches)."
        )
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
        "The new tokens get positions that start at 0, as if they began the text. They come after "
        "the `past` tokens that are already in the cache, so their positions must carry on from "
        "there. Look at where your positions start.",
        Edit("embed_after", "past + torch", "torch"),
        Edit(FORWARD, PAST, "0"),
    ),
    Mistake(
        "position-offset-wrong",
        "The positions of the new tokens are off by one. Positions count from 0, so work out "
        "which ones the `past` earlier tokens have used up. Then try your code on the docstring's "
        "example.",
        Edit("embed_after", "past + torch", "past + 1 + torch"),
        Edit("embed_after", "past + torch", "past - 1 + torch"),
    ),
    Mistake(
        "position-offset-wrong",
        "All the new tokens get the same position. That is right for a single new token, but when "
        "several are fed at once, each must stand one position after the one before it.",
        Edit("embed_after", "past + torch", "past + 0 * torch"),
    ),
    Mistake(
        "position-offset-wrong",
        "The new tokens get the wrong positions, as happens when the number that you use for "
        "`past` is not the number of tokens in the cache. `caches` has a pair for each block, and "
        "each tensor in a pair has shape (B, past, D). Check which of those sizes you read.",
        Edit(FORWARD, PAST, "len(caches)"),
        Edit(FORWARD, PAST, "caches[0][0].shape[0]"),
    ),
    Mistake(
        "cache-mask-offset",
        "Your triangle starts in the top left corner, so the first new token sees only key 0. "
        "That token comes after all the cached tokens, so it may see all of them, as well as "
        "itself. Your mask must allow for `past`.",
        Edit("cache_mask", "tril(past)", "tril()"),
    ),
    Mistake(
        "mask-diagonal",
        "The edge of your triangle is in the wrong column, so the new tokens see too many keys or "
        "too few. Each new token may see all the cached keys, the new keys before its own, and "
        "its own. Count the Trues that the first row should have, and compare that with yours.",
        Edit("cache_mask", "tril(past)", "tril(past - 1)"),
        Edit("cache_mask", "tril(past)", "tril(past + 1)"),
        Edit("cache_mask", "tril(past)", "tril(new)"),
    ),
    Mistake(
        "cache-mask-missing",
        "Nothing hides the later keys, so a new token can see the new tokens that come after it. "
        "That does no harm with a single new token. But when several are fed at once, as in a "
        "prompt, each must see only the keys up to its own.",
        Edit("cache_mask", ".tril(past)", ""),
    ),
    Mistake(
        "cache-mask-missing",
        "When several new tokens arrive after some cached ones, each can see the later ones. That "
        "happens if you use a mask only while the cache is empty, or if your mask hides nothing "
        "once `past` is above 0. The later tokens must be hidden in that case too.",
        Edit(LAYER, "n_heads, mask)", "n_heads, None if old_keys.shape[1] else mask)"),
    ),
    Mistake(
        "scale-by-model-width",
        "Your scores are scaled down too much, as happens when they are divided by the square "
        "root of D, the size of a token's whole vector. Each head works with only its own share "
        "of the features, so the divisor must come from the size of one head. Your `attention` "
        "gets that right if it is given tensors that are already split into heads.",
        Edit("attend_heads", "attention(q,", "attention(q / n_heads**0.5,"),
    ),
    Mistake(
        "norm-order",
        "You apply each layer norm after the residual sum, which is post-norm. GPT-2's block is "
        "pre-norm: each sublayer reads a normalised copy of the residual stream, and the stream "
        "itself is not normalised. Check where you call `norm1` and `norm2`.",
        Edit(
            BLOCK,
            *("block.norm1(x)", "x", "x = x + update", "x = block.norm1(x + update)"),
            *("x + block.feed_forward(block.norm2(x))", "block.norm2(x + block.feed_forward(x))"),
        ),
    ),
    Mistake(
        "cache-mask-shape",
        "Your mask has the wrong shape. Only the new tokens have queries, so it needs one row for "
        "each new token. All the tokens have keys, so it needs one column for every token, cached "
        "or new.",
        Edit("cache_mask", "(new, past + new,", "(new, new,", "tril(past)", "tril()"),
        Edit("cache_mask", "(new, past + new,", "(past + new, past + new,", "l(past)", "l()"),
        Edit("cache_mask", "(new, past + new,", "(new, past,"),
        Edit("cache_mask", "(new, past + new,", "(past + new, past + new,", "l(past)", "l()[new:]"),
    ),
    Mistake(
        "mask-inverted",
        "Your mask is True at the keys that must be hidden, and False at those that may be seen. "
        "In this course, True means that the query may attend to the key. Check which triangle "
        "you keep, or which way round your comparison is.",
        Edit("cache_mask", "tril(past)", "triu(past + 1)"),
    ),
    Mistake(
        "cache-mask-arguments",
        "Your mask has more columns than there are keys. The new tokens may be counted twice, as "
        "happens when `past` is read from the keys after the new ones have been appended, or when "
        "you add their number to it yourself. `past` is the number of tokens in the cache as it "
        "arrived.",
        Edit(LAYER, "old_keys.shape[1]", "keys.shape[1]"),
    ),
    Mistake(
        "cache-mask-arguments",
        "Your mask has a row for each cached token, but it needs a row for each new token. If you "
        "use `cache_mask`, it takes `new` first and `past` second, so check the order of your "
        "arguments.",
        Edit(LAYER, "x.shape[1], old_keys.shape[1]", "old_keys.shape[1], x.shape[1]"),
    ),
    Mistake(
        "heads-not-split",
        "Your attention works as one head which uses all D features. Each head must have its own "
        "scores and its own softmax. Split the queries, the keys and the values into heads before "
        "you attend.",
        Edit("attend_heads", "(x, n_heads)", "(x, 1)"),
    ),
    Mistake(
        "heads-not-joined",
        "You return the heads' outputs while they are still separate, in the shape (B, H, Tq, D / "
        "H). The result must have one vector of D features for each query, so merge the heads "
        "again.",
        Edit("attend_heads", "merge_heads(heads)", "heads"),
    ),
    Mistake(
        "key-value-swapped",
        "Your attention scores the queries against values, and mixes keys, so the two have "
        "changed places. The keys come before the values, both in a cache and in the arguments of "
        "`attention` and `attend_heads`. Check the order wherever you unpack them or pass them "
        "on.",
        Edit("attend_heads", "attention(q, k, v", "attention(q, v, k"),
        Edit(LAYER, "old_keys, old_values = ", "old_values, old_keys = "),
    ),
    Mistake(
        "key-value-swapped",
        "The cache that you return has the values first. A cache is the pair (keys, values), and "
        "the next call will unpack it in that order.",
        Edit(LAYER, "(mixed), (keys, values)", "(mixed), (values, keys)"),
    ),
    Mistake(
        "cache-order",
        "You put the new keys and values in front of the cached ones. The mask assumes that the "
        "oldest token comes first, so it would hide the wrong keys. Check the order in which you "
        "concatenate them.",
        Edit(
            LAYER,
            *("old_keys, layer.key(x)", "layer.key(x), old_keys"),
            *("old_values, layer.value(x)", "layer.value(x), old_values"),
        ),
    ),
    Mistake(
        "cache-wrong-axis",
        "You concatenate the cached and the new tensors along the wrong dimension. They have the "
        "shapes (B, past, D) and (B, new, D), and it is the number of tokens that must grow. If "
        "you use `torch.cat`, check the `dim` that you give it.",
        Edit(LAYER, "dim=1", "dim=0"),
        Edit(LAYER, "dim=1", "dim=-1"),
    ),
    Mistake(
        "cache-unused",
        "The new tokens attend only to one another, so they learn nothing about the earlier text. "
        "Their queries must meet the cached keys and values as well as the new ones. Check which "
        "keys and values you pass to attention.",
        Edit(
            LAYER,
            *("keys, values, n_heads", "layer.key(x), layer.value(x), n_heads"),
            *(MASK, "cache_mask(x.shape[1], 0)"),
        ),
    ),
    Mistake(
        "cache-unused",
        "The new tokens attend only to the cached tokens, so none of them can see itself or the "
        "new tokens before it. Append the new keys and values before you attend, and pass the "
        "longer tensors to attention.",
        Edit(LAYER, "keys, values, n_heads, mask", "old_keys, old_values, n_heads, None"),
    ),
    Mistake(
        "cache-not-extended",
        "You return the cache just as it arrived, without the new tokens. The next call would "
        "then know nothing of them. A cache is never changed in place, so keep the longer one "
        "that is made, and return that.",
        Edit(LAYER, "(mixed), (keys, values)", "(mixed), cache"),
        Edit(BLOCK, "update, cache =", "update, _ ="),
        Edit(FORWARD, "x, cache = cached", "x, _ = cached"),
    ),
    Mistake(
        "cache-not-extended",
        "The cache that you return holds only the new tokens, so the next call would forget all "
        "the earlier ones. It must hold the cached keys and values followed by the new ones.",
        Edit(LAYER, "(mixed), (keys, values)", "(mixed), (layer.key(x), layer.value(x))"),
    ),
    Mistake(
        "cache-not-extended",
        "The model forgets tokens that it has already been fed. That happens if you do not keep "
        "the longer caches from every call of `cached_forward`, or if you make empty ones again "
        "at each step. That function does not change the caches that you pass in. It returns new "
        "ones, which the next call needs.",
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
        "You return the merged heads without passing them through the output projection, "
        "`layer.out`. That layer mixes the heads' results, and it is the last step of attention.",
        Edit(LAYER, "layer.out(mixed)", "mixed"),
    ),
    Mistake(
        "norm-missing",
        "Attention reads the residual stream without a layer norm. In GPT-2's block, each "
        "sublayer reads a normalised copy of the stream. Check what you pass to "
        "`cached_attention`.",
        Edit(BLOCK, "block.norm1(x)", "x"),
    ),
    Mistake(
        "norm-missing",
        "The feed-forward layer reads the residual stream without a layer norm. In GPT-2's block, "
        "each sublayer reads a normalised copy of the stream. Check what you pass to "
        "`feed_forward`.",
        Edit(BLOCK, "block.norm2(x)", "x"),
    ),
    Mistake(
        "norm-missing",
        "The last block's output goes to the LM head without passing through `final_norm`. The LM "
        "head was trained on normalised vectors, so the logits come out wrong.",
        Edit(FORWARD, "model.final_norm(x)", "x"),
    ),
    Mistake(
        "norm-reused",
        "The feed-forward layer reads the stream through `norm1`, which belongs to attention. "
        "Each sublayer has a layer norm of its own, with its own learned scale and shift. Check "
        "which norm you call before each.",
        Edit(BLOCK, "block.norm2(x)", "block.norm1(x)"),
    ),
    Mistake(
        "shortcut-missing",
        "A residual connection is missing, so a sublayer's output replaces the residual stream, "
        "and what the stream held is lost. Each of the two sublayers gives an update, which must "
        "be added to the stream.",
        Edit(BLOCK, "x + update", "update"),
        Edit(BLOCK, "return x + ", "return "),
        Edit(BLOCK, "x + update", "update", "return x + ", "return "),
    ),
    Mistake(
        "shortcut-after-norm",
        "You add a sublayer's output to the normalised vectors. The layer norm is only for the "
        "copy that the sublayer reads, and the update must be added to the residual stream as it "
        "was before the norm. Check whether a norm's result has replaced your stream.",
        Edit(BLOCK, "x + update", "block.norm1(x) + update"),
        Edit(BLOCK, "return x + ", "return block.norm2(x) + "),
    ),
    Mistake(
        "branches-in-parallel",
        "The feed-forward layer reads the block's original input, so it never sees what attention "
        "added. The two sublayers run one after the other. Check which tensor you pass to "
        "`norm2`.",
        Edit(BLOCK, "x = x + update", "pass", "return x + ", "return x + update + "),
    ),
    Mistake(
        "cache-shared",
        "A block is given a cache that belongs to another block. Every block has its own `key` "
        "and `value` layers, so it can use only its own cache. `caches` holds one for each block, "
        "in the same order as `model.blocks`.",
        Edit(FORWARD, "n_heads, x, cache)", "n_heads, x, caches[0])"),
        Edit(FORWARD, "n_heads, x, cache)", "n_heads, x, (longer or caches[:1])[-1])"),
    ),
    Mistake(
        "last-position-only",
        "You return the logits of the last position only. This function must return them for all "
        "the new tokens, in the shape (B, new, V). It is the caller that picks out the last "
        "position.",
        Edit(FORWARD, "final_norm(x)", "final_norm(x[:, -1])"),
        Edit(FORWARD, "final_norm(x)", "final_norm(x[:, -1:])"),
    ),
    Mistake(
        "text-fed-again",
        "You feed the model tokens that it has been fed before, which is the repeated work that "
        "the cache is meant to save. Each call should get only the tokens that the caches do not "
        "hold yet. Print what you feed in each call, and remember that the prefill already gives "
        "you the first new token.",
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
        "Only the last token of the prompt goes through the model, so it never sees the rest of "
        "the prompt. The caches start empty. The first call, the prefill, must feed the whole "
        "prompt to fill them.",
        Edit(GENERATE, "unseen = ids", "unseen = ids[:, -1:]"),
    ),
    Mistake(
        "wrong-position",
        "You choose the next token from the logits of the first position that you fed. Each "
        "position predicts the token that follows it, so when you feed a whole prompt, only its "
        "last position predicts a new token. Check how you index the logits.",
        Edit(GENERATE, "logits[:, -1]", "logits[:, 0]"),
    ),
    Mistake(
        "prompt-dropped",
        "You return only the new tokens. The docstring asks for the whole prompt, followed by the "
        "new tokens.",
        Edit(GENERATE, "return ids", "return ids[:, ids.shape[1] - max_new_tokens :]"),
    ),
    Mistake(
        "token-count",
        "You add one token too many, or one too few. There must be exactly `max_new_tokens` new "
        "tokens, and the one that is chosen from the prefill's logits counts as the first of "
        "them. Count how often your code appends a token.",
        Edit(GENERATE, "range(max_new_tokens)", "range(max_new_tokens + 1)"),
        Edit(GENERATE, "range(max_new_tokens)", "range(max_new_tokens - 1)"),
    ),
    Mistake(
        "token-count",
        "You add a token even when `max_new_tokens` is 0. In that case the result must be the "
        "prompt alone. Check whether you append a token before you look at `max_new_tokens`.",
        Edit(GENERATE, "range(max_new_tokens)", "range(max(max_new_tokens, 1))"),
    ),
    Mistake(
        "cache-size-factor",
        "Your count has a factor too many, a factor too few, or a wrong one. Count what one block "
        "stores for one token, and then allow for all the blocks, all the tokens, and the bytes "
        "in each number. Queries are not cached, and the heads only share out the D features "
        "among them.",
        Edit("cache_bytes", " * 2", ""),
        Edit("cache_bytes", " * 2", " * 3"),
        Edit("cache_bytes", " * 4", ""),
        Edit("cache_bytes", "config.n_layers * ", ""),
        Edit("cache_bytes", " * 4", " * 4 * config.n_heads"),
        Edit("cache_bytes", " * 4", " * 4 // config.n_heads"),
    ),
    Mistake(
        "cache-size-length",
        "You count the bytes for a text that fills the whole context length. A cache holds only "
        "the tokens that the text has so far, and their number is the argument `length`.",
        Edit("cache_bytes", "* length", "* config.context_length"),
    ),
    Mistake(
        "positions-added-twice",
        "Each token gets two position vectors. If you call the whole `embedding` module, it "
        "already adds those of positions 0, 1 and so on. Its layer `embedding.token` gives the "
        "tokens' vectors alone.",
        Edit("embed_after", "embedding.token(ids)", "embedding(ids)"),
    ),
    Mistake(
        "extra-shortcut",
        "The residual stream is added twice around the feed-forward layer, and it should be added "
        "only once. If you use `pre_norm`, remember that it already adds its input to the layer's "
        "result.",
        Edit(BLOCK, "return x + ", "return 2 * x + "),
    ),
    Mistake(
        "mask-discarded",
        "No mask takes effect in your attention, so the queries attend to keys that should be "
        "hidden. Check that a mask reaches the scores: `attention` and `attend_heads` hide "
        "nothing unless they are given one.",
        Edit("attend_heads", "v, mask)", "v)"),
    ),
    Mistake(
        "values-not-averaged",
        "Your attention mixes the keys, so `v` has no effect on the result. The keys only decide "
        "the weights, and it is the values that those weights mix. Follow `v` through your code.",
        Edit("attend_heads", "attention(q, k, v", "attention(q, k, k", spreads=False),
    ),
    Mistake(
        "prefix-not-reused",
        "You feed the model more tokens than it needs. The keys and values of the prefix that "
        "both texts share are already in `old_caches`. Check how many tokens you count as shared, "
        "and where you start feeding.",
        Edit("reuse_caches", "while shared < most and", "while shared < 0 and"),
        Edit("reuse_caches", "    kept =", "    shared = max(shared - 1, 0)\n    kept ="),
    ),
    Mistake(
        "prefix-counts-every-match",
        "You count every position at which the two texts agree, even after they have differed. A "
        "cached key or value depends on all the tokens before it, so everything after the first "
        "difference is out of date. Only the shared prefix can be kept.",
        Edit(
            "reuse_caches",
            "    kept =",
            "    shared = int((ids[0, :most] == old_ids[0, :most]).sum())\n    kept =",
        ),
    ),
    Mistake(
        "prefix-caches-not-cut",
        "You pass the old caches on at their full length. They then hold tokens that are not in "
        "the new text, or that you feed again, so the new tokens get the wrong positions and see "
        "the wrong keys. Cut every cache down to the tokens that you reuse.",
        Edit("reuse_caches", "ids[:, shared:], kept", "ids[:, shared:], old_caches"),
    ),
    Mistake(
        "prefix-leaves-nothing-to-feed",
        "When the old text covers the whole of the new one, you feed the model no token at all. A "
        "cache holds keys and values, but no logits. The last token must always go through the "
        "model, even if it is in the old caches.",
        Edit("reuse_caches", "ids.shape[1] - 1,", "ids.shape[1],"),
    ),
]

MEANINGS = [
    Meaning(
        r"tuple expected at most 1 argument",
        "alias-called",
        "You call `Cache` or `tuple` with several arguments, which Python does not allow. `Cache` "
        "is only a name for the type hints. To make a pair, write its two items in round brackets "
        "with a comma between them, as in `(a, b)`.",
    ),
]

POSITIONS = "The right positions"
NOT_SQUARE = "A mask that is not square"
MODEL = "Through the whole model"

PASSAGES: dict[str, str] = {
    "embed_after": POSITIONS,
    "cache_mask": NOT_SQUARE,
    "attend_heads": "Fewer queries than keys",
    "cached_attention": "The cache in code",
    "cached_block": "Through one block",
    "cached_forward": MODEL,
    "generate_cached": "The loop: prefill and decode",
    "cache_bytes": "What the cache costs",
    "reuse_caches": "Challenge: `reuse_caches` (optional, 20 minutes)",
    "position-offset-missing": POSITIONS,
    "cache-mask-missing": NOT_SQUARE,
    "cache-unused": "One step by hand",
    "scale-by-model-width": "05: Why we divide by the square root",
    "norm-order": "04: Where does the layer norm go?",
    "prefix-counts-every-match": "When a cache goes out of date",
}
