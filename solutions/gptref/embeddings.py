"""Chapter 01: from ids to vectors, and what the vectors hold."""

import torch
from torch import Tensor, nn


class InputEmbedding(nn.Module):
    """Gives each token the sum of two learned vectors: one for its id, one for its position.

    It has two `nn.Embedding` tables of width d_model: `token`, with a row for each id, and
    `position`, with a row for each of the positions 0 to context_length - 1.
    """

    def __init__(self, vocab_size: int, context_length: int, d_model: int) -> None:
        super().__init__()
        self.token = nn.Embedding(vocab_size, d_model)
        self.position = nn.Embedding(context_length, d_model)

    def forward(self, ids: Tensor) -> Tensor:
        """(B, T) -> (B, T, D), for any T up to context_length. `ids` need not be contiguous."""
        positions = torch.arange(ids.shape[1], device=ids.device)
        return self.token(ids) + self.position(positions)


def sinusoidal_positions(length: int, d_model: int) -> Tensor:
    """The fixed position table of the 2017 transformer: (length, D), where D is even.

    Row t is position t, counted from 0. Even columns hold sines, odd columns hold cosines,
    and the base is 10000. The table is float32, like the vectors that it is added to, and
    `length` may be 1024.
    """
    positions = torch.arange(length).unsqueeze(1)  # (length, 1)
    even_columns = torch.arange(0, d_model, 2)  # (D/2,)
    angles = positions / 10000 ** (even_columns / d_model)  # (length, D/2)
    table = torch.zeros(length, d_model)
    table[:, 0::2] = torch.sin(angles)
    table[:, 1::2] = torch.cos(angles)
    return table


def cosine_similarities(table: Tensor, vector: Tensor) -> Tensor:
    """The cosine of the angle between `vector` and each row of `table`: (V, D), (D,) -> (V,)."""
    return (table @ vector) / (table.norm(dim=-1) * vector.norm())


def analogy(table: Tensor, a: int, b: int, c: int, k: int = 5) -> list[int]:
    """a is to b as c is to what? The k best answers as a list of ids, best first.

    They are the rows of `table` (V, D) nearest by cosine to table[b] - table[a] + table[c],
    leaving out a, b and c themselves.
    """
    target = table[b] - table[a] + table[c]
    similarities = cosine_similarities(table, target)
    nearest = similarities.argsort(descending=True).tolist()
    return [token for token in nearest if token not in (a, b, c)][:k]
