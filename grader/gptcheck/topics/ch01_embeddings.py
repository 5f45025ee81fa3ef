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
    yield Case(Call(_pieces("b a a a"), _ranks(aa=3)), "when two pairs have the same rank")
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
    yield Case(Call(_pieces("a b c"), 0), "when the pair is at the start")
    yield Case(Call(_pieces("a bc d"), 1), "when the pair is at the end")
    yield Case(Call(_pieces("a b a b a b"), 2), "when the same pair occurs elsewhere too")
    yield Case(Call(_pieces(" ".join(random.choices("abc", k=8))), random.randrange(7)))


def input_embedding() -> Iterator[Case]:
    build = Call(11, 7, 4)
    yield Case(Call(tensor([[5, 0, 5]])), build=build)
    yield Case(Call(randint(11, (2, 5))), "with more than one text in the batch", build)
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
            "Joined together, your pieces do not spell the original word, so some bytes have been "
            "lost, repeated or moved. A merge only joins two neighbouring pieces into one. Check "
            "that every other piece is kept once, and in its place.",
        )
    elif isinstance(ranks, dict) and gptref.best_pair(result, ranks) is not None:
        yield finding(
            "merging-stops-early",
            "Your result still has two neighbouring pieces that join into a key of `ranks`, so "
            "the merging is not finished. A merge can make new pairs. Look for the best pair "
            "again after every merge, in the new list.",
        )
    elif isinstance(ranks, dict):
        yield finding(
            "merge-order",
            "Your pieces spell the word, but it is cut in the wrong places. Each step should "
            "merge just one pair: the one with the lowest rank, or the leftmost if several tie. "
            "Print your pieces after every merge, to see where you first choose another pair.",
        )


def texts_to_learn_from() -> Iterator[Case]:
    yield Case(Call(b"abc bc", 1))
    yield Case(Call(b"low lower lowest", 3), "when merges build on merges")
    yield Case(Call(b"abc abd xy xy xy", 1), "when a word is repeated")
    yield Case(Call(b"mn yz ab", 3), "when pairs are equally common")
    yield Case(Call(b"ab cd cd ab", 1), "when pairs are equally common")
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

MISTAKES = [
    Mistake(
        "highest-rank",
        "You choose the pair with the highest rank. A low rank means that the merge was learned "
        "early, so the lowest rank is the best. Check which way round you compare the ranks.",
        Edit("best_pair", "(ranks[pair], i)", "(-ranks[pair], i)"),
        Edit("best_pair", "min(", "max("),
    ),
    Mistake(
        "rank-ignored",
        "You choose the first pair that has a rank, even when a later pair has a lower one. You "
        "can know which pair is the best only after you have compared the ranks of all of them.",
        Edit("best_pair", BEST, "candidates[0][1]"),
    ),
    Mistake(
        "rank-ignored",
        "You choose the last pair that has a rank, even when an earlier pair has a lower one. A "
        "pair should replace your best so far only if its rank is lower. Check that you remember "
        "the best rank as well as its index.",
        Edit("best_pair", BEST, "candidates[-1][1]"),
    ),
    Mistake(
        "rank-ignored",
        "You merge pairs from left to right, whatever their ranks are. The pair with the lowest "
        "rank must be merged first, even if it stands last. So look at all the pairs before each "
        "merge.",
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
        "When two pairs have the same rank, you choose the rightmost, but the docstring asks for "
        "the leftmost. Look at what your code does when it meets the same rank a second time: the "
        "earlier pair must stay the best.",
        Edit("best_pair", BEST, "min(candidates, key=lambda c: (c[0], -c[1]))[1]"),
    ),
    Mistake(
        "zero-is-false",
        "Your code passes over a pair whose rank is 0, although that is the best rank of all. "
        "Python counts both 0 and `None` as false, so a test such as `if rank:` cannot tell them "
        "apart. Check how you decide whether a pair has a rank.",
        Edit("best_pair", "if pair in ranks", "if ranks.get(pair)"),
    ),
    Mistake(
        "zero-is-false",
        "When the best pair is at index 0, your code acts as if there were no pair to merge. "
        "Python counts both 0 and `None` as false, so a test such as `if index:` cannot tell them "
        "apart. A test with `is None` can.",
        Edit("bpe_merge", " is not None", ""),
        Edit("best_pair", BEST, f"({BEST} or None)"),
    ),
    Mistake(
        "pair-skipped",
        "You never choose the last pair of pieces, even when it has the lowest rank. Four pieces "
        "have three pairs, at the indices 0, 1 and 2. Check which pairs you look at. If you use "
        "`range(n)`, remember that it stops before n.",
        Edit("best_pair", "len(pieces) - 1", "len(pieces) - 2"),
    ),
    Mistake(
        "pair-skipped",
        "You never choose the first pair of pieces, even when it has the lowest rank. That pair "
        "has the index 0. Check which pair you look at first, and that no test treats an index of "
        "0 as false.",
        Edit("best_pair", "if pair in ranks", "if pair in ranks and i"),
    ),
    Mistake(
        "rank-not-index",
        "You return the rank of the best pair. The docstring asks for its index, which says where "
        "in `pieces` the pair begins. Keep the index as well as the rank while you search.",
        Edit("best_pair", BEST, "min(candidates)[0]", spreads=False),
    ),
    Mistake(
        "rank-not-index",
        "You return the joined bytes of the best pair. The docstring asks for its index, which "
        "says where in `pieces` the pair begins.",
        Edit("best_pair", BEST, f"joined[{BEST}]"),
    ),
    Mistake(
        "no-pair-result",
        "When no pair has a rank, you still return a number, which the caller would take for an "
        "index. The docstring asks for `None` in that case. Look at what your result is if the "
        "search finds nothing.",
        Edit("best_pair", "else None", "else -1", spreads=False),
        Edit("best_pair", "else None", "else 0", spreads=False),
        Edit("best_pair", "else None", "else (0 if joined else None)", spreads=False),
    ),
    Mistake(
        "pair-not-joined",
        "Your code acts as if no pair ever had a rank. The keys of `ranks` are joined bytes, such "
        "as `b'ab'`, so a tuple or a list of two pieces is never found there. Check what you look "
        "up, and what you do with a pair once you have found it.",
        Edit("best_pair", "if pair in ranks", "if False"),
    ),
    Mistake(
        "merge-slice",
        "A piece beside your joined pair is lost or appears twice. The pair takes up two places, "
        "`index` and the one after it, and every other piece must be kept once. If you use slices, "
        "remember that `pieces[:n]` stops just before n. If you use a loop, check that it skips "
        "the second piece of the pair.",
        Edit("merge_pair", "index + 2 :", "index + 1 :", spreads=False),
        Edit("merge_pair", "index + 2 :", "index + 3 :", spreads=False),
        Edit("merge_pair", "[:index]", "[: index + 1]", spreads=False),
        Edit("merge_pair", "[:index]", "[: index - 1]", spreads=False),
    ),
    Mistake(
        "merge-slice",
        "Your result ends at the joined piece, so all the pieces after the pair are lost. The new "
        "list has three parts: the pieces before the pair, the joined pair, and the pieces after "
        "it.",
        Edit("merge_pair", ", *pieces[index + 2 :]", ""),
    ),
    Mistake(
        "merge-slice",
        "When an earlier piece equals one of the pair, you take out that earlier piece. A list's "
        "`remove` and `index` both find the first item with the value, wherever it stands. Choose "
        "what to take out by its place.",
        Edit(
            "merge_pair",
            "    return",
            "    merged = list(pieces)\n"
            "    merged[index] += pieces[index + 1]\n"
            "    merged.remove(pieces[index + 1])\n"
            "    return merged\n"
            "    return",
            spreads=False,
        ),
    ),
    Mistake(
        "merge-wrong-pair",
        "You join the two pieces in the wrong order, so the word is no longer spelt the same. The "
        "piece at `index` comes first, and its right neighbour follows it.",
        Edit(
            "merge_pair", "pieces[index] + pieces[index + 1]", "pieces[index + 1] + pieces[index]"
        ),
    ),
    Mistake(
        "merge-wrong-pair",
        "You merge the pair one place too far to the left. A pair is named by the index of its "
        "left piece, so the piece at `index` is joined to its right neighbour.",
        Edit("merge_pair", "    return", "    index -= 1\n    return", spreads=False),
    ),
    Mistake(
        "merges-once",
        "You make only one merge, although other pairs may still have a rank. Keep looking for "
        "the best pair in the new list, until there is none. If you have a loop, check that "
        "nothing leaves it after its first turn.",
        Edit("bpe_merge", "while (", "if ("),
    ),
    Mistake(
        "merges-every-copy",
        "You merge the pair at every place where it occurs, all in one step. One step should "
        "merge it at one index only, because that merge may make a new pair with a lower rank.",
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
        "No position embeddings are added to your token embeddings. So a token gets the same "
        "vector wherever it stands, and the model cannot know the order of the words. Check that "
        "both look-ups are part of what you return.",
        Edit("InputEmbedding", " + self.position(positions)", ""),
    ),
    Mistake(
        "positions-from-ids",
        "You look up the ids in `position`, but its rows belong to positions and not to ids. The "
        "first token of a text needs row 0, the second needs row 1, and so on, whatever their ids "
        "are.",
        Edit("InputEmbedding", POSITIONS, "ids"),
    ),
    Mistake(
        "positions-wrong-length",
        "You make B positions, one for each text in the batch, but you need T, one for each "
        "token. `ids` has shape (B, T), so `len(ids)` is B. Check which size you read from it.",
        Edit("InputEmbedding", "arange(ids.shape[1]", "arange(ids.shape[0]"),
    ),
    Mistake(
        "positions-wrong-length",
        "You use the position embeddings of the whole context length, but a text may be shorter "
        "than that. It needs only one for each of its T tokens. Read T from the shape of `ids`, "
        "in `forward`.",
        Edit("InputEmbedding", "arange(ids.shape[1]", "arange(self.position.num_embeddings"),
    ),
    Mistake(
        "positions-wrong-length",
        "Your positions count the texts of the batch, so all the tokens of a text get the same "
        "position embedding. They should count the tokens within a text, from 0 to T - 1. `ids` "
        "has shape (B, T), so `len(ids)` is B.",
        Edit("InputEmbedding", POSITIONS, "torch.arange(len(ids))[:, None]"),
    ),
    Mistake(
        "positions-from-one",
        "Your positions start at 1, so each token gets the vector that belongs to the next "
        "position. Positions are counted from 0. Check which position the first token gets.",
        Edit("InputEmbedding", POSITIONS, f"{POSITIONS} + 1"),
        Edit("sinusoidal_positions", "arange(length)", "arange(1, length + 1)"),
    ),
    Mistake(
        "positions-wrong-rows",
        "You use the last T rows of the position matrix. The first token of a text is at position "
        "0, so a text of T tokens needs the rows 0 to T - 1.",
        Edit(
            "InputEmbedding", "self.position(positions)", "self.position.weight[-len(positions) :]"
        ),
    ),
    Mistake(
        "positions-wrong-rows",
        "Every token gets the same position embedding, so the model cannot tell where each one "
        "stands. A text of T tokens needs T different rows of `position`, from 0 to T - 1. Print "
        "the positions that you look up.",
        Edit("InputEmbedding", POSITIONS, "torch.zeros_like(ids)"),
        Edit("InputEmbedding", POSITIONS, "torch.tensor(ids.shape[1])"),
    ),
    Mistake(
        "embeddings-not-added",
        "You multiply the token embedding by the position embedding. GPT-2 adds the two, feature "
        "by feature.",
        Edit("InputEmbedding", "(ids) + self", "(ids) * self"),
    ),
    Mistake(
        "embeddings-not-added",
        "You multiply the token embedding by the square root of `d_model` before you add the "
        "position embedding. The 2017 transformer did that, but GPT-2 adds the two just as they "
        "are.",
        Edit("InputEmbedding", "(ids) + self", "(ids) * self.token.embedding_dim**0.5 + self"),
    ),
    Mistake(
        "embeddings-not-added",
        "You lay the token embedding and the position embedding end to end, which gives each "
        "token twice as many features. GPT-2 adds the two, feature by feature, so the result "
        "still has D features.",
        Edit(
            "InputEmbedding",
            "self.token(ids) + self.position(positions)",
            "torch.cat([self.token(ids), self.position(positions.expand_as(ids))], -1)",
        ),
    ),
    Mistake(
        "positions-not-a-column",
        "Your positions and your divisors lie along the same dimension, so torch tries to pair "
        "them off one to one. You need every position with every divisor. Broadcasting gives that "
        "if the positions are a column, of shape (length, 1).",
        Edit("sinusoidal_positions", ".unsqueeze(1)", ""),
    ),
    Mistake(
        "sine-cosine-swapped",
        "Your sines and cosines have changed places. The even columns, starting with column 0, "
        "should hold the sines, and the odd columns should hold the cosines.",
        Edit(
            "sinusoidal_positions",
            "0::2] = torch.sin",
            "0::2] = torch.cos",
            "1::2] = torch.cos",
            "1::2] = torch.sin",
        ),
    ),
    Mistake(
        "sine-cosine-swapped",
        "Your odd columns hold sines, just as the even ones do. Each odd column should hold the "
        "cosine of the same angle.",
        Edit("sinusoidal_positions", "torch.cos", "torch.sin"),
    ),
    Mistake(
        "sinusoids-not-interleaved",
        "In each row, all your sines come first, and then all your cosines. They should "
        "alternate, so that each sine has its own cosine beside it. A slice can have a step, "
        "which lets it pick every second column.",
        Edit("sinusoidal_positions", "0::2", ": d_model // 2", "1::2", "d_model // 2 :"),
    ),
    Mistake(
        "sinusoid-exponent",
        "Your divisors climb at the wrong rate, as they do if the exponent of 10000 is twice or "
        "half what it should be. In the chapter's formula, c is the column of the sine, so it "
        "already counts 0, 2, 4 and so on. For D = 8, your divisors should be 1, 10, 100 and "
        "1,000.",
        Edit("sinusoidal_positions", "(even_columns /", "(2 * even_columns /"),
        Edit("sinusoidal_positions", "(even_columns /", "(0.5 * even_columns /"),
    ),
    Mistake(
        "sinusoid-exponent",
        "Your angles are the positions multiplied by the divisors, so the later columns turn "
        "faster than the first. They should turn more slowly. Check whether you multiply or "
        "divide, and the sign of the exponent.",
        Edit("sinusoidal_positions", "(even_columns /", "(-even_columns /"),
    ),
    Mistake(
        "sinusoid-exponent",
        "All your divisors are 1, so every pair of columns holds the same wave. The exponent of "
        "10000 should be a fraction between 0 and 1, and `//` would round that down to 0. For D = "
        "8, your divisors should be 1, 10, 100 and 1,000.",
        Edit("sinusoidal_positions", "even_columns / d_model", "even_columns // d_model"),
    ),
    Mistake(
        "sinusoid-exponent",
        "You raise 10000 to the power of the column, and divide by `d_model` only afterwards. "
        "Python works out `**` before `/`, so an exponent that is a fraction needs brackets "
        "around it.",
        Edit("sinusoidal_positions", "(even_columns / d_model)", "even_columns.float() / d_model"),
    ),
    Mistake(
        "sinusoid-exponent",
        "Each of your cosines has a divisor of its own, worked out from its own odd column. A sine "
        "and the cosine beside it share one angle, which comes from the even column.",
        Edit("sinusoidal_positions", "cos(angles)", "cos(angles / 10000 ** (1 / d_model))"),
    ),
    Mistake(
        "sinusoid-base",
        "Your waves are those of a base of about {fit:.0f}, but the base should be 10000. Check "
        "that number, and its exponent. For D = 8, your divisors should be 1, 10, 100 and 1,000.",
        Edit("sinusoidal_positions", "/ 10000", "/ FIT", fit=3000),
    ),
    Mistake(
        "dot-not-cosine",
        "You compare the vectors by their plain dot products, so a long row scores high just "
        "because it is long. Cosine similarity divides each dot product by the lengths of both "
        "vectors.",
        Edit("cosine_similarities", COSINE, "table @ vector"),
    ),
    Mistake(
        "dot-not-cosine",
        "Your dot products are not divided by the length of `vector`. Cosine similarity divides by "
        "the lengths of both vectors, so that it always lies between -1 and 1.",
        Edit("cosine_similarities", " * vector.norm()", ""),
    ),
    Mistake(
        "dot-not-cosine",
        "Your dot products are not divided by the lengths of the rows of `table`, so a long row "
        "scores high just because it is long. Cosine similarity divides by the lengths of both "
        "vectors.",
        Edit("cosine_similarities", "table.norm(dim=-1) * ", ""),
    ),
    Mistake(
        "dot-not-cosine",
        "You multiply by the length of `vector`, where you should divide by it. If you wrote "
        "something like `a / b * c`, Python reads it from left to right, and so multiplies by `c`. "
        "Brackets change that order.",
        Edit("cosine_similarities", " * vector.norm())", ") * vector.norm()"),
    ),
    Mistake(
        "dot-not-cosine",
        "You divide each dot product by the sum of the two lengths. Cosine similarity divides by "
        "their product, so that stretching either vector makes no difference.",
        Edit("cosine_similarities", " * vector.norm()", " + vector.norm()"),
    ),
    Mistake(
        "dot-not-cosine",
        "You divide by the squares of the two lengths. A vector's length is the square root of "
        "the sum of its squared features, so check that you take that root.",
        Edit("cosine_similarities", "vector.norm())", "vector.norm()) ** 2"),
    ),
    Mistake(
        "row-lengths",
        "You divide by one length for the whole of `table`, but each row needs its own. If you "
        "give it no `dim`, `norm` or `sum` uses every number in the matrix.",
        Edit("cosine_similarities", "table.norm(dim=-1)", "table.norm()"),
    ),
    Mistake(
        "row-lengths",
        "You find the length of each column of `table`, but you need the length of each row. The "
        "lengths should have shape (V,). If you pass a `dim`, it names the dimension that "
        "disappears.",
        Edit("cosine_similarities", "dim=-1", "dim=0"),
    ),
    Mistake(
        "row-lengths",
        "Your result is a table of shape (V, V). That happens when a column of shape (V, 1) is "
        "broadcast against a vector of shape (V,). The dot products and the lengths should both "
        "have shape (V,), so this time do not use `keepdim`.",
        Edit("cosine_similarities", "dim=-1", "dim=-1, keepdim=True"),
    ),
    Mistake(
        "distance-not-cosine",
        "You order the rows by their distance from the target. The docstring asks for cosine "
        "similarity, which compares only directions, and so gives another order. You can use your "
        "`cosine_similarities`.",
        Edit("analogy", "cosine_similarities(table, target)", "-(table - target).norm(dim=-1)"),
    ),
    Mistake(
        "analogy-normalised-first",
        "You bring the rows to length 1 before you form the target, and that changes the "
        "direction in which it points. Form the target from the rows of `table` just as they are.",
        Edit("analogy", "    target =", "    table = nn.functional.normalize(table)\n    target ="),
    ),
    Mistake(
        "analogy-direction",
        "Your target has a wrong sign in it. It should start at the row of `c`, and take the step "
        "that leads from the row of `a` to the row of `b`. Compare your sum with the one in the "
        "docstring.",
        Edit("analogy", "= table[b] - table[a] + table[c]", "= table[a] - table[b] + table[c]"),
        Edit("analogy", "= table[b] - table[a] + table[c]", "= table[a] + table[b] - table[c]"),
        Edit("analogy", "= table[b] - table[a] + table[c]", "= table[b] - table[a] - table[c]"),
    ),
    Mistake(
        "analogy-keeps-inputs",
        "Your answers can include `a`, `b` or `c`, and the docstring says to leave out all three. "
        "Check that each of the three is left out.",
        Edit("analogy", "not in (a, b, c)", "not in ()"),
        Edit("analogy", "not in (a, b, c)", "not in (c,)"),
        Edit("analogy", "not in (a, b, c)", "not in (a, b)"),
        Edit("analogy", "not in (a, b, c)", "not in (a,)"),
    ),
    Mistake(
        "analogy-keeps-inputs",
        "You skip the very best matches, as if those were always `a`, `b` and `c`. But those "
        "three can stand anywhere in the order. Leave them out by their ids, and not by their "
        "places.",
        Edit("analogy", EXCLUDED, "nearest[3 : k + 3]"),
        Edit("analogy", EXCLUDED, "nearest[1 : k + 1]"),
    ),
    Mistake(
        "analogy-keeps-inputs",
        "You give `a`, `b` and `c` a similarity of 0, which does not remove them. A cosine "
        "similarity can be as low as -1, so they still beat every row with a negative one.",
        Edit(
            "analogy",
            "    nearest =",
            "    similarities[[a, b, c]] = 0\n    a = b = c = -1\n    nearest =",
        ),
    ),
    Mistake(
        "analogy-ids-shifted",
        "Your answers are places in a table from which the rows of `a`, `b` and `c` have been "
        "taken out. Taking out a row moves all the later rows up, so their places are no longer "
        "their ids. Each answer must be the number of a row in the whole of `table`.",
        Edit("analogy", "[token for", "[token - sum(i < token for i in (a, b, c)) for"),
    ),
    Mistake(
        "analogy-too-few",
        "You take the best `k` ids first, and leave out `a`, `b` and `c` afterwards, so fewer "
        "than `k` remain. Do those two steps in the other order.",
        Edit("analogy", "in nearest if", "in nearest[:k] if"),
    ),
    Mistake(
        "sorted-ascending",
        "You return the rows that are least similar to the target. Torch and Python both sort "
        "from the smallest to the largest, unless you ask for the opposite.",
        Edit("analogy", "descending=True", "descending=False"),
    ),
    Mistake(
        "sorted-ascending",
        "You return your ids with the best one last. The docstring asks for the best first.",
        Edit("analogy", "][:k]", "][:k][::-1]"),
    ),
    Mistake(
        "pairs-counted-once",
        "All your tokens come from the pairs of the original words, so a token never builds on an "
        "earlier one. A merge removes some pairs and makes new ones. In every round, replace each "
        "word by its merged pieces, and count again.",
        Edit("learn_merges", REMERGE, "pass"),
        Edit(
            "learn_merges",
            *(REMERGE, "pass"),
            *("counts[pair] = counts", "if pair not in tokens: counts[pair] = counts"),
        ),
    ),
    Mistake(
        "repeated-words-ignored",
        "A word that occurs several times in the text counts only once in your totals. Every "
        "occurrence should add to the counts of its pairs. A set, or the keys of a dictionary, "
        "would keep only one copy of each word.",
        Edit("learn_merges", "in text.split()]", "in dict.fromkeys(text.split())]"),
    ),
    Mistake(
        "merges-cross-words",
        "You treat the text as one long word, so a token can reach from one word into the next. "
        "Pairs should be counted and merged only within a word. Keep a separate list of pieces "
        "for each word of `text.split()`.",
        Edit("learn_merges", "in text.split()]", "in [text]]"),
        Edit("learn_merges", "in text.split()]", "in [b''.join(text.split())]]"),
    ),
    Mistake(
        "tie-not-first-met",
        "When several pairs are equally common, you do not choose the one that comes first in the "
        "text. A dictionary keeps its keys in the order in which they arrived, and `max` returns "
        "the first of several equal ones. Check whether you sort the pairs, or let a later one "
        "win a tie.",
        Edit("learn_merges", "max(counts,", "max(reversed(counts),"),
        Edit("learn_merges", "max(counts,", "max(sorted(counts),"),
        Edit("learn_merges", "max(counts,", "max(sorted(counts, reverse=True),"),
    ),
    Mistake(
        "counts-carried-over",
        "Your counts from earlier rounds are carried into the next, so a pair that has already "
        "been merged can win again. Each round must start counting from nothing. Look at where "
        "you make the counts.",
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
        "You use an index that is past the end of a list. If you are going through pairs, "
        "remember that each pair also uses the piece after its index. So four pieces have only "
        "three pairs, at the indices 0, 1 and 2.",
        later_too=False,
    ),
    Meaning(
        r"KeyError: [(b]",
        "pair-without-rank",
        "You look up a key that is not in the dictionary, and square brackets raise a `KeyError` "
        "for that. Most pairs have no entry, and the keys of `ranks` are joined bytes such as "
        "`b'ab'`. You can test for a key with `in` before you look it up.",
        later_too=False,
    ),
    Meaning(
        r"(?:min|max)\(\) (?:arg|iterable argument) is (?:an )?empty",
        "no-pair-result",
        "You call `min` or `max` on something that is empty, so there is nothing to choose from. "
        "Check what the docstring asks for in that case, and test for it before the call.",
    ),
]

MERGES_IN_PYTHON = "Writing the merges in Python"
CUTTING_A_WORD = "Cutting a new word into tokens"
EVERY_ANGLE = "Every angle at once"
SIMILARITY = "Measuring how alike two vectors are"

PASSAGES: dict[str, str] = {
    "best_pair": MERGES_IN_PYTHON,
    "merge_pair": "Exercise 2: `merge_pair` (1 point, 5 minutes)",
    "bpe_merge": CUTTING_A_WORD,
    "InputEmbedding": "Saying where each token stands",
    "sinusoidal_positions": "Several hands give a vector",
    "cosine_similarities": SIMILARITY,
    "analogy": "Analogies",
    "learn_merges": "Where the tokens come from",
    "highest-rank": CUTTING_A_WORD,
    "rank-ignored": CUTTING_A_WORD,
    "tie-rightmost": CUTTING_A_WORD,
    "layer-indexed": "The embedding matrix is learned",
    "positions-not-a-column": EVERY_ANGLE,
    "sinusoids-not-interleaved": EVERY_ANGLE,
    "distance-not-cosine": SIMILARITY,
    "bpe_merge zero-is-false": MERGES_IN_PYTHON,
    "bpe_merge pair-not-joined": MERGES_IN_PYTHON,
    "bpe_merge pair-without-rank": MERGES_IN_PYTHON,
    "analogy dot-not-cosine": SIMILARITY,
    "analogy row-lengths": SIMILARITY,
}
