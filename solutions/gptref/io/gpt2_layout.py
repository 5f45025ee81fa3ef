"""GPT-2's file layout, for writing: the way back from chapter 08's loader."""

import torch
from torch import Tensor, nn

from gptref.config import GPTConfig


def gpt2_shapes(config: GPTConfig) -> dict[str, tuple[int, ...]]:
    """The name and shape of every weight in the file of a GPT-2 of these sizes."""
    d = config.d_model
    layers = {
        "ln_1": (d,),
        "attn.c_attn": (d, 3 * d),
        "attn.c_proj": (d, d),
        "ln_2": (d,),
        "mlp.c_fc": (d, 4 * d),
        "mlp.c_proj": (4 * d, d),
    }
    every = {f"h.{i}.{name}": s for i in range(config.n_layers) for name, s in layers.items()}
    shapes: dict[str, tuple[int, ...]] = {
        "wte.weight": (config.vocab_size, d),
        "wpe.weight": (config.context_length, d),
    }
    for name, shape in (every | {"ln_f": (d,)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    return shapes


def as_gpt2_tensors(model: nn.Module) -> dict[str, Tensor]:
    """A GPT's weights, laid out as GPT-2's file. All but `c_attn` share the model's memory."""
    return in_gpt2_layout({name: p.detach() for name, p in model.named_parameters()})


def in_gpt2_layout(own: dict[str, Tensor]) -> dict[str, Tensor]:
    """The same, from a GPT's weights by name."""
    tensors = {
        "wte.weight": own["embedding.token.weight"],
        "wpe.weight": own["embedding.position.weight"],
    }

    def norm(name: str, stored: str) -> None:
        tensors[f"{stored}.weight"] = own[f"{name}.scale"]
        tensors[f"{stored}.bias"] = own[f"{name}.shift"]

    def linear(names: list[str], stored: str) -> None:
        for kind in ("weight", "bias"):
            parts = [own[f"{name}.{kind}"] for name in names]
            tensors[f"{stored}.{kind}"] = (torch.cat(parts) if parts[1:] else parts[0]).t()

    for i in range(sum(name.endswith(".norm1.scale") for name in own)):
        attention, feed_forward = f"blocks.{i}.attention", f"blocks.{i}.feed_forward"
        norm(f"blocks.{i}.norm1", f"h.{i}.ln_1")
        linear([f"{attention}.{name}" for name in ("query", "key", "value")], f"h.{i}.attn.c_attn")
        linear([f"{attention}.out"], f"h.{i}.attn.c_proj")
        norm(f"blocks.{i}.norm2", f"h.{i}.ln_2")
        linear([f"{feed_forward}.expand"], f"h.{i}.mlp.c_fc")
        linear([f"{feed_forward}.project"], f"h.{i}.mlp.c_proj")
    norm("final_norm", "ln_f")
    return tensors
