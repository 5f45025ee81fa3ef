"""How GPT-2's file names and shapes its weights, and the conversion of a GPT's weights to that.

This is the inverse of chapter 08's `load_gpt2_weights`. The file stores a linear layer's weight as
(in, out), which is the transpose of torch's, and joins the query, key and value layers into one.
"""

import torch
from torch import Tensor, nn

from gptref.architecture import count_blocks
from gptref.config import GPTConfig


def gpt2_shapes(config: GPTConfig) -> dict[str, tuple[int, ...]]:
    """Return the name and shape of every weight in the file of a GPT-2 of these sizes."""
    d = config.d_model
    shapes: dict[str, tuple[int, ...]] = {
        "wte.weight": (config.vocab_size, d),
        "wpe.weight": (config.context_length, d),
    }

    def add_layer(name: str, weight_shape: tuple[int, ...]) -> None:
        shapes[f"{name}.weight"] = weight_shape
        shapes[f"{name}.bias"] = (weight_shape[-1],)

    for i in range(config.n_layers):
        add_layer(f"h.{i}.ln_1", (d,))
        add_layer(f"h.{i}.attn.c_attn", (d, 3 * d))
        add_layer(f"h.{i}.attn.c_proj", (d, d))
        add_layer(f"h.{i}.ln_2", (d,))
        add_layer(f"h.{i}.mlp.c_fc", (d, 4 * d))
        add_layer(f"h.{i}.mlp.c_proj", (4 * d, d))
    add_layer("ln_f", (d,))
    return shapes


def as_gpt2_tensors(model: nn.Module) -> dict[str, Tensor]:
    """Return a GPT's weights, laid out as GPT-2's file. All but `c_attn` share its memory."""
    return in_gpt2_layout({name: weight.detach() for name, weight in model.named_parameters()})


def in_gpt2_layout(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return weights that are named as a GPT's parameters, laid out as GPT-2's file."""
    tensors = {
        "wte.weight": weights["embedding.token.weight"],
        "wpe.weight": weights["embedding.position.weight"],
    }

    def add_norm(stored_name: str, name: str) -> None:
        tensors[f"{stored_name}.weight"] = weights[f"{name}.scale"]
        tensors[f"{stored_name}.bias"] = weights[f"{name}.shift"]

    def add_linear(stored_name: str, *names: str) -> None:
        for kind in ("weight", "bias"):
            parts = [weights[f"{name}.{kind}"] for name in names]
            joined = torch.cat(parts) if len(parts) > 1 else parts[0]  # `cat` would copy it.
            tensors[f"{stored_name}.{kind}"] = joined.t()

    for i in range(count_blocks(weights)):
        attn = f"blocks.{i}.attention"
        add_norm(f"h.{i}.ln_1", f"blocks.{i}.norm1")
        add_linear(f"h.{i}.attn.c_attn", f"{attn}.query", f"{attn}.key", f"{attn}.value")
        add_linear(f"h.{i}.attn.c_proj", f"{attn}.out")
        add_norm(f"h.{i}.ln_2", f"blocks.{i}.norm2")
        add_linear(f"h.{i}.mlp.c_fc", f"blocks.{i}.feed_forward.expand")
        add_linear(f"h.{i}.mlp.c_proj", f"blocks.{i}.feed_forward.project")
    add_norm("ln_f", "final_norm")
    return tensors
