"""The real SmolLM2, in the course's modern decoder."""

from functools import partial
from pathlib import Path

from torch import Tensor

from gptref.config import ModernConfig
from gptref.io.checkpoints import (
    StoredTensors,
    apply_renames,
    build_uninitialized,
    load_by_name,
    refuse_other_settings,
    shapes_of,
    stored_config,
)
from gptref.modern import ModernGPT

NAMES = {
    "model.embed_tokens": "token",
    "model.layers": "blocks",
    "input_layernorm.weight": "norm1.scale",
    "self_attn.q_proj": "attention.query",
    "self_attn.k_proj": "attention.key",
    "self_attn.v_proj": "attention.value",
    "self_attn.o_proj": "attention.out",
    "post_attention_layernorm.weight": "norm2.scale",
    "mlp.gate_proj": "feed_forward.gate",
    "mlp.up_proj": "feed_forward.expand",
    "mlp.down_proj": "feed_forward.project",
    "model.norm.weight": "final_norm.scale",
}
IMPLEMENTED: dict[str, list] = {
    "tie_word_embeddings": [True],
    "hidden_act": ["silu", "swish"],
    "attention_bias": [False],
    "mlp_bias": [False],
    "rope_type": ["default"],
    "partial_rotary_factor": [1.0, None],
}


def modern_config(model: str | Path = "smollm2") -> ModernConfig:
    """The sizes of a published SmolLM2."""
    stored = stored_config(model, "llama", "SmolLM2")
    stored.setdefault("tie_word_embeddings", False)  # These two defaults are transformers'.
    stored.setdefault("rope_theta", 10000.0)
    scaling = stored.get("rope_scaling") or {}
    if scaling and scaling.get("rope_type", scaling.get("type")) != "default":
        refuse_other_settings(model, stored, {"rope_scaling": [None]})
    stored.update(stored.get("rope_parameters") or scaling)  # Where transformers 5 keeps them.
    d_head = stored["hidden_size"] // max(1, stored["num_attention_heads"])
    refuse_other_settings(model, stored, IMPLEMENTED | {"head_dim": [d_head, None]})
    return ModernConfig(
        vocab_size=stored["vocab_size"],
        context_length=stored["max_position_embeddings"],
        d_model=stored["hidden_size"],
        n_heads=stored["num_attention_heads"],
        n_kv_heads=stored.get("num_key_value_heads") or stored["num_attention_heads"],
        n_layers=stored["num_hidden_layers"],
        d_hidden=stored["intermediate_size"],
        rotary_base=float(stored["rope_theta"]),
        eps=stored["rms_norm_eps"],
    )


def modern_weights(model: str | Path = "smollm2") -> dict[str, Tensor]:
    """A published SmolLM2's weights in float32, under the names of a ModernGPT's parameters."""
    return {name: weight.float() for name, weight in open_modern_weights(model).items()}


def open_modern_weights(model: str | Path = "smollm2") -> StoredTensors:
    """The same as they are stored, and only if they fit the config."""
    shapes = shapes_of(build_uninitialized(ModernGPT, modern_config(model)))
    weights = StoredTensors(model, partial(apply_renames, changes=NAMES))
    weights.keep_only(model, shapes, "token.weight", ("rotary_emb.inv_freq",))
    return weights


def load_smollm(model: str | Path = "smollm2") -> ModernGPT:
    """A ModernGPT in eval mode, with the weights of SmolLM2-135M."""
    smollm = build_uninitialized(ModernGPT, modern_config(model))
    load_by_name(smollm, modern_weights(model))
    return smollm
