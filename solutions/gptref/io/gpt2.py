"""The real GPT-2: its config, its tensors, and a GPT filled with them."""

from pathlib import Path

from torch import Tensor

from gptref.config import GPTConfig
from gptref.gpt import GPT
from gptref.io.checkpoints import (
    StoredTensors,
    build_uninitialized,
    refuse_other_settings,
    stored_config,
)
from gptref.io.gpt2_layout import gpt2_shapes
from gptref.weights import load_gpt2_weights

MASKS = (".attn.bias", ".attn.masked_bias")
IMPLEMENTED: dict[str, list] = {
    "tie_word_embeddings": [True],
    "scale_attn_weights": [True],
    "scale_attn_by_inverse_layer_idx": [False],
    "add_cross_attention": [False],
    # transformers' names for the tanh form.
    "activation_function": ["gelu_new", "gelu_pytorch_tanh", "gelu_python_tanh", "gelu_fast"],
}


def gpt2_config(model: str | Path = "gpt2") -> GPTConfig:
    """The sizes of a published GPT-2."""
    stored = stored_config(model, "gpt2", "GPT-2")
    refuse_other_settings(model, stored, IMPLEMENTED | {"n_inner": [None, 4 * stored["n_embd"]]})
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
    """The tensors of a published GPT-2, named as in the original's file: with no prefix."""
    return dict(StoredTensors(model, _without_prefix))


def _without_prefix(name: str) -> str:
    return name.removeprefix("transformer.")


def open_gpt2_tensors(model: str | Path, config: GPTConfig) -> StoredTensors:
    """The weights alone, and only if they are those of a model of these sizes."""
    tensors = StoredTensors(model, _without_prefix)
    tensors.keep_only(model, gpt2_shapes(config), "wte.weight", MASKS)
    return tensors


def fitting_gpt2_tensors(model: str | Path, config: GPTConfig) -> dict[str, Tensor]:
    """The same, all read into memory."""
    return dict(open_gpt2_tensors(model, config))


def load_gpt2(model: str | Path = "gpt2") -> GPT:
    """A GPT in eval mode, with the weights of gpt2, gpt2-medium, a hub id, a folder and so on."""
    config = gpt2_config(model)
    tensors = fitting_gpt2_tensors(model, config)
    gpt = build_uninitialized(GPT, config)
    load_gpt2_weights(gpt, tensors)
    return gpt
