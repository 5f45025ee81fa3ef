"""Chapter 08: copying GPT-2's published weights into a GPT."""

import torch
from torch import Tensor, nn

from gptref.block import TransformerBlock
from gptref.gpt import GPT


def split_qkv(fused: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Cut a weight or bias of `c_attn` into its three parts (q, k, v): (..., 3D) -> (..., D)."""
    q, k, v = fused.chunk(3, dim=-1)
    return q, k, v


def load_linear(linear: nn.Linear, weight: Tensor, bias: Tensor) -> None:
    """Copy a stored layer into `linear`, whose parameters must stay trainable.

    `weight` is laid out as in GPT-2's file, (in, out), and `bias` is (out,). They need not be
    contiguous.
    """
    with torch.no_grad():
        linear.weight.copy_(weight.T)
        linear.bias.copy_(bias)


def load_block(block: TransformerBlock, tensors: dict[str, Tensor], index: int) -> None:
    """Fill `block` from the entries of `tensors` whose names start with "h.<index>.".

    `tensors` is laid out as GPT-2's file, and stays as it was. Ignore "h.<index>.attn.bias".
    """

    def stored(layer: str) -> tuple[Tensor, Tensor]:
        return tensors[f"h.{index}.{layer}.weight"], tensors[f"h.{index}.{layer}.bias"]

    for norm, name in [(block.norm1, "ln_1"), (block.norm2, "ln_2")]:
        scale, shift = stored(name)
        with torch.no_grad():
            norm.scale.copy_(scale)
            norm.shift.copy_(shift)

    weights, biases = (split_qkv(fused) for fused in stored("attn.c_attn"))
    linears = (block.attention.query, block.attention.key, block.attention.value)
    for linear, weight, bias in zip(linears, weights, biases, strict=True):
        load_linear(linear, weight, bias)
    load_linear(block.attention.out, *stored("attn.c_proj"))
    load_linear(block.feed_forward.expand, *stored("mlp.c_fc"))
    load_linear(block.feed_forward.project, *stored("mlp.c_proj"))


def load_gpt2_weights(model: GPT, tensors: dict[str, Tensor]) -> None:
    """Fill `model`, with any number of blocks, from `tensors`, laid out as GPT-2's file.

    `tensors` stays as it was. The file has no head: the model's head must still share its
    weight with the token table afterwards.
    """
    with torch.no_grad():
        model.embedding.token.weight.copy_(tensors["wte.weight"])
        model.embedding.position.weight.copy_(tensors["wpe.weight"])
        model.final_norm.scale.copy_(tensors["ln_f.weight"])
        model.final_norm.shift.copy_(tensors["ln_f.bias"])
    for index, block in enumerate(model.blocks):
        load_block(block, tensors, index)
