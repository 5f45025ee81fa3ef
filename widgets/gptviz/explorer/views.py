"""Cutting what the browser draws out of a trace. Nothing here runs the model."""

import math
from typing import Any

import torch
from torch import Tensor

from gptref import Tokenizer, Trace, next_token_probs
from gptviz.labs.part1_model.ch09_sampling import without_underflow
from gptviz.ui.markup import token_labels

CANDIDATES = 10
NOT_A_NUMBER = 255  # In a thumbnail.
Json = dict[str, Any]


def grid(title: str, values: Tensor, columns: str, colour: str = "", limit: float = 0) -> Json:
    """A matrix with a row for each token, as float32 bytes."""
    values = values.float().cpu().contiguous()
    if not limit:
        # A few features are huge. Scaling to those would leave all the others blank.
        sizes = values.abs().flatten()[:: 1 + values.numel() // 5000]
        sizes = sizes[sizes.isfinite()]
        limit = float(sizes.quantile(0.99)) if len(sizes) else 0
    return {
        "title": title,
        "columns": columns,
        "colour": colour,
        "width": values.shape[1],
        "limit": limit if 0 < limit < math.inf else 1,
        "data": values.numpy().tobytes(),
    }


def head_thumbnails(trace: Trace, n_heads: int) -> bytes:
    """Every head's weights, (blocks, heads, T, T), a byte each. The root shows faint ones."""
    length = trace.logits.shape[1]
    blank = trace.logits.new_zeros(1, n_heads, length, length)
    weights = torch.cat([block.get("weights", blank) for block in trace.blocks])
    shades = (254 * weights.sqrt()).nan_to_num(NOT_A_NUMBER)
    return shades.to(torch.uint8).cpu().numpy().tobytes()


def head_weights(trace: Trace, block: int, head: int) -> list[list[float]]:
    """Empty if the block is switched off. JSON has no NaN, so -1 stands for it."""
    weights = trace.blocks[block].get("weights")
    return [] if weights is None else weights[0, head].nan_to_num(-1).tolist()


def stage_grids(
    trace: Trace, stage: str, block: int, head: int, activation: str = "GELU"
) -> list[Json]:
    """The matrices of one stage, in the order in which they are computed."""
    steps = trace.blocks[block]
    is_modern = trace.position_vectors.shape[-1] != trace.token_vectors.shape[-1]
    if stage == "embedding" and is_modern:
        return [
            grid("token vectors", trace.token_vectors[0], "feature"),
            grid("the cosines of the rotary angles", trace.position_vectors.cos(), "pair", limit=1),
        ]
    if stage == "embedding":
        return [
            grid("token vectors", trace.token_vectors[0], "feature"),
            grid("position vectors", trace.position_vectors, "feature"),
            grid("their sum", trace.blocks[0]["input"][0], "feature"),
        ]
    if stage == "stream":
        lengths = torch.stack([each["output"][0].norm(dim=-1) for each in trace.blocks], dim=1)
        return [
            grid(f"the residual stream entering block {block}", steps["input"][0], "feature"),
            grid("what the block adds", (steps["output"] - steps["input"])[0], "feature"),
            grid(
                "the residual stream's length after each block",
                lengths,
                "block",
                "",
                lengths.median().item() * 4,
            ),
        ]
    if stage == "logits":
        return [grid("after the final norm", trace.final[0], "feature")]
    if "weights" not in steps:
        return []
    if stage == "attention":
        own = {
            name: steps[name][0, head]
            for name in ("q", "k", "v", "scores", "scaled", "masked", "weights", "heads")
        }
        return [
            *(grid(name, own[name], "feature", name) for name in "qkv"),
            grid("scores, q·k", own["scores"], "key"),
            grid("scaled", own["scaled"], "key"),
            grid("masked", own["masked"], "key"),
            grid("softmax", own["weights"], "key", limit=1),
            grid("output", own["heads"], "feature", "v"),
        ]
    if stage == "feed-forward" and is_modern:
        return [
            grid("after gate", steps["gate"][0], "hidden feature"),
            grid("after expand", steps["expanded"][0], "hidden feature"),
            grid("SiLU of the first, times the second", steps["activated"][0], "hidden feature"),
            grid("after project", steps["feed_forward"][0], "feature"),
        ]
    if stage == "feed-forward":
        return [
            grid("after expand", steps["expanded"][0], "hidden feature"),
            grid(f"after {activation}", steps["activated"][0], "hidden feature"),
            grid("after project", steps["feed_forward"][0], "feature"),
        ]
    return []


def candidates(
    logits: Tensor, tokenizer: Tokenizer, temperature: float = 1, top_k: int = 0, top_p: float = 1
) -> list[Json]:
    """The likeliest next tokens under these controls. Empty if the logits have overflowed."""
    if not logits.isfinite().all():
        return []
    probs = next_token_probs(
        without_underflow(logits, temperature),
        temperature,
        top_k or None,
        top_p if top_p < 1 else None,
    )
    top = logits.topk(min(CANDIDATES, len(logits)))
    ids = top.indices.tolist()
    rows = zip(
        ids, token_labels(tokenizer, ids), top.values.tolist(), probs[ids].tolist(), strict=True
    )
    return [dict(zip(("id", "label", "logit", "probability"), row, strict=True)) for row in rows]
