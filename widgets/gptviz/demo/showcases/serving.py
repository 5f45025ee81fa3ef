"""The showcase for chapter 20: rounded weights, and attention in tiles."""

import copy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

import gptref
from gptviz.demo.showcases.common import Outcome, Parts, Run, Showcase, continue_prompt

TILE = 4


def _prepare_serving() -> Run:
    """Run the real GPT-2 with weights that the parts have rounded, and with their attention."""
    gpt2 = gptref.load_gpt2()
    tokenizer = gptref.gpt2_tokenizer()

    @torch.no_grad()
    def run(parts: Parts) -> Outcome:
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
        return continue_prompt(model, tokenizer)

    return run


ALL = [
    Showcase(
        ("quantize_rows", "tiled_attention"), _prepare_serving, model="GPT-2 in int8 and tiles"
    )
]
