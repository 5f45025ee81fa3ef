"""A model's folder, laid out as published ones are, so that transformers opens it too."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tiktoken
import tokenizers
from safetensors.torch import save_file
from torch import Tensor

from gptref.bpe import bpe_merge
from gptref.config import GPTConfig, ModernConfig
from gptref.io.chat_templates import PLAIN_TEMPLATE, AnyTokenizer, ChatTemplate
from gptref.io.checkpoints import apply_renames
from gptref.io.smollm import NAMES
from gptref.io.tokenizer import BYTE_OF, END_OF_TEXT, HubTokenizer, merge_ranks, special_ids

Config = GPTConfig | ModernConfig
WEIGHTS = "model.safetensors"
CHARACTER_OF = {byte: character for character, byte in BYTE_OF.items()}


def published_names(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A ModernGPT's weights, under the names that its file gives them."""
    changes = {own: published for published, own in NAMES.items()}
    return {apply_renames(name, changes): w for name, w in weights.items() if name != "head.weight"}


def write_weights(path: Path, config: Config, tensors: Mapping[str, Tensor]) -> None:
    """`tensors` are laid out as GPT-2's file, or are a ModernGPT's."""
    named = published_names(tensors) if isinstance(config, ModernConfig) else tensors
    stored = {name: tensor.detach().contiguous() for name, tensor in named.items()}
    save_file(stored, path, {"format": "pt"})


def metadata_files(
    config: Config, tokenizer: AnyTokenizer, template: ChatTemplate | None = None
) -> dict[str, bytes]:
    """All but the weights, by file name. With no template given, it is chapter 18's."""
    named = template.named_tokens if template else {"eos_token": END_OF_TEXT}
    end = special_ids(tokenizer).get(named["eos_token"], tokenizer.eot_token)
    stops = [end, *sorted(template.stop_ids - {end} if template else ())]
    ends = {"bos_token_id": tokenizer.eot_token, "eos_token_id": end}
    described = tokenizer.as_json() if isinstance(tokenizer, HubTokenizer) else _as_json(tokenizer)
    files: dict[str, Any] = {
        "config.json": _stored_config(config) | ends,
        "generation_config.json": ends
        | {"eos_token_id": stops, "pad_token_id": end}
        # transformers would otherwise run past the last position of a small model.
        | ({"max_length": config.context_length} if config.context_length < 512 else {}),
        "tokenizer.json": described,
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_max_length": config.context_length,
            "clean_up_tokenization_spaces": False,
            "chat_template": template.source if template else PLAIN_TEMPLATE,
            **named,
        },
    }
    if isinstance(config, GPTConfig):
        files["vocab.json"] = described["model"]["vocab"]
    return {name: json.dumps(content, indent=1).encode() for name, content in files.items()}


def _stored_config(config: Config) -> dict[str, Any]:
    shared = {"vocab_size": config.vocab_size, "tie_word_embeddings": True, "dtype": "float32"}
    if isinstance(config, ModernConfig):
        return shared | {
            "model_type": "llama",
            "architectures": ["LlamaForCausalLM"],
            "max_position_embeddings": config.context_length,
            "hidden_size": config.d_model,
            "num_attention_heads": config.n_heads,
            "num_key_value_heads": config.n_kv_heads,
            "num_hidden_layers": config.n_layers,
            "intermediate_size": config.d_hidden,
            "hidden_act": "silu",
            "rope_theta": config.rotary_base,
            "rms_norm_eps": config.eps,
        }
    return shared | {
        "model_type": "gpt2",
        "architectures": ["GPT2LMHeadModel"],
        "n_positions": config.context_length,
        "n_embd": config.d_model,
        "n_head": config.n_heads,
        "n_layer": config.n_layers,
        "layer_norm_epsilon": config.eps,
        **dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), config.dropout),
    }


def _as_json(encoding: tiktoken.Encoding) -> dict[str, Any]:
    """tiktoken keeps ranks alone, and the other library wants the merge that made each token."""

    def spelled(token: bytes) -> str:
        return "".join(CHARACTER_OF[byte] for byte in token)

    earlier: dict[bytes, int] = {}
    merges = []
    for token, rank in sorted(merge_ranks(encoding).items(), key=lambda each: each[1]):
        if len(halves := bpe_merge([bytes([byte]) for byte in token], earlier)) == 2:
            merges.append((spelled(halves[0]), spelled(halves[1])))
        earlier[token] = rank
    vocabulary = {spelled(token): rank for token, rank in earlier.items()} | special_ids(encoding)
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(list(special_ids(encoding)))
    return json.loads(tokenizer.to_str())
