"""Chapter 14: the transformer of 2017, whose decoder reads what its encoder wrote."""

import torch
from torch import Tensor, nn

from gptref.config import GPTConfig
from gptref.embeddings import sinusoidal_positions
from gptref.encoder import EncoderBlock, PositionWise, padding_mask
from gptref.feed_forward import relu
from gptref.kv_cache import attend_heads
from gptref.layernorm import LayerNorm
from gptref.multi_head import MultiHeadAttention
from gptref.shortcuts import post_norm


class CrossAttention(nn.Module):
    """Attention with `n_heads` heads, by which the tokens of x read those of `memory`.

    It has four `nn.Linear` layers (D -> D), all with a bias: `query`, `key`, `value` and `out`.
    It has no dropout. Do not call torch's own attention.
    """

    def __init__(self, d_model: int, n_heads: int) -> None:
        super().__init__()
        self.n_heads = n_heads
        self.query, self.key, self.value, self.out = (nn.Linear(d_model, d_model) for _ in range(4))

    def forward(self, x: Tensor, memory: Tensor, mask: Tensor) -> Tensor:
        """x (B, T, D), memory (B, S, D), and its padding mask (B, 1, 1, S) -> (B, T, D)"""
        q, k, v = self.query(x), self.key(memory), self.value(memory)
        return self.out(attend_heads(q, k, v, self.n_heads, mask))


class DecoderBlock(nn.Module):
    """Three post-norm branches, with no dropout. Every norm is a LayerNorm with the config's `eps`.

    In order: `attention` (MultiHeadAttention, with biases) and `norm1`; `cross_attention`
    (CrossAttention) and `norm2`; `feed_forward` (PositionWise, with ReLU) and `norm3`.
    """

    def __init__(self, config: GPTConfig) -> None:
        super().__init__()
        self.attention = MultiHeadAttention(config.d_model, config.n_heads)
        self.norm1 = LayerNorm(config.d_model, config.eps)
        self.cross_attention = CrossAttention(config.d_model, config.n_heads)
        self.norm2 = LayerNorm(config.d_model, config.eps)
        self.feed_forward = PositionWise(config.d_model, relu)
        self.norm3 = LayerNorm(config.d_model, config.eps)

    def forward(self, x: Tensor, memory: Tensor, mask: Tensor) -> Tensor:
        """x (B, T, D), memory (B, S, D), and its padding mask (B, 1, 1, S) -> (B, T, D)"""
        x = post_norm(x, self.norm1, self.attention)
        x = post_norm(x, self.norm2, lambda h: self.cross_attention(h, memory, mask))
        return post_norm(x, self.norm3, self.feed_forward)


class SinusoidalEmbedding(nn.Module):
    """Gives each token its learned vector plus the fixed sinusoids of its position, unscaled.

    It has one `nn.Embedding`, named `token`, and no other parameter.
    """

    def __init__(self, vocab_size: int, d_model: int) -> None:
        super().__init__()
        self.token = nn.Embedding(vocab_size, d_model)

    def forward(self, ids: Tensor) -> Tensor:
        """(B, T) -> (B, T, D), for any T up to 1024. `ids` need not be contiguous."""
        vectors = self.token(ids)
        return vectors + sinusoidal_positions(ids.shape[1], vectors.shape[-1]).to(ids.device)


class Translator(nn.Module):
    """The encoder-decoder: reads a source, and scores the next token at each place of a target.

    Its parts are `embedding` (one SinusoidalEmbedding, for both texts), `encoder` (n_layers
    EncoderBlocks, with ReLU), `decoder` (n_layers DecoderBlocks) and `head` (`nn.Linear`,
    D -> V, with a bias, and not tied). It has no dropout, and no norm outside the blocks.
    """

    def __init__(self, config: GPTConfig) -> None:
        super().__init__()
        self.embedding = SinusoidalEmbedding(config.vocab_size, config.d_model)
        self.encoder = nn.ModuleList(EncoderBlock(config, relu) for _ in range(config.n_layers))
        self.decoder = nn.ModuleList(DecoderBlock(config) for _ in range(config.n_layers))
        self.head = nn.Linear(config.d_model, config.vocab_size)

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        """source (B, S), in which id 0 is padding, and target (B, T) -> logits (B, T, V).

        Neither need be contiguous.
        """
        mask = padding_mask(source)
        memory = self.embedding(source)
        for block in self.encoder:
            memory = block(memory, mask)
        x = self.embedding(target)
        for block in self.decoder:
            x = block(x, memory, mask)
        return self.head(x)


def translate(model: nn.Module, source: Tensor, start_id: int, length: int) -> Tensor:
    """Write `length` tokens greedily for each row of `source`: (B, S) -> ids (B, length).

    `model` is in eval mode, and model(source, target) gives logits (B, T, V). The target begins
    as the single token `start_id`, which is not part of the result.
    """
    target = torch.full((len(source), 1), start_id, device=source.device)
    for _ in range(length):
        with torch.no_grad():
            logits = model(source, target)[:, -1]
        target = torch.cat([target, logits.argmax(dim=-1, keepdim=True)], dim=1)
    return target[:, 1:]
