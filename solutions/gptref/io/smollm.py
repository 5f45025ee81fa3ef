"""Loading the real SmolLM2 into the course's modern decoder."""

from functools import partial
from pathlib import Path

from gptref.config import ModernConfig
from gptref.io.checkpoints import (
    StoredTensors,
    apply_renames,
    build_uninitialized,
    check_settings,
    check_shapes,
    load_by_name,
    parameter_shapes,
    read_config,
)
from gptref.modern import ModernGPT

# From parts of the published names to parts of a ModernGPT's.
SMOLLM_RENAMES = {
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
# The values of config.json's settings that the course's ModernGPT implements.
SMOLLM_SETTINGS: dict[str, list] = {
    "tie_word_embeddings": [True],
    "hidden_act": ["silu", "swish"],
    "attention_bias": [False],
    "mlp_bias": [False],
    "rope_type": ["default"],
    "partial_rotary_factor": [1.0, None],
}


def load_smollm(model: str | Path = "smollm2") -> ModernGPT:
    """Return a ModernGPT in eval mode, with SmolLM2's weights. The first call downloads them.

    `model` is smollm2, smollm2-instruct, a hub id (owner/name) or a folder.
    """
    smollm = build_uninitialized(ModernGPT, modern_config(model))
    load_by_name(smollm, open_modern_weights(model))
    return smollm


def modern_config(model: str | Path = "smollm2") -> ModernConfig:
    """Return the sizes of a published SmolLM2, from its config.json."""
    stored = read_config(model, "llama", "SmolLM2")
    stored.setdefault("tie_word_embeddings", False)  # These two defaults are transformers'.
    stored.setdefault("rope_theta", 10000.0)
    # RoPE's settings are in "rope_scaling", or from transformers 5 on, in "rope_parameters".
    scaling = stored.get("rope_scaling") or {}
    if scaling and scaling.get("rope_type", scaling.get("type")) != "default":
        check_settings(model, stored, {"rope_scaling": [None]})
    stored.update(stored.get("rope_parameters") or scaling)
    d_head = stored["hidden_size"] // max(1, stored["num_attention_heads"])
    check_settings(model, stored, SMOLLM_SETTINGS | {"head_dim": [d_head, None]})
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


def open_modern_weights(model: str | Path = "smollm2") -> StoredTensors:
    """Return a SmolLM2's weights without reading them yet, after checking that they fit its config.

    They have the names of a ModernGPT's parameters, and the dtype of the file.
    """
    # The config comes first, so that an unsupported model is refused before a long download.
    expected = parameter_shapes(build_uninitialized(ModernGPT, modern_config(model)))
    weights = StoredTensors(model, partial(apply_renames, renames=SMOLLM_RENAMES))
    weights.drop_tied_head("token.weight")
    weights.drop("rotary_emb.inv_freq")  # Older files hold RoPE's frequencies, which we compute.
    check_shapes(model, weights.shapes(), expected)
    return weights
