"""Showcases for rounded weights, and for attention in tiles."""

import copy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

import gptref
from gptviz.demo.showcases.common import Parts, Run, Showcase, Shown, continuation

TILE = 4


def _rounded_and_tiled() -> Run:
    gpt2, tokenizer = gptref.load_gpt2(), gptref.gpt2_tokenizer()

    @torch.no_grad()
    def run(parts: Parts) -> Shown:
        def attend(layer: Any, x: Tensor) -> Tensor:
            linears = (layer.query, layer.key, layer.value)
            q, k, v = (gptref.split_heads(linear(x), layer.n_heads) for linear in linears)
            return layer.out(gptref.merge_heads(parts["tiled_attention"](q, k, v, TILE)))

        model: Any = copy.deepcopy(gpt2)
        for layer in model.blocks.modules():
            if isinstance(layer, nn.Linear):
                codes, scales = parts["quantize_rows"](layer.weight)
                layer.weight.copy_(codes * scales)
        for block in model.blocks:
            block.attention.forward = partial(attend, block.attention)
        return continuation(model, tokenizer)

    return run


ALL = [
    Showcase(("quantize_rows", "tiled_attention"), _rounded_and_tiled, "GPT-2 in int8 and tiles")
]
