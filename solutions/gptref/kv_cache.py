"""Chapter 11: keeping each token's keys and values, so that no token is processed twice."""

import torch
from torch import Tensor

from gptref.block import TransformerBlock
from gptref.config import GPTConfig
from gptref.embeddings import InputEmbedding
from gptref.gpt import GPT
from gptref.multi_head import MultiHeadAttention, merge_heads, split_heads
from gptref.self_attention import attention

Cache = tuple[Tensor, Tensor]  # One block's keys and values so far, each (B, past, D).


def empty_caches(config: GPTConfig, batch: int = 1) -> list[Cache]:
    """A cache for each block, holding no token yet."""
    nothing = torch.zeros(batch, 0, config.d_model)
    return [(nothing, nothing)] * config.n_layers


def embed_after(embedding: InputEmbedding, ids: Tensor, past: int) -> Tensor:
    """The vectors of tokens that come after `past` earlier ones: ids (B, new) -> (B, new, D).

    `embedding` is an InputEmbedding, with the tables `token` and `position`.
    """
    positions = past + torch.arange(ids.shape[1], device=ids.device)
    return embedding.token(ids) + embedding.position(positions)


def cache_mask(new: int, past: int) -> Tensor:
    """The causal mask for `new` tokens that follow `past` earlier ones: (new, past + new), boolean.

    A row is a new token's query, and a column is any token's key. `past` may be 0 to 1023.
    """
    return torch.ones(new, past + new, dtype=torch.bool).tril(past)


def attend_heads(q: Tensor, k: Tensor, v: Tensor, n_heads: int, mask: Tensor | None) -> Tensor:
    """Split into heads, attend, and merge: q (B, Tq, D), k and v (B, Tk, D) -> (B, Tq, D).

    `mask` is None, or boolean and broadcasts to (B, H, Tq, Tk). There is no dropout.
    Do not call torch's own attention.
    """
    q, k, v = (split_heads(x, n_heads) for x in (q, k, v))
    heads, _ = attention(q, k, v, mask)
    return merge_heads(heads)


def cached_attention(
    layer: MultiHeadAttention, n_heads: int, x: Tensor, cache: Cache
) -> tuple[Tensor, Cache]:
    """What `layer` gives for new tokens x (B, new, D). Returns (output, (keys, values)).

    `layer` is a MultiHeadAttention in eval mode: use its `query`, `key`, `value` and `out`.
    `cache` is the earlier tokens' (keys, values), each (B, past, D), where past may be 0.
    The output is (B, new, D). The pair returned is each (B, past + new, D), oldest token first.
    """
    old_keys, old_values = cache
    keys = torch.cat([old_keys, layer.key(x)], dim=1)
    values = torch.cat([old_values, layer.value(x)], dim=1)
    mask = cache_mask(x.shape[1], old_keys.shape[1]).to(x.device)
    mixed = attend_heads(layer.query(x), keys, values, n_heads, mask)
    return layer.out(mixed), (keys, values)


def cached_block(
    block: TransformerBlock, n_heads: int, x: Tensor, cache: Cache
) -> tuple[Tensor, Cache]:
    """What `block` gives for new tokens x (B, new, D). Returns (output, the longer cache).

    `block` is a TransformerBlock in eval mode: `norm1`, `attention`, `norm2`, `feed_forward`.
    """
    update, cache = cached_attention(block.attention, n_heads, block.norm1(x), cache)
    x = x + update
    return x + block.feed_forward(block.norm2(x)), cache


def cached_forward(
    model: GPT, n_heads: int, ids: Tensor, caches: list[Cache]
) -> tuple[Tensor, list[Cache]]:
    """The logits (B, new, V) of new tokens ids (B, new). Returns (logits, the longer caches).

    `model` is a GPT in eval mode: `embedding`, `blocks`, `final_norm`, `head`. `caches` is a list
    with one (keys, values) for each block. It stays as it was, so return a new list.
    """
    past = caches[0][0].shape[1]
    x = embed_after(model.embedding, ids, past)
    longer = []
    for block, cache in zip(model.blocks, caches, strict=True):
        x, cache = cached_block(block, n_heads, x, cache)
        longer.append(cache)
    return model.head(model.final_norm(x)), longer


def generate_cached(model: GPT, config: GPTConfig, ids: Tensor, max_new_tokens: int) -> Tensor:
    """Greedy decoding in which no token goes through the blocks more than once.

    ids: (1, T) -> (1, T + max_new_tokens), which fits the context. `model` is a GPT in eval mode,
    built from `config`. There is no end-of-text token.
    """
    caches = empty_caches(config)
    unseen = ids
    for _ in range(max_new_tokens):
        with torch.no_grad():
            logits, caches = cached_forward(model, config.n_heads, unseen, caches)
        unseen = logits[:, -1].argmax(dim=-1, keepdim=True)
        ids = torch.cat([ids, unseen], dim=1)
    return ids


def cache_bytes(config: GPTConfig, length: int) -> int:
    """The bytes in all the blocks' caches, for one text of `length` tokens, at 4 bytes a number."""
    return config.n_layers * 2 * length * config.d_model * 4
