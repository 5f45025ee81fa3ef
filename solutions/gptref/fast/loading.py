"""Making a fast decoder: from a model's files, or from a model in memory."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from gptref.config import GPTConfig, ModernConfig
from gptref.errors import CourseError
from gptref.fast.decoder import CachedDecoder
from gptref.fast.gpt2 import FastGPT
from gptref.fast.layers import Linear, layers_of
from gptref.fast.modern import FastModernGPT
from gptref.fast.precision import PRECISIONS, why_unsupported
from gptref.io.chat_templates import AnyTokenizer
from gptref.io.checkpoints import StoredTensors
from gptref.io.gpt2 import gpt2_config, open_gpt2_tensors
from gptref.io.gpt2_layout import as_gpt2_tensors
from gptref.io.hub import is_modern
from gptref.io.smollm import modern_config, open_modern_weights
from gptref.io.tokenizer import model_tokenizer

Model = Callable[[Tensor], Tensor]


def open_weights(
    model: str | Path, device: str = "cpu"
) -> tuple[GPTConfig | ModernConfig, StoredTensors]:
    """A decoder's config, and its weights, of which each is read when it is asked for."""
    config = modern_config(model) if is_modern(model) else gpt2_config(model)
    weights = (
        open_gpt2_tensors(model, config)
        if isinstance(config, GPTConfig)
        else open_modern_weights(model)
    )
    weights.device = device
    return config, weights


def nan_error(model: str | Path, otherwise: str) -> CourseError:
    """Why a model's results are NaN. `otherwise` is what to say if its weights are sound."""
    for name, weight in open_weights(model)[1].items():
        if not weight.isfinite().all():
            return CourseError(
                f"The weight {name} of {model} holds NaN or infinity, as after a training run "
                "that blew up: train it again at a lower learning rate, or get another copy."
            )
    return CourseError(otherwise)


def load_fast(
    model: str | Path, device: str = "cpu", precision: str = "float32"
) -> tuple[CachedDecoder, AnyTokenizer]:
    """A published or trained decoder of either architecture, and its tokenizer."""

    def rounded(name: str, weight: Tensor, bias: Tensor | None) -> Linear:
        if not weight.sum().isfinite():  # Rounding would turn NaN into some number, in silence.
            raise nan_error(model, f"The weights of {model} are too large: use float32.")
        return PRECISIONS[precision](name, weight, bias)

    if reason := why_unsupported(precision, device):
        raise CourseError(f"Use float32, since {reason}.")
    (config, weights), tokenizer = open_weights(model, device), model_tokenizer(model)
    if precision != "float32":  # A tensor at a time, so the float32 model is never all in memory.
        return CachedDecoder(layers_of(config, weights, rounded, torch.float16)), tokenizer
    if isinstance(config, ModernConfig):
        return FastModernGPT(config, weights), tokenizer
    return FastGPT(config, {name: tensor.float() for name, tensor in weights.items()}), tokenizer


@torch.no_grad()
def tuned(model: Model) -> Model:
    """A FastGPT on a GPT's weights, if that gives the same logits. Otherwise the model itself."""
    config = getattr(model, "config", None)
    if not isinstance(config, GPTConfig) or not isinstance(model, torch.nn.Module):
        return model
    try:
        fast = FastGPT(config, as_gpt2_tensors(model))
    except KeyError:
        return model
    ids = torch.arange(min(4, config.context_length), device=fast.tensors["wte.weight"].device)
    ids = ids[None] % config.vocab_size
    own = model(ids)[:, -1:]
    return fast if (fast(ids) - own).abs().max() <= 1e-5 * own.abs().max() else model
