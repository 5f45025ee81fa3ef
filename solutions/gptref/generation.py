"""Chapter 09: from logits to text."""

import math

import torch
from torch import Tensor, nn

from gptref.self_attention import softmax


def generate_greedy(
    model: nn.Module,
    ids: Tensor,
    max_new_tokens: int,
    context_length: int,
    eos_id: int | None = None,
) -> Tensor:
    """Append the likeliest next token, again and again, at most `max_new_tokens` times.

    ids: (1, T) -> (1, T + new), the whole prompt and its continuation. `model` is in eval mode,
    maps ids (1, T) to logits (1, T, V), and may be fed the last `context_length` tokens at most.

    Stop once `eos_id` has been appended. It may be 0, and one in the prompt does not count.
    """
    for _ in range(max_new_tokens):
        window = ids[:, -context_length:]
        with torch.no_grad():
            logits = model(window)[:, -1]  # (1, V)
        next_id = logits.argmax(dim=-1, keepdim=True)  # (1, 1)
        ids = torch.cat([ids, next_id], dim=1)
        if next_id.item() == eos_id:
            break
    return ids


def top_k_filter(logits: Tensor, k: int) -> Tensor:
    """A copy of `logits` (..., V) in which all but the k largest of each row are -inf.

    k is at least 1, and may exceed V. Ties are not checked.
    """
    largest = logits.topk(min(k, logits.shape[-1]), dim=-1).values
    return logits.masked_fill(logits < largest[..., -1:], -math.inf)


def top_p_mask(sorted_probs: Tensor, p: float) -> Tensor:
    """Which tokens top-p keeps, given probabilities (..., V) sorted from largest to smallest.

    A boolean tensor (..., V): True for the shortest run from the start whose sum reaches p.
    """
    total_before = sorted_probs.cumsum(dim=-1) - sorted_probs
    return total_before < p


def top_p_filter(logits: Tensor, p: float) -> Tensor:
    """A copy of `logits` (..., V) that keeps each row's fewest likeliest tokens that reach p.

    The kept logits stay unchanged and in their places, and the rest become -inf. 0 < p < 1.
    V may be in the thousands. Ties, and totals within 1e-4 of p, are not checked.
    """
    sorted_probs, order = softmax(logits, dim=-1).sort(dim=-1, descending=True)
    keep_sorted = top_p_mask(sorted_probs, p)
    keep = keep_sorted.scatter(-1, order, keep_sorted)
    return logits.masked_fill(~keep, -math.inf)


def next_token_probs(
    logits: Tensor, temperature: float = 1.0, top_k: int | None = None, top_p: float | None = None
) -> Tensor:
    """The distribution to sample from: logits (..., V) -> probabilities (..., V).

    In order: temperature (above 0), top-k, top-p, softmax. A filter that is None is skipped.
    """
    logits = logits / temperature
    if top_k is not None:
        logits = top_k_filter(logits, top_k)
    if top_p is not None:
        logits = top_p_filter(logits, top_p)
    return softmax(logits, dim=-1)


def sample_next_token(
    logits: Tensor, temperature: float = 1.0, top_k: int | None = None, top_p: float | None = None
) -> Tensor:
    """Draw one id at random for each row, from `next_token_probs`: logits (B, V) -> ids (B, 1).

    Each call draws afresh, so set no seed here.
    """
    probs = next_token_probs(logits, temperature, top_k, top_p)
    return torch.multinomial(probs, num_samples=1)
