"""GPT-2's whole backward pass with no autograd, made of chapter 16's five backward functions.

Each forward step returns its result, and a function that takes a gradient back through it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from gptref import backprop
from gptref.feed_forward import gelu
from gptref.multi_head import causal_mask, merge_heads, split_heads
from gptref.self_attention import attention

Back = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class BackwardRules:
    """The backward functions for `gradients_by_hand`. Any that is not given is the reference's."""

    linear: Callable = backprop.linear_backward
    gelu: Callable = backprop.gelu_backward
    loss: Callable = backprop.loss_backward
    layer_norm: Callable = backprop.layer_norm_backward
    attention: Callable = backprop.attention_backward


@dataclass
class Gradients:
    parameters: dict[str, Tensor] = field(default_factory=dict)  # Under each parameter's name.
    # For each block, from the first: the gradient (B, T, features) after each step back.
    blocks: list[dict[str, Tensor]] = field(default_factory=list)


@torch.no_grad()
def gradients_by_hand(
    model: Any, inputs: Tensor, targets: Tensor, rules: BackwardRules
) -> Gradients:
    """Return the gradients of a GPT's `next_token_loss`, found by `rules` and not by autograd.

    `inputs` and `targets` have shape (B, T), and there is no dropout. The result's `parameters`
    maps each parameter's name to its gradient. Its `blocks` holds, for each block, the gradient
    after each step back.
    """
    steps = _Steps(model, rules)
    x, backs = model.embedding(inputs), []
    for index in range(len(model.blocks)):
        x, back = steps.block(f"blocks.{index}", x)
        backs.append(back)
    x, norm_back = steps.norm("final_norm", x)

    grad_logits = rules.loss(model.head(x), targets)
    grad, grad_table, _ = rules.linear(grad_logits, x, model.head.weight)
    grad = norm_back(grad)
    for back in reversed(backs):
        grad = back(grad)

    # The embedding matrix is also the LM head's weight, so the gradients of its two uses add.
    grad_table = grad_table.index_add(0, inputs.flatten(), grad.flatten(0, 1))
    grad_positions = torch.zeros_like(model.embedding.position.weight)
    grad_positions[: inputs.shape[1]] = grad.sum(dim=0)
    steps.keep("embedding.token", weight=grad_table)
    steps.keep("embedding.position", weight=grad_positions)
    return steps.found


class _Steps:
    def __init__(self, model: Any, rules: BackwardRules) -> None:
        self.layer, self.rules, self.found = model.get_submodule, rules, Gradients()

    def keep(self, name: str, **gradients: Tensor) -> None:
        for part, gradient in gradients.items():
            if getattr(self.layer(name), part) is not None:  # A layer may have no bias.
                self.found.parameters[f"{name}.{part}"] = gradient

    def linear(self, name: str, x: Tensor) -> tuple[Tensor, Back]:
        def back(grad_y: Tensor) -> Tensor:
            grad_x, weight, bias = self.rules.linear(grad_y, x, self.layer(name).weight)
            self.keep(name, weight=weight, bias=bias)
            return grad_x

        return self.layer(name)(x), back

    def norm(self, name: str, x: Tensor) -> tuple[Tensor, Back]:
        layer, eps = self.layer(name), self.layer("").config.eps

        def back(grad_y: Tensor) -> Tensor:
            grad_x, scale, shift = self.rules.layer_norm(grad_y, x, layer.scale, eps)
            self.keep(name, scale=scale, shift=shift)
            return grad_x

        return layer(x), back

    def block(self, name: str, x: Tensor) -> tuple[Tensor, Back]:
        n_heads = self.layer("").config.n_heads
        h, norm1_back = self.norm(f"{name}.norm1", x)
        qkv = [self.linear(f"{name}.attention.{each}", h) for each in ("query", "key", "value")]
        q, k, v = (split_heads(y, n_heads) for y, _ in qkv)
        heads, weights = attention(q, k, v, causal_mask(x.shape[1]).to(x.device))
        added, out_back = self.linear(f"{name}.attention.out", merge_heads(heads))
        middle = x + added
        h, norm2_back = self.norm(f"{name}.norm2", middle)
        wide, expand_back = self.linear(f"{name}.feed_forward.expand", h)
        added, project_back = self.linear(f"{name}.feed_forward.project", gelu(wide))

        def back(grad_y: Tensor) -> Tensor:
            at = {"output": grad_y}
            at["project"] = project_back(grad_y)
            at["gelu"] = self.rules.gelu(at["project"], wide)
            at["expand"] = expand_back(at["gelu"])
            at["norm2"] = norm2_back(at["expand"])
            at["shortcut2"] = grad_y + at["norm2"]
            at["out"] = out_back(at["shortcut2"])
            by_head = self.rules.attention(split_heads(at["out"], n_heads), q, k, v, weights)
            merged = [merge_heads(grad) for grad in by_head]
            at["attention"] = torch.cat(merged, dim=-1)
            each = [linear_back(grad) for (_, linear_back), grad in zip(qkv, merged, strict=True)]
            at["qkv"] = each[0] + each[1] + each[2]
            at["norm1"] = norm1_back(at["qkv"])
            at["shortcut1"] = at["shortcut2"] + at["norm1"]
            self.found.blocks.insert(0, at)
            return at["shortcut1"]

        return middle + added, back
