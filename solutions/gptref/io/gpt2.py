"""Loading the real GPT-2: its config, its tensors, and a GPT filled with them."""

from pathlib import Path

from torch import Tensor

from gptref.config import GPTConfig
from gptref.gpt import GPT
from gptref.io.checkpoints import (
    StoredTensors,
    build_uninitialized,
    check_settings,
    check_shapes,
    read_config,
)
from gptref.io.gpt2_layout import gpt2_shapes
from gptref.weights import load_gpt2_weights

# The values of config.json's settings that the course's GPT implements.
GPT2_SETTINGS: dict[str, list] = {
    "tie_word_embeddings": [True],
    "scale_attn_weights": [True],
    "scale_attn_by_inverse_layer_idx": [False],
    "add_cross_attention": [False],
    # transformers' names for the tanh form.
    "activation_function": ["gelu_new", "gelu_pytorch_tanh", "gelu_python_tanh", "gelu_fast"],
}


def load_gpt2(model: str | Path = "gpt2") -> GPT:
    """Return a GPT in eval mode, with a published GPT-2's weights. The first call downloads them.

    `model` is gpt2, gpt2-medium, gpt2-large, gpt2-xl, distilgpt2, a hub id or a folder.
    """
    config = gpt2_config(model)
    tensors = dict(open_gpt2_tensors(model, config))
    gpt = build_uninitialized(GPT, config)
    load_gpt2_weights(gpt, tensors)
    return gpt


def gpt2_config(model: str | Path = "gpt2") -> GPTConfig:
    """Return the sizes of a published GPT-2, from its config.json."""
    stored = read_config(model, "gpt2", "GPT-2")
    check_settings(model, stored, GPT2_SETTINGS | {"n_inner": [None, 4 * stored["n_embd"]]})
    return GPTConfig(
        vocab_size=stored["vocab_size"],
        context_length=stored["n_positions"],
        d_model=stored["n_embd"],
        n_heads=stored["n_head"],
        n_layers=stored["n_layer"],
        dropout=stored.get("resid_pdrop", 0.1),
        eps=stored.get("layer_norm_epsilon", 1e-5),
    )


def gpt2_tensors(model: str | Path = "gpt2") -> dict[str, Tensor]:
    """Return every tensor in a published GPT-2's file, under such names as `h.0.ln_1.weight`."""
    return dict(StoredTensors(model, _without_prefix))


def open_gpt2_tensors(model: str | Path, config: GPTConfig) -> StoredTensors:
    """Return a GPT-2's weights without reading them yet, after checking that they fit `config`."""
    tensors = StoredTensors(model, _without_prefix)
    tensors.drop_tied_head("wte.weight")
    tensors.drop(".attn.bias", ".attn.masked_bias")  # These are causal masks, and no weights.
    check_shapes(model, tensors.shapes(), gpt2_shapes(config))
    return tensors


def _without_prefix(name: str) -> str:
    """Return a tensor's name as the original GPT-2 has it. Later files add a prefix."""
    return name.removeprefix("transformer.")
