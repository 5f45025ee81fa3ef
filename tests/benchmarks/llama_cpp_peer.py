"""llama.cpp as a peer: the same weights in its format, timed by its own llama-bench."""

import json
import shutil
import subprocess
from functools import partial

import gguf
import torch

from gptref import ModernConfig
from gptref.fast.loading import open_weights
from gptref.io.model_folder import published_names


def write_gguf(model, path):
    """With no vocabulary, since llama-bench draws its ids at random."""
    config, weights = open_weights(model)
    is_modern = isinstance(config, ModernConfig)
    kind = gguf.MODEL_ARCH.LLAMA if is_modern else gguf.MODEL_ARCH.GPT2
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[kind])
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.context_length)
    writer.add_embedding_length(config.d_model)
    writer.add_block_count(config.n_layers)
    writer.add_head_count(config.n_heads)
    writer.add_feed_forward_length(config.d_hidden if is_modern else 4 * config.d_model)
    if is_modern:
        writer.add_head_count_kv(config.n_kv_heads)
        writer.add_layer_norm_rms_eps(config.eps)
        writer.add_rope_freq_base(config.rotary_base)
    else:
        writer.add_layer_norm_eps(config.eps)
    names = gguf.get_tensor_name_map(kind, config.n_layers)
    for name, weight in (published_names(weights) if is_modern else weights).items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # It pairs neighbouring features.
            weight = weight.unflatten(0, (-1, 2, config.d_head // 2)).transpose(1, 2).flatten(0, 2)
        elif not is_modern and name.startswith("h.") and weight.dim() == 2:
            weight = weight.T
        own = names.get_name(name, try_suffixes=(".weight", ".bias"))
        writer.add_tensor(own, weight.float().contiguous().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_rates(model, scratch, folder, tokens):
    """For each of its precisions, a measure of tokens a second. Empty if it is absent."""
    bench, quantize = (shutil.which(f"llama-{name}", path=folder) for name in ("bench", "quantize"))
    if not (bench and quantize):
        print("llama.cpp was not found, and is left out")
        return {}

    def rate(path):
        options = ["-p", 0, "-n", tokens, "-r", 1, "-t", torch.get_num_threads(), "-o", "json"]
        command = list(map(str, [bench, "-m", path, *options]))
        return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)[0][
            "avg_ts"
        ]

    paths = {kind: scratch / f"{kind}.gguf" for kind in ("F32", "F16", "Q8_0")}
    write_gguf(model, paths["F32"])
    for kind in list(paths)[1:]:
        subprocess.run([quantize, paths["F32"], paths[kind], kind], check=True, capture_output=True)
    return {f"llama.cpp {kind}": partial(rate, path) for kind, path in paths.items()}
