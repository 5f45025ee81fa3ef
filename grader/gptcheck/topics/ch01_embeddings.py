"""Chapter 01: tokens and their vectors."""

import random
from collections.abc import Iterator
from typing import Any

import torch
from torch import randint, randn, tensor

import gptref
from gptcheck.judging.cases import Call, Case, Trial, large_case, on_slices
from gptcheck.judging.exercise import ROWS_AND_POSITIONS, Exercise
from gptcheck.judging.findings import Finding, finding
from gptcheck.judging.limits import Endless
from gptcheck.mistakes import Edit, Meaning, Mistake
from gptref.challenges.ch01 import learn_merges


class Ranks(dict):
    """A table of ranks that ends an endless merge loop long before the time limit would."""

    lookups = 0

    def _count(self) -> None:
        self.lookups += 1
        if self.lookups > 50_000:
            raise Endless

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
    yield on_slices(Call(randint(11, (2, 5))), build)
    ids, roomy = randint(5, (1, 1025)), Call(5, 1025, 2)
    yield large_case(
        1025, lambda n: Case(Call(ids[:, :n]), "with a long context", roomy, gradients=False)
    )


def sinusoidal_positions() -> Iterator[Case]:
    yield Case(Call(3, 4), tolerance=1e-4)
    yield Case(Call(random.randint(20, 40), 10), "on a larger matrix", tolerance=1e-4)
    yield Case(Call(1, 2), "with a single position", tolerance=1e-4)
    yield large_case(1024, lambda n: Case(Call(n, 4), f"with {n} positions", tolerance=1e-3))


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


def _merged_pieces(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    (pieces, ranks), result = trial.case.call.args, trial.actual.value
    if b"".join(result) != b"".join(pieces):
        yield finding(
            "bytes-changed",
            "Your pieces no longer spell the word. A merge joins two neighbours, at one index, "
            "and removes nothing else.",
        )
    elif isinstance(ranks, dict) and gptref.best_pair(result, ranks) is not None:
        yield finding("merging-stops-early", "You stop while some pair still has a rank.")
    elif isinstance(ranks, dict):
        yield finding(
            "merge-order",
            "You merge pairs in the wrong order. After each merge, take the lowest rank again.",
        )


def texts_to_learn_from() -> Iterator[Case]:
    yield Case(Call(b"abc bc", 1))
    yield Case(Call(b"low lower lowest", 3), "when merges build on merges")
    yield Case(Call(b"abc abd xy xy xy", 1), "when a word is repeated")
    yield Case(Call(b"mn yz ab", 3), "when pairs tie")
    yield Case(Call(b"ab cd cd ab", 1), "when pairs tie")
    yield Case(Call(b"a b a b a b cd", 1), "when the commonest neighbours are in different words")
    yield Case(Call(b"aaa bc bc", 1), "when pairs overlap")
    yield Case(Call(b"aaab aaab ab", 2), "when pairs overlap")
    yield Case(Call(b"ababab abc", 3), "when a word holds the same pair several times")
    yield Case(Call(b"abc", 5), "when the pairs run out")
    yield Case(Call(b"abc", 0), "when no merge is asked for")
    yield Case(Call(b"", 2), "when there is no text")
    yield Case(Call("né\nné  thé".encode(), 3), "with other white space, and letters of two bytes")
    for _ in range(2):
        words = [bytes(random.choices(b"abc", k=random.randint(1, 6))) for _ in range(10)]
        yield Case(Call(b" ".join(words), 8), "on a longer text")


EXERCISES = [
    Exercise(gptref.best_pair, merging),
    Exercise(gptref.merge_pair, merge_pair, invariants=_merged_pieces, returns_copy=True),
    Exercise(gptref.bpe_merge, merging, invariants=_merged_pieces),
    Exercise(
        gptref.InputEmbedding,
        input_embedding,
        properties=ROWS_AND_POSITIONS,
        parts_in_any_order=True,
    ),
    Exercise(gptref.sinusoidal_positions, sinusoidal_positions),
    Exercise(gptref.cosine_similarities, cosine_similarities),
    Exercise(gptref.analogy, analogy, gradients=False),
]
CHALLENGE = Exercise(learn_merges, texts_to_learn_from, own_mistakes_only=True)

BEST = "min(candidates)[1]"
POSITIONS = "torch.arange(ids.shape[1], device=ids.device)"
COSINE = "(table @ vector) / (table.norm(dim=-1) * vector.norm())"
REMERGE = "words = [bpe_merge(pieces, {token: 0}) for pieces in words]"
EXCLUDED = "[token for token in nearest if token not in (a, b, c)][:k]"
# Later chapters have these too.
SORTED_ASCENDING = Mistake(
    "sorted-ascending",
    "Your order is the wrong way round. By default torch sorts from smallest to largest.",
)
ZERO_IS_FALSE = Mistake(
    "zero-is-false",
    "A 0 is treated as if it were None: `if value:` is false for both. Test with `is None`.",
)

MISTAKES = [
    Mistake(
        "highest-rank",
        "You choose the pair with the highest rank. The lowest rank is merged first.",
        Edit("best_pair", "(ranks[pair], i)", "(-ranks[pair], i)"),
        Edit("best_pair", "min(", "max("),
    ),
    Mistake(
        "rank-ignored",
        "You take pairs by where they stand, and not by rank. Look at every pair before choosing.",
        Edit("best_pair", BEST, "candidates[0][1]"),
        Edit("best_pair", BEST, "candidates[-1][1]"),
        *(
            Edit(
                "bpe_merge",
                "    while (",
                "    merged = []\n"
                "    for piece in pieces:\n"
                "        if merged and merged[-1] + piece in ranks: merged[-1] += piece\n"
                "        else: merged.append(piece)\n"
                f"    return {result}\n"
                "    while (",
            )
            for result in ["merged", "merged if merged == pieces else bpe_merge(merged, ranks)"]
        ),
    ),
    Mistake(
        "tie-rightmost",
        "When two pairs tie, you take the rightmost. The leftmost wins.",
        Edit("best_pair", BEST, "min(candidates, key=lambda c: (c[0], -c[1]))[1]"),
    ),
    ZERO_IS_FALSE.made_by(
        Edit("best_pair", "if pair in ranks", "if ranks.get(pair)"),
        Edit("bpe_merge", " is not None", ""),
        Edit("best_pair", BEST, f"({BEST} or None)"),
    ),
    Mistake(
        "pair-skipped",
        "Your loop misses the first or the last pair. n pieces have n - 1 pairs, from index 0.",
        Edit("best_pair", "len(pieces) - 1", "len(pieces) - 2"),
        Edit("best_pair", "if pair in ranks", "if pair in ranks and i"),
    ),
    Mistake(
        "rank-not-index",
        "You return the best pair's rank, or the pair itself. The answer is its index.",
        Edit("best_pair", BEST, "min(candidates)[0]", spreads=False),
        Edit("best_pair", BEST, f"joined[{BEST}]"),
    ),
    Mistake(
        "no-pair-result",
        "When no pair has a rank, the answer is None.",
        Edit("best_pair", "else None", "else -1", spreads=False),
        Edit("best_pair", "else None", "else 0", spreads=False),
        Edit("best_pair", "else None", "else (0 if joined else None)", spreads=False),
    ),
    Mistake(
        "pair-not-joined",
        "You never find a pair. The keys of `ranks` are joined bytes, such as b'ab', not tuples.",
        Edit("best_pair", "if pair in ranks", "if False"),
    ),
    Mistake(
        "merge-slice",
        "The joined piece is right, but the pieces around it are off by one. It replaces two.",
        Edit("merge_pair", "index + 2 :", "index + 1 :", spreads=False),
        Edit("merge_pair", "index + 2 :", "index + 3 :", spreads=False),
        Edit("merge_pair", "[:index]", "[: index + 1]", spreads=False),
        Edit("merge_pair", "[:index]", "[: index - 1]", spreads=False),
        Edit("merge_pair", ", *pieces[index + 2 :]", ""),
    ),
    Mistake(
        "merge-wrong-pair",
        "The piece at `index` must be followed by its right neighbour, in that order.",
        Edit(
            "merge_pair", "pieces[index] + pieces[index + 1]", "pieces[index + 1] + pieces[index]"
        ),
        Edit("merge_pair", "    return", "    index -= 1\n    return", spreads=False),
    ),
    Mistake(
        "merges-once",
        "You stop after one merge. Keep going until no pair has a rank.",
        Edit("bpe_merge", "while (", "if ("),
    ),
    Mistake(
        "merges-every-copy",
        "You merge every copy of a pair in one go. Merge one, and then look for the best again.",
        Edit(
            "merge_pair",
            "    return",
            "    pair, merged, i = pieces[index : index + 2], [], 0\n"
            "    while i < len(pieces):\n"
            "        step = 2 if pieces[i : i + 2] == pair else 1\n"
            "        merged, i = merged + [b''.join(pieces[i : i + step])], i + step\n"
            "    return merged\n"
            "    return",
        ),
    ),
    Mistake(
        "positions-missing",
        "The position vectors are never added.",
        Edit("InputEmbedding", " + self.position(positions)", ""),
    ),
    Mistake(
        "positions-from-ids",
        "You look the ids up in the position embeddings. Those are indexed by position: 0, 1, 2 "
        "and so on.",
        Edit("InputEmbedding", POSITIONS, "ids"),
    ),
    Mistake(
        "positions-wrong-length",
        "The number of positions is not T, the length of this input. "
        "`len(ids)` is B, and T is the size of the last axis.",
        Edit("InputEmbedding", "arange(ids.shape[1]", "arange(ids.shape[0]"),
        Edit("InputEmbedding", "arange(ids.shape[1]", "arange(self.position.num_embeddings"),
        Edit("InputEmbedding", POSITIONS, "torch.arange(len(ids))[:, None]"),
    ),
    Mistake(
        "positions-from-one",
        "Your positions count from 1. The first token is at position 0.",
        Edit("InputEmbedding", POSITIONS, f"{POSITIONS} + 1"),
        Edit("sinusoidal_positions", "arange(length)", "arange(1, length + 1)"),
    ),
    Mistake(
        "positions-wrong-rows",
        "You take the wrong position embeddings. A text of T tokens uses rows 0 to T - 1.",
        Edit(
            "InputEmbedding", "self.position(positions)", "self.position.weight[-len(positions) :]"
        ),
        Edit("InputEmbedding", POSITIONS, "torch.zeros_like(ids)"),
        Edit("InputEmbedding", POSITIONS, "torch.tensor(ids.shape[1])"),
    ),
    Mistake(
        "embeddings-not-added",
        "The token's vector and the position's vector are simply added, and nothing else is done.",
        Edit("InputEmbedding", "(ids) + self", "(ids) * self"),
        Edit("InputEmbedding", "(ids) + self", "(ids) * self.token.embedding_dim**0.5 + self"),
        Edit(
            "InputEmbedding",
            "self.token(ids) + self.position(positions)",
            "torch.cat([self.token(ids), self.position(positions.expand_as(ids))], -1)",
        ),
    ),
    Mistake(
        "positions-not-a-column",
        "The positions and the divisors are both rows, so they pair off one to one. To get every "
        "combination, the positions must be a column, (length, 1).",
        Edit("sinusoidal_positions", ".unsqueeze(1)", ""),
    ),
    Mistake(
        "sine-cosine-swapped",
        "Sines and cosines are in the wrong columns. Even columns hold sines, odd ones cosines.",
        Edit(
            "sinusoidal_positions",
            "0::2] = torch.sin",
            "0::2] = torch.cos",
            "1::2] = torch.cos",
            "1::2] = torch.sin",
        ),
        Edit("sinusoidal_positions", "torch.cos", "torch.sin"),
    ),
    Mistake(
        "sinusoids-not-interleaved",
        "All your sines come first, and then all the cosines. They should alternate.",
        Edit("sinusoidal_positions", "0::2", ": d_model // 2", "1::2", "d_model // 2 :"),
    ),
    Mistake(
        "sinusoid-exponent",
        "The exponent of 10000 is off. It is c/D for the even column c, and the cosine beside "
        "it uses the same angle.",
        Edit("sinusoidal_positions", "(even_columns /", "(2 * even_columns /"),
        Edit("sinusoidal_positions", "(even_columns /", "(0.5 * even_columns /"),
        Edit("sinusoidal_positions", "(even_columns /", "(-even_columns /"),
        Edit("sinusoidal_positions", "even_columns / d_model", "even_columns // d_model"),
        Edit("sinusoidal_positions", "(even_columns / d_model)", "even_columns.float() / d_model"),
        Edit("sinusoidal_positions", "cos(angles)", "cos(angles / 10000 ** (1 / d_model))"),
    ),
    Mistake(
        "sinusoid-base",
        "Your waves act as if the base were about {fit:.0f}. It is 10000.",
        Edit("sinusoidal_positions", "/ 10000", "/ FIT", fit=3000),
    ),
    Mistake(
        "dot-not-cosine",
        "The dot products are not divided by both lengths: that of each row, and the vector's.",
        Edit("cosine_similarities", COSINE, "table @ vector"),
        Edit("cosine_similarities", " * vector.norm()", ""),
        Edit("cosine_similarities", "table.norm(dim=-1) * ", ""),
        Edit("cosine_similarities", " * vector.norm())", ") * vector.norm()"),
        Edit("cosine_similarities", " * vector.norm()", " + vector.norm()"),
        Edit("cosine_similarities", "vector.norm())", "vector.norm()) ** 2"),
    ),
    Mistake(
        "row-lengths",
        "You need one length for each row of `table`, in shape (V,). Look at `dim` and `keepdim` "
        "in your norm.",
        Edit("cosine_similarities", "table.norm(dim=-1)", "table.norm()"),
        Edit("cosine_similarities", "dim=-1", "dim=0"),
        Edit("cosine_similarities", "dim=-1", "dim=-1, keepdim=True"),
    ),
    Mistake(
        "distance-not-cosine",
        "You rank the rows by distance. Rank them by cosine similarity.",
        Edit("analogy", "cosine_similarities(table, target)", "-(table - target).norm(dim=-1)"),
    ),
    Mistake(
        "analogy-normalised-first",
        "You scale the rows to length 1 before forming b - a + c. Use the rows of `table` as they "
        "are.",
        Edit("analogy", "    target =", "    table = nn.functional.normalize(table)\n    target ="),
    ),
    Mistake(
        "analogy-direction",
        "Your target is not b - a + c: the step from a to b, taken from c.",
        Edit("analogy", "= table[b] - table[a] + table[c]", "= table[a] - table[b] + table[c]"),
        Edit("analogy", "= table[b] - table[a] + table[c]", "= table[a] + table[b] - table[c]"),
        Edit("analogy", "= table[b] - table[a] + table[c]", "= table[b] - table[a] - table[c]"),
    ),
    Mistake(
        "analogy-keeps-inputs",
        "One or more of a, b and c is still in your ranking. All three must be left out.",
        Edit("analogy", "not in (a, b, c)", "not in ()"),
        Edit("analogy", "not in (a, b, c)", "not in (c,)"),
        Edit("analogy", "not in (a, b, c)", "not in (a, b)"),
        Edit("analogy", "not in (a, b, c)", "not in (a,)"),
        Edit("analogy", EXCLUDED, "nearest[3 : k + 3]"),
        Edit("analogy", EXCLUDED, "nearest[1 : k + 1]"),
        Edit(
            "analogy",
            "    nearest =",
            "    similarities[[a, b, c]] = 0\n    a = b = c = -1\n    nearest =",
        ),
    ),
    Mistake(
        "analogy-too-few",
        "You take k ids and then drop a, b and c, which leaves too few. Drop them first.",
        Edit("analogy", "in nearest if", "in nearest[:k] if"),
    ),
    SORTED_ASCENDING.made_by(
        Edit("analogy", "descending=True", "descending=False"),
        Edit("analogy", "][:k]", "][:k][::-1]"),
    ),
    Mistake(
        "pairs-counted-once",
        "All your tokens come from the first count. A merge removes some pairs and makes new "
        "ones, so merge the words and count again in every round.",
        Edit("learn_merges", REMERGE, "pass"),
        Edit(
            "learn_merges",
            *(REMERGE, "pass"),
            *("counts[pair] = counts", "if pair not in tokens: counts[pair] = counts"),
        ),
    ),
    Mistake(
        "repeated-words-ignored",
        "A word that occurs several times is counted once. Each occurrence adds to its pairs.",
        Edit("learn_merges", "in text.split()]", "in dict.fromkeys(text.split())]"),
    ),
    Mistake(
        "merges-cross-words",
        "You treat the text as one long word. A pair counts only within a word, and white space "
        "is in no token.",
        Edit("learn_merges", "in text.split()]", "in [text]]"),
        Edit("learn_merges", "in text.split()]", "in [b''.join(text.split())]]"),
    ),
    Mistake(
        "tie-not-first-met",
        "Of pairs that are equally common, you do not take the one that comes first in the text.",
        Edit("learn_merges", "max(counts,", "max(reversed(counts),"),
        Edit("learn_merges", "max(counts,", "max(sorted(counts),"),
        Edit("learn_merges", "max(counts,", "max(sorted(counts, reverse=True),"),
    ),
    Mistake(
        "counts-carried-over",
        "The counts of earlier rounds are still there, so a pair that is gone can win again. "
        "Start each round from none.",
        Edit(
            "learn_merges",
            *("        counts: dict[bytes, int] = {}\n", ""),
            *("    for _ in", "    counts = {}\n    for _ in"),
        ),
    ),
]

MEANINGS = [
    Meaning(
        r"list index out of range",
        "index-past-end",
        "An index runs past the end of a list: n pieces have only n - 1 pairs.",
        later_too=False,
    ),
    Meaning(
        r"KeyError: [(b]",
        "pair-without-rank",
        "You look up a pair that is not in `ranks`. Most pairs have no rank: test first.",
    ),
    Meaning(
        r"(?:min|max)\(\) (?:arg|iterable argument) is (?:an )?empty",
        "no-pair-result",
        "There is nothing to choose from here. That case needs an answer of its own.",
    ),
]
