"""Replies to many prompts at once. On a CPU that is many times quicker than one after another."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gptref.generation import sample_next_token
from gptref.modern import rotary_angles, rotate_pairs
from gptref.multi_head import merge_heads, split_heads
from gptref.streaming import apply_frequency_penalty

Cache = list[tuple[Tensor, Tensor]]  # For each block, its keys and its values: (B, G, T, d_head).


@torch.no_grad()
def continue_all(
    model: Any,
    prompts: list[list[int]],
    most: int,
    stop_id: int,
    temperature: float = 0.0,
    frequency_penalty: float = 0.0,
) -> list[list[int]]:
    """Return the ids that a ModernGPT writes after each prompt. All the prompts run as one batch.

    A reply ends after `most` tokens, or at `stop_id`, which is left out. Temperature 0 is greedy.
    The model's own layers are used, so it may have LoRA adapters.

    `frequency_penalty` is taken off a token's logit once for each time that the reply has it.
    """
    # The padding goes on the left, so that every row's newest token is in the last column.
    longest = max(len(prompt) for prompt in prompts)
    padding = torch.tensor([longest - len(prompt) for prompt in prompts])
    new_ids = torch.tensor([[stop_id] * (longest - len(prompt)) + prompt for prompt in prompts])

    written: list[list[int]] = [[] for _ in prompts]
    unfinished = torch.arange(len(prompts))  # The prompt that each row of the batch belongs to.
    cache: Cache = []
    for _ in range(most):
        logits, cache = _last_logits(model, new_ids, padding, cache)
        for row, prompt_number in enumerate(unfinished.tolist()):
            so_far = written[prompt_number]
            logits[row] = apply_frequency_penalty(logits[row], so_far, frequency_penalty)
        if temperature == 0:
            new_ids = logits.argmax(dim=-1, keepdim=True)
        else:
            new_ids = sample_next_token(logits, temperature)

        goes_on = new_ids[:, 0] != stop_id
        if not goes_on.all():  # A finished row leaves the batch, and costs nothing more.
            new_ids, padding, unfinished = new_ids[goes_on], padding[goes_on], unfinished[goes_on]
            cache = [(keys[goes_on], values[goes_on]) for keys, values in cache]
        if len(unfinished) == 0:
            break
        for prompt_number, token in zip(unfinished.tolist(), new_ids[:, 0].tolist(), strict=True):
            written[prompt_number].append(token)
    return written


def _last_logits(
    model: Any, new_ids: Tensor, padding: Tensor, cache: Cache
) -> tuple[Tensor, Cache]:
    """Return the logits (B, V) after new ids (B, T), and the cache with those tokens added."""
    config = model.blocks[0].attention.config
    past = cache[0][0].shape[2] if cache else 0
    columns = torch.arange(past + new_ids.shape[1])
    new_columns = columns[past:, None]
    # RoPE sees only the distance between two tokens, so the padding need not be taken off.
    angles = rotary_angles(len(columns), config.d_head, config.rotary_base)[past:]
    is_real = columns >= padding[:, None, None, None]  # (B, 1, 1, past + T)
    # Padding may see itself, since a query that sees nothing would give NaN.
    allowed = (is_real & (columns <= new_columns)) | (columns == new_columns)

    x = model.token(new_ids)
    longer_cache = []
    for number, block in enumerate(model.blocks):
        layer, normalised = block.attention, block.norm1(x)
        q = rotate_pairs(split_heads(layer.query(normalised), config.n_heads), angles)
        k = rotate_pairs(split_heads(layer.key(normalised), config.n_kv_heads), angles)
        v = split_heads(layer.value(normalised), config.n_kv_heads)
        if cache:
            old_keys, old_values = cache[number]
            k, v = torch.cat([old_keys, k], dim=2), torch.cat([old_values, v], dim=2)
        longer_cache.append((k, v))
        heads = F.scaled_dot_product_attention(q, k, v, allowed, enable_gqa=True)
        x = x + layer.out(merge_heads(heads))
        x = x + block.feed_forward(block.norm2(x))
    return model.head(model.final_norm(x[:, -1])), longer_cache
