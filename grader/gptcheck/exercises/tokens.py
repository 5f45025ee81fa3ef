"""Cases for tokens and their vectors: chapter 01."""

import random
from collections.abc import Iterator
from typing import Any

import torch
from torch import randint, randn, tensor

import gptref
from gptcheck.judging.exercise import Call, Case, Exercise
from gptcheck.judging.guards import TooSlow


class Ranks(dict):
    """A table of ranks that ends an endless merge loop long before the time limit would."""

    lookups = 0

    def _count(self) -> None:
        self.lookups += 1
        if self.lookups > 50_000:
            raise TooSlow

    def __contains__(self, key: object) -> bool:
        self._count()
        return super().__contains__(key)

    def get(self, key: Any, default: Any = None) -> Any:
        self._count()
        return super().get(key, default)


def _pieces(word: str) -> list[bytes]:
    return [piece.encode() for piece in word.split()]


def _ranks(**ranks: int) -> Ranks:
    return Ranks({token.encode(): rank for token, rank in ranks.items()})


def merging() -> Iterator[Case]:
    yield Case(Call(_pieces("a b c d"), _ranks(ab=7, bc=3, cd=5)))
    yield Case(Call(_pieces("a b c"), _ranks(ab=2, bc=4)), "when the first pair is the best")
    yield Case(Call(_pieces("a b c"), _ranks(ab=4, bc=2)), "when the last pair is the best")
    yield Case(Call(_pieces("a b c"), _ranks(ab=1, bc=0)), "when a rank is 0")
    yield Case(Call(_pieces("b a a a"), _ranks(aa=3)), "when two pairs tie")
    yield Case(Call(_pieces("a b c"), _ranks(ca=1)), "when no pair has a rank")
    yield Case(Call(_pieces("a"), _ranks(aa=1)), "when there is only one piece")
    yield Case(Call([], _ranks(aa=1)), "when there are no pieces")
    yield Case(Call(_pieces("a b c d"), _ranks(cd=1, bcd=2, abcd=3)), "when merges build on merges")
    yield Case(
        Call(_pieces("a b a b"), _ranks(aba=1, ab=2)), "when a merge makes a better pair possible"
    )
    yield Case(Call(_pieces("a b"), _ranks(ab=50255)), "when a rank is large")
    tokens = [bytes(random.choices(b"ab\xff", k=random.randint(2, 4))) for _ in range(40)]
    ranks = Ranks({token: rank for rank, token in enumerate(dict.fromkeys(tokens))})
    for _ in range(3):
        word = [bytes([byte]) for byte in random.choices(b"ab\xff", k=12)]
        yield Case(Call(word, ranks), "on a longer word")


def merge_pair() -> Iterator[Case]:
    yield Case(Call(_pieces("a b c d"), 1))
    yield Case(Call(_pieces("a b c"), 0), "at the start")
    yield Case(Call(_pieces("a bc d"), 1), "at the end")
    yield Case(Call(_pieces("a b a b a b"), 2), "when the same pair occurs elsewhere too")
    yield Case(Call(_pieces(" ".join(random.choices("abc", k=8))), random.randrange(7)))


def input_embedding() -> Iterator[Case]:
    build = Call(11, 7, 4)
    yield Case(Call(tensor([[5, 0, 5]])), build=build)
    yield Case(Call(randint(11, (2, 5))), "with a batch above 1", build)
    yield Case(Call(randint(11, (3, 7))), "when T is the whole context length", build)
    yield Case(Call(randint(11, (2, 1))), "with a single token", build)
    yield Case(Call(randint(5, (2, 8))), "in training mode", Call(5, 9, 6), training=True)


def sinusoidal_positions() -> Iterator[Case]:
    yield Case(Call(3, 4), tolerance=1e-4)
    yield Case(Call(random.randint(20, 40), 10), "on a larger table", tolerance=1e-4)
    yield Case(Call(1, 2), "with a single position", tolerance=1e-4)


def cosine_similarities() -> Iterator[Case]:
    yield Case(Call(tensor([[3.0, 4.0], [0.0, 5.0], [-1.0, 0.0]]), tensor([2.0, 0.0])))
    yield Case(Call(randn(7, 5) * (1 + 3 * torch.rand(7, 1)), randn(5)), tolerance=1e-4)


def analogy() -> Iterator[Case]:
    """Rows of very different lengths tell cosine from dot products and from distance."""
    for k, when in [(3, ""), (None, "when k is left at its default"), (17, "when k is large")]:
        while True:
            table = randn(20, 6) * torch.exp(0.7 * randn(20, 1))
            a, b, c = random.sample(range(20), 3)
            similarities = gptref.cosine_similarities(table, table[b] - table[a] + table[c])
            ordered, order = similarities.sort(descending=True)
            if (-ordered.diff()).min() > 1e-3 and {b, c} <= set(order[:4].tolist()):
                break
        yield Case(Call(table, a, b, c, **({"k": k} if k else {})), when)


EXERCISES = [
    Exercise(gptref.best_pair, "01_embeddings", merging),
    Exercise(gptref.merge_pair, "01_embeddings", merge_pair),
    Exercise(gptref.bpe_merge, "01_embeddings", merging),
    Exercise(
        gptref.InputEmbedding,
        "01_embeddings",
        input_embedding,
        properties=frozenset({"rows", "positions"}),
    ),
    Exercise(
        gptref.sinusoidal_positions, "01_embeddings", sinusoidal_positions, any_precision=True
    ),
    Exercise(gptref.cosine_similarities, "01_embeddings", cosine_similarities),
    Exercise(gptref.analogy, "01_embeddings", analogy, gradients=False),
]
