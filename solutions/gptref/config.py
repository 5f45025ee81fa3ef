"""What the course gives you: a model's sizes, and its initialization."""

from dataclasses import dataclass, fields
from typing import Any

from torch import nn

from gptref.errors import CourseError


@dataclass(frozen=True)
class GPTConfig:
    """The sizes and settings of a GPT. The defaults are those of the smallest GPT-2."""

    vocab_size: int = 50257  # V, the number of different tokens.
    context_length: int = 1024  # The most tokens that the model can read at once.
    d_model: int = 768  # D, the embedding dimension.
    n_heads: int = 12  # H, the number of attention heads in each block.
    n_layers: int = 12  # The number of transformer blocks.
    dropout: float = 0.1  # The probability that dropout zeroes a number, in training only.
    qkv_bias: bool = True  # Whether the query, key and value layers have a bias.
    eps: float = 1e-5  # Layer norm adds this to the variance, so that it never divides by 0.

    def __post_init__(self) -> None:
        _check_sizes(self)
        if not 0 <= self.dropout <= 1:
            raise CourseError(f"dropout is {self.dropout}: make it a probability, from 0 to 1.")


@dataclass(frozen=True)
class ModernConfig:
    """The sizes and settings of a ModernGPT. The defaults are those of SmolLM2-135M."""

    vocab_size: int = 49152  # V, the number of different tokens.
    context_length: int = 8192  # The most tokens that the model can read at once.
    d_model: int = 576  # D, the embedding dimension.
    n_heads: int = 9  # H, the number of query heads in each block.
    n_kv_heads: int = 3  # G, the number of key heads, and of value heads, that those share.
    n_layers: int = 30  # The number of transformer blocks.
    d_hidden: int = 1536  # The number of neurons in each feed-forward layer.
    rotary_base: float = 100000.0  # The larger it is, the more slowly RoPE's last pairs turn.
    eps: float = 1e-5  # RMSNorm adds this to the mean square, so that it never divides by 0.

    @property
    def d_head(self) -> int:
        """The number of features in each head."""
        return self.d_model // self.n_heads

    def __post_init__(self) -> None:
        _check_sizes(self)
        if self.n_heads % self.n_kv_heads or self.d_head % 2:
            raise CourseError("Choose an n_kv_heads that divides n_heads, and an even head width.")


def _check_sizes(config: Any) -> None:
    for name in (field.name for field in fields(config) if field.type is int):
        size = getattr(config, name)
        if not isinstance(size, int) or size < 1:
            raise CourseError(f"{name} is {size!r}: make it a whole number, 1 or more.")
    if config.d_model % config.n_heads:
        raise CourseError(
            f"{config.n_heads} heads cannot share a width of {config.d_model}: "
            "choose an n_heads that divides d_model."
        )
    if not config.eps > 0:
        raise CourseError(f"eps is {config.eps}: make it a small positive number, such as 1e-5.")


def init_weights(module: nn.Module) -> None:
    """Give a layer small random weights and a zero bias. Use it as `model.apply(init_weights)`.

    Every layer gets the same standard deviation. The GPT-2 paper also scales by depth: see
    chapter 17.
    """
    if isinstance(module, nn.Linear | nn.Embedding):
        nn.init.normal_(module.weight, std=0.02)
    if isinstance(module, nn.Linear) and module.bias is not None:
        nn.init.zeros_(module.bias)
