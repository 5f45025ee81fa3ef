"""Attention for training, on texts that are laid end to end. Only attention ever sees padding.

The shapes are those of `layers.py`. B is the number of texts, and T is the length of the longest.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from gptref.fast.layers import Attend, Layers


def attend_in_rows(layers: Layers, lengths: list[int]) -> Attend:
    """Return causal attention within each of some texts, which have these numbers of tokens."""
    n_texts = len(lengths)
    longest = max(lengths)
    n_heads = layers.config.n_heads
    n_kv_heads = layers.kv_heads
    is_token = torch.arange(longest) < torch.tensor(lengths)[:, None]  # (B, T), False for padding.
    # Where each token goes among the B·T slots of the padded batch.
    slots = is_token.flatten().nonzero()[:, 0].to(layers.table.device)  # (N,)
    needs_padding = len(slots) < n_texts * longest

    def attend(_block: int, heads: Tensor) -> Tensor:
        _, all_heads, d_head = heads.shape  # (N, H + 2G, d)
        if needs_padding:
            padded = heads.new_zeros(n_texts * longest, all_heads, d_head)
            heads = padded.index_copy_(0, slots, heads)  # (B·T, H + 2G, d)
        heads = heads.view(n_texts, longest, all_heads, d_head)  # (B, T, H + 2G, d)
        q, k, v = heads.split_with_sizes([n_heads, n_kv_heads, n_kv_heads], dim=2)
        mixed = F.scaled_dot_product_attention(
            q.transpose(1, 2),  # (B, H, T, d)
            k.transpose(1, 2),  # (B, G, T, d)
            v.transpose(1, 2),  # (B, G, T, d)
            is_causal=True,  # The padding is at the end, so this hides it too.
            enable_gqa=n_heads != n_kv_heads,
        )  # (B, H, T, d)
        mixed = mixed.transpose(1, 2).reshape(n_texts * longest, -1)  # (B·T, D)
        if needs_padding:
            mixed = mixed.index_select(0, slots)  # (N, D)
        return mixed

    return attend
