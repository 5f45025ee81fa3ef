"""Chapter 08: the whole model."""

from torch import Tensor, nn

from gptref.block import stack_blocks
from gptref.config import GPTConfig, init_weights
from gptref.embeddings import InputEmbedding
from gptref.layernorm import LayerNorm


class GPT(nn.Module):
    """GPT-2: ids in, and at each position a logit for every token that could come next.

    In order: `embedding` (InputEmbedding), dropout, `blocks` (n_layers TransformerBlocks),
    `final_norm` (LayerNorm) and `head` (`nn.Linear` without a bias, which shares its weight
    with `embedding.token`). The config's `eps` and `dropout` must reach every layer that
    takes them.
    """

    def __init__(self, config: GPTConfig) -> None:
        super().__init__()
        self.config = config
        self.embedding = InputEmbedding(config.vocab_size, config.context_length, config.d_model)
        self.dropout = nn.Dropout(config.dropout)
        self.blocks = stack_blocks(config)
        self.final_norm = LayerNorm(config.d_model, config.eps)
        self.head = nn.Linear(config.d_model, config.vocab_size, bias=False)
        self.head.weight = self.embedding.token.weight
        self.apply(init_weights)

    def forward(self, ids: Tensor) -> Tensor:
        """ids (B, T), contiguous or not -> logits (B, T, V), for any T up to the context length."""
        if not 1 <= ids.shape[1] <= self.config.context_length:
            raise ValueError(f"Give 1 to {self.config.context_length} tokens, not {ids.shape[1]}.")
        x = self.dropout(self.embedding(ids))  # (B, T, D)
        x = self.blocks(x)
        return self.head(self.final_norm(x))


def count_parameters(config: GPTConfig) -> int:
    """How many learned numbers GPT(config) holds, by arithmetic alone: build no layer or model.

    It honours `config.qkv_bias`. A weight that two layers share counts once.
    """
    d = config.d_model
    tables = config.vocab_size * d + config.context_length * d
    norm = 2 * d
    attention_layers = 4 * d * d + d + (3 * d if config.qkv_bias else 0)
    feed_forward_layers = (d * 4 * d + 4 * d) + (4 * d * d + d)
    block = 2 * norm + attention_layers + feed_forward_layers
    return tables + config.n_layers * block + norm
