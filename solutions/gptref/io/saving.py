"""Saving a model from a notebook, so that the commands and transformers can run it."""

import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor, nn

from gptref.config import GPTConfig, ModernConfig
from gptref.errors import CourseError
from gptref.instrumented import Inspector
from gptref.io.chat_templates import AnyTokenizer, ChatTemplate
from gptref.io.gpt2_layout import in_gpt2_layout
from gptref.io.model_folder import WEIGHTS, Config, metadata_files, write_weights
from gptref.io.tokenizer import (
    BYTE_VOCABULARY,
    HubTokenizer,
    byte_tokenizer,
    gpt2_tokenizer,
    model_tokenizer,
)


def default_tokenizer(vocab_size: int) -> AnyTokenizer | None:
    """The course's tokenizer that has this many tokens, if one has."""
    if vocab_size == ModernConfig.vocab_size:
        return HubTokenizer()
    if vocab_size == GPTConfig.vocab_size:
        return gpt2_tokenizer()
    return byte_tokenizer() if vocab_size == len(BYTE_VOCABULARY) else None


def save_model(model: nn.Module, folder: str | Path, like: str | Path | None = None) -> Path:
    """Write a GPT or a ModernGPT into a new folder, with any LoRALinear merged in.

    It gets the tokenizer and the chat template of the model named by `like`. By default those are
    the course's tokenizer of its size, and chapter 18's template.
    """
    folder = Path(folder).expanduser()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise CourseError(f"{folder} exists already: choose another name, or delete it.")
    config, tensors = _as_stored(model)
    tokenizer = model_tokenizer(like) if like else default_tokenizer(config.vocab_size)
    if tokenizer is None:
        raise CourseError(
            f"None of the course's tokenizers has {config.vocab_size} tokens: pass `like=`, the "
            "name or folder of a model whose tokenizer this one uses."
        )
    files = metadata_files(config, tokenizer, ChatTemplate(like, tokenizer) if like else None)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent) as scratch:  # An interrupt leaves no half a model.
        (new := Path(scratch, "model")).mkdir()
        for name, content in files.items():
            (new / name).write_bytes(content)
        write_weights(new / WEIGHTS, config, tensors)
        if folder.exists():
            folder.rmdir()
        new.rename(folder)
    return folder


def _as_stored(model: nn.Module) -> tuple[Config, dict[str, Tensor]]:
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "This model's logits differ")
        try:
            seen = Inspector(model)
        except UserWarning:
            raise CourseError(
                "This model's weights hold NaN, or its code computes something that the course's "
                "models do not. Saved, it would give other logits."
            ) from None
    weights = {name: weight.detach() for name, weight in seen.weights.items()}
    if not torch.equal(weights["head.weight"], seen.table):
        raise CourseError(
            "This model's head is not tied to its token table, so it cannot be saved."
        )
    if seen.modern:
        return seen.modern, weights
    for name in [n for n in weights if n.endswith(("query.weight", "key.weight", "value.weight"))]:
        weights.setdefault(name.replace(".weight", ".bias"), torch.zeros_like(weights[name][0]))
    sizes = seen.vocab_size, seen.context_length, seen.d_model, seen.n_heads, seen.n_layers
    return GPTConfig(*sizes, dropout=0.0, eps=seen.eps), in_gpt2_layout(weights)
