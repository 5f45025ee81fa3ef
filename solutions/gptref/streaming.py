"""Generating a token at a time, for callers that show text as it comes."""

from collections.abc import Callable, Collection, Iterator

import torch
from torch import Tensor

from gptref.generation import sample_next_token

SMALLEST_SETTING = 1e-30  # A smaller temperature or top-p could be rounded to 0 in float32.


def stream_ids(
    model: Callable[[Tensor], Tensor],
    ids: Tensor,
    max_new_tokens: int,
    context_length: int,
    eos_id: int | Collection[int] | None = None,
    *,
    temperature: float = 0.0,
    top_k: int | None = None,
    top_p: float | None = None,
    frequency_penalty: float = 0.0,
) -> Iterator[int]:
    """Yield, one at a time, the ids with which a model continues `ids` (1, T).

    It stops after `max_new_tokens`, or at `eos_id`, which may be several ids and is not yielded.
    The model reads only the last `context_length` tokens. Temperature 0 is greedy.
    `frequency_penalty` is taken off a token's logit once for each time that it has been yielded.
    """
    stop_ids = eos_id if isinstance(eos_id, Collection) else {eos_id}
    if top_p is not None and top_p >= 1:
        top_p = None  # It must cut no token, even if rounding takes the total past 1 early.
    elif top_p is not None:
        top_p = max(top_p, SMALLEST_SETTING)
    written: list[int] = []
    for _ in range(max_new_tokens):
        ids = ids[:, -context_length:]
        with torch.no_grad():
            logits = model(ids)[:, -1]  # (1, V)
        logits = apply_frequency_penalty(logits, written, frequency_penalty)
        if temperature == 0:
            next_id = logits.argmax(dim=-1, keepdim=True)  # (1, 1)
        else:
            # With the best logit at 0, a tiny temperature cannot send every logit to -inf.
            logits = logits - logits.max()
            next_id = sample_next_token(logits, max(temperature, SMALLEST_SETTING), top_k, top_p)
        token = int(next_id)
        if token in stop_ids:
            return
        yield token
        written.append(token)
        ids = torch.cat([ids, next_id], dim=1)


def apply_frequency_penalty(logits: Tensor, written: list[int], penalty: float) -> Tensor:
    """Return logits (..., V), each less `penalty` for every time that its token is in `written`."""
    if penalty == 0:
        return logits
    written_ids = torch.tensor(written, dtype=torch.int64, device=logits.device)
    counts = written_ids.bincount(minlength=logits.shape[-1])  # (V,)
    return logits - penalty * counts
