"""Chapter 12: reading what a trained model does inside."""

import torch
from torch import Tensor, nn

from gptref.gpt import GPT


def record_outputs(model: nn.Module, layers: list[nn.Module], ids: Tensor) -> list[Tensor]:
    """Run model(ids) once, and return a list of what each of `layers` returned meanwhile.

    `layers` are modules inside `model`, listed in the order in which it calls them, once each.
    Leave no hook behind.
    """
    outputs: list[Tensor] = []

    def keep(layer: nn.Module, inputs: tuple, output: Tensor) -> None:
        outputs.append(output)

    handles = [layer.register_forward_hook(keep) for layer in layers]
    try:
        model(ids)
    finally:
        for handle in handles:
            handle.remove()
    return outputs


def logit_lens(model: GPT, ids: Tensor) -> Tensor:
    """The logits that `model` would give if it stopped after each of its blocks.

    ids: (B, T) -> (n_layers, B, T, V). `model` is a GPT in eval mode, with `blocks`,
    `final_norm` and `head`.
    """
    streams = torch.stack(record_outputs(model, list(model.blocks), ids))  # (n_layers, B, T, D)
    return model.head(model.final_norm(streams))


def previous_token_head(length: int) -> tuple[Tensor, Tensor]:
    """Queries and keys, made by hand, for a head that looks one token back. Returns (q, k).

    Both are float32, (length, dk), where dk is your choice and length is 2 to 64. In causal
    `attention`, each token but the first must give the one before it a weight above 0.9.
    """
    k = torch.eye(length)
    q = 100 * k.roll(1, dims=0)
    return q, k


def previous_token_score(weights: Tensor) -> Tensor:
    """The mean weight that a query gives to the key just before it: (..., T, T) -> (...).

    The mean is over queries 1 to T - 1, since query 0 has no token before it.
    """
    return weights.diagonal(offset=-1, dim1=-2, dim2=-1).mean(dim=-1)


def induction_score(weights: Tensor, period: int) -> Tensor:
    """The mean weight that a query gives to the key just after its own earlier copy.

    weights: (..., T, T) -> (...), for a text of `period` tokens written twice, so T = 2 * period.
    The mean is over the queries of the second copy alone: `period` to T - 1.
    """
    queries = torch.arange(period, 2 * period)
    return weights[..., queries, queries - period + 1].mean(dim=-1)


def silence_heads(merged: Tensor, n_heads: int, heads: list[int]) -> Tensor:
    """A copy of merged heads (B, T, D) in which the features of each listed head are zero.

    `heads` holds numbers from 0 to n_heads - 1, and may be empty. Even then, return a copy.
    """
    d_head = merged.shape[-1] // n_heads
    silenced = merged.clone()
    for head in heads:
        silenced[..., head * d_head : (head + 1) * d_head] = 0
    return silenced
