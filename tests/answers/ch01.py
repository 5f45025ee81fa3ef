"""Sample answers for chapter 01: tokens and embeddings."""

import math
from collections import Counter
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import nn

from answers.registry import right, wrong
from gptref import (
    best_pair,
    bpe_merge,
    cosine_similarities,
    merge_pair,
)


@wrong("best_pair", "tests the rank's truth, so it skips rank 0", "zero-is-false")
def best_pair_truthy(pieces, ranks):
    best, lowest = None, math.inf
    for i in range(len(pieces) - 1):
        rank = ranks.get(pieces[i] + pieces[i + 1])
        if rank and rank < lowest:
            best, lowest = i, rank
    return best


@wrong("best_pair", "a dict keyed by rank keeps the rightmost of a tie", "tie-rightmost")
def best_pair_rightmost(pieces, ranks):
    where = {ranks[a + b]: i for i, (a, b) in enumerate(pairwise(pieces)) if a + b in ranks}
    return where[min(where)] if where else None


@wrong("best_pair", "returns the first pair that has a rank, not the lowest", "rank-ignored")
def best_pair_first(pieces, ranks):
    for i in range(1, len(pieces)):
        if pieces[i - 1] + pieces[i] in ranks:
            return i - 1
    return None


@right("best_pair", "min over (rank, index) tuples with a default")
def best_pair_tuples(pieces, ranks):
    found = [(ranks[a + b], i) for i, (a, b) in enumerate(pairwise(pieces)) if a + b in ranks]
    return min(found, default=(None, None))[1]


@wrong("merge_pair", "changes the caller's list", "input-changed")
def merge_pair_in_place(pieces, index):
    pieces[index] += pieces.pop(index + 1)
    return pieces


@wrong("merge_pair", "keeps the right neighbour as well as the merged piece", "merge-slice")
def merge_pair_leftover(pieces, index):
    return pieces[:index] + [pieces[index] + pieces[index + 1]] + pieces[index + 1 :]


@right("merge_pair", "slice assignment on a copy")
def merge_pair_slice(pieces, index):
    out = list(pieces)
    out[index : index + 2] = [b"".join(out[index : index + 2])]
    return out


@wrong(
    "bpe_merge", "tests the index's truth, so it stops when the best pair is at 0", "zero-is-false"
)
def bpe_merge_walrus(pieces, ranks):
    while i := best_pair(pieces, ranks):
        pieces = merge_pair(pieces, i)
    return pieces


@wrong("bpe_merge", "merges only once", "merges-once")
def bpe_merge_once(pieces, ranks):
    index = best_pair(pieces, ranks)
    if index is None:
        return pieces
    return merge_pair(pieces, index)


@wrong("bpe_merge", "merges greedily from the left, ignoring the order of ranks", "rank-ignored")
def bpe_merge_left_to_right(pieces, ranks):
    out = []
    for piece in pieces:
        if out and out[-1] + piece in ranks:
            out[-1] += piece
        else:
            out.append(piece)
    return out


@right("bpe_merge", "recursion")
def bpe_merge_recursive(pieces, ranks):
    i = best_pair(pieces, ranks)
    return list(pieces) if i is None else bpe_merge_recursive(merge_pair(pieces, i), ranks)


@right("bpe_merge", "no helpers, and edits a copy in place")
def bpe_merge_inline(pieces, ranks):
    parts = pieces[:]
    while len(parts) > 1:
        costs = [ranks.get(a + b, math.inf) for a, b in pairwise(parts)]
        if min(costs) == math.inf:
            break
        at = costs.index(min(costs))
        parts[at] += parts.pop(at + 1)
    return parts


@wrong("InputEmbedding", "looks positions up by token id", "positions-from-ids")
class InputEmbeddingIdsAsPositions(nn.Module):
    def __init__(self, vocab_size, context_length, d_model):
        super().__init__()
        self.token = nn.Embedding(vocab_size, d_model)
        self.position = nn.Embedding(context_length, d_model)

    def forward(self, ids):
        return self.token(ids) + self.position(ids)


@wrong(
    "InputEmbedding",
    "always adds the whole position table, so shorter inputs crash",
    "positions-wrong-length",
)
class InputEmbeddingWholeTable(nn.Module):
    def __init__(self, vocab_size, context_length, d_model):
        super().__init__()
        self.positions = torch.arange(context_length)
        self.token = nn.Embedding(vocab_size, d_model)
        self.position = nn.Embedding(context_length, d_model)

    def forward(self, ids):
        tok = self.token(ids)
        pos = self.position(self.positions)
        return tok + pos


@wrong(
    "InputEmbedding",
    "multiplies the token vectors by sqrt(D), as the 2017 paper does",
    "embeddings-not-added",
)
class InputEmbeddingScaled(nn.Module):
    def __init__(self, vocab_size, context_length, d_model):
        super().__init__()
        self.d_model = d_model
        self.token = nn.Embedding(num_embeddings=vocab_size, embedding_dim=d_model)
        self.position = nn.Embedding(num_embeddings=context_length, embedding_dim=d_model)

    def forward(self, ids):
        x = self.token(ids) * math.sqrt(self.d_model)
        return x + self.position(torch.arange(ids.size(1)))


@right("InputEmbedding", "indexes the weights and never calls the tables")
class InputEmbeddingSliced(nn.Module):
    def __init__(self, vocab_size, context_length, d_model):
        super().__init__()
        self.position = nn.Embedding(context_length, d_model)
        self.token = nn.Embedding(vocab_size, d_model)

    def forward(self, ids):
        return self.token.weight[ids] + self.position.weight[: ids.shape[1]]


@right("InputEmbedding", "keeps the position ids in a buffer, as BERT does")
class InputEmbeddingBuffer(nn.Module):
    def __init__(self, vocab_size, context_length, d_model):
        super().__init__()
        self.token = nn.Embedding(vocab_size, d_model)
        self.position = nn.Embedding(context_length, d_model)
        self.register_buffer("position_ids", torch.arange(context_length)[None])

    def forward(self, ids):
        B, T = ids.shape
        assert self.position_ids.size(1) >= T, "too long"
        return self.position(self.position_ids[:, :T].expand(B, T)) + self.token(ids)


@wrong(
    "sinusoidal_positions",
    "puts all the sines first and all the cosines after",
    "sinusoids-not-interleaved",
)
def sinusoidal_halves(length, d_model):
    angles = torch.outer(torch.arange(length), 10000 ** (-torch.arange(0, d_model, 2) / d_model))
    return torch.cat([angles.sin(), angles.cos()], dim=1)


@wrong(
    "sinusoidal_positions",
    "doubles a column index that already counts in twos",
    "sinusoid-exponent",
)
def sinusoidal_doubled(length, d_model):
    pe = torch.zeros(length, d_model)
    for pos in range(length):
        for i in range(0, d_model, 2):
            pe[pos, i] = math.sin(pos / 10000 ** (2 * i / d_model))
            pe[pos, i + 1] = math.cos(pos / 10000 ** (2 * i / d_model))
    return pe


@wrong(
    "sinusoidal_positions", "odd columns use their own index in the exponent", "sinusoid-exponent"
)
def sinusoidal_own_column(length, d_model):
    column = torch.arange(d_model)
    angle = torch.arange(length)[:, None] / 10000 ** (column / d_model)
    return torch.where(column % 2 == 0, angle.sin(), angle.cos())


@right("sinusoidal_positions", "exp and log frequencies, interleaved by stack")
def sinusoidal_exp_log(length, d_model):
    div_term = torch.exp(torch.arange(0, d_model, 2) * (-math.log(10000.0) / d_model))
    angle = torch.arange(length).unsqueeze(1) * div_term
    return torch.stack((angle.sin(), angle.cos()), -1).flatten(1)


@right("sinusoidal_positions", "Python floats in nested lists")
def sinusoidal_lists(length, d_model):
    def entry(t, c):
        wave = math.cos if c % 2 else math.sin
        return wave(t / 10000 ** (c // 2 * 2 / d_model))

    return torch.tensor([[entry(t, c) for c in range(d_model)] for t in range(length)])


@wrong("cosine_similarities", "divides by the norm of the whole table", "row-lengths")
def cosine_whole_norm(table, vector):
    return table @ vector / (table.norm() * vector.norm())


@wrong("cosine_similarities", "missing brackets multiply by the vector's length", "dot-not-cosine")
def cosine_brackets(table, vector):
    dots = (table * vector).sum(1)
    return dots / torch.norm(table, dim=1) * torch.norm(vector)


@wrong("cosine_similarities", "normalises the caller's vector in place", "input-changed")
def cosine_in_place(table, vector):
    vector /= vector.norm()
    return F.normalize(table, dim=1) @ vector


@right("cosine_similarities", "normalises both sides first")
def cosine_unit_vectors(table, vector):
    return torch.mv(F.normalize(table, dim=1), F.normalize(vector, dim=0))


@right("cosine_similarities", "a loop over the rows")
def cosine_loop(table, vector):
    return torch.stack(
        [row.dot(vector) / (row.dot(row) * vector.dot(vector)).sqrt() for row in table]
    )


@wrong("analogy", "leaves a, b and c among the answers", "analogy-keeps-inputs")
def analogy_keeps_inputs(table, a, b, c, k=5):
    return cosine_similarities(table, table[b] - table[a] + table[c]).topk(k).indices.tolist()


@wrong(
    "analogy", "drops a, b and c after taking the top k, so it returns too few", "analogy-too-few"
)
def analogy_short(table, a, b, c, k=5):
    target = table[b] - table[a] + table[c]
    order = cosine_similarities(table, target).argsort(descending=True)[:k]
    return [i for i in order.tolist() if i not in (a, b, c)]


@wrong("analogy", "ranks by dot product, not cosine", "dot-not-cosine")
def analogy_dot(table, a, b, c, k=5):
    scores = table @ (table[b] - table[a] + table[c])
    scores[[a, b, c]] = -math.inf
    return scores.topk(k).indices.tolist()


@wrong("analogy", "takes the step from b to a", "analogy-direction")
def analogy_backwards(table, a, b, c, k=5):
    sims = F.cosine_similarity(table, (table[a] - table[b] + table[c])[None])
    return sorted(set(range(len(table))) - {a, b, c}, key=lambda i: -sims[i])[:k]


@right("analogy", "sorts the candidate ids in Python")
def analogy_sorted(table, a, b, c, k=5):
    sims = F.cosine_similarity(table, (table[c] + table[b] - table[a])[None]).tolist()
    return sorted(set(range(len(table))) - {a, b, c}, key=sims.__getitem__, reverse=True)[:k]


@wrong("bpe_merge", "merges the first pair that has any rank, not the lowest", "rank-ignored")
def bpe_first_known(pieces, ranks):
    out, i = list(pieces), 0
    while i < len(out) - 1:
        if out[i] + out[i + 1] in ranks:
            out[i : i + 2] = [out[i] + out[i + 1]]
            i = 0
        else:
            i += 1
    return out


@wrong(
    "bpe_merge", "filters pairs by the truth of their rank, so rank 0 never merges", "zero-is-false"
)
def bpe_truthy_rank(pieces, ranks):
    w = list(pieces)
    while found := [(r, i) for i in range(len(w) - 1) if (r := ranks.get(w[i] + w[i + 1]))]:
        i = min(found)[1]
        w[i : i + 2] = [w[i] + w[i + 1]]
    return w


@wrong("bpe_merge", "a dict keyed by rank keeps the rightmost of tied pairs", "tie-rightmost")
def bpe_dict_by_rank(pieces, ranks):
    w = list(pieces)
    while at := {ranks[w[i] + w[i + 1]]: i for i in range(len(w) - 1) if w[i] + w[i + 1] in ranks}:
        i = at[min(at)]
        w[i : i + 2] = [w[i] + w[i + 1]]
    return w


@wrong("bpe_merge", "stops at two pieces, so a word never becomes one token", "merging-stops-early")
def bpe_stops_at_two(pieces, ranks):
    w = list(pieces)
    while len(w) > 2:
        rank, i = min((ranks.get(w[i] + w[i + 1], math.inf), i) for i in range(len(w) - 1))
        if rank == math.inf:
            break
        w[i : i + 2] = [w[i] + w[i + 1]]
    return w


@wrong(
    "bpe_merge", "edits the caller's list, and takes the highest rank", "highest-rank input-changed"
)
def bpe_highest_in_place(pieces, ranks):
    while True:
        pairs = [pieces[i] + pieces[i + 1] for i in range(len(pieces) - 1)]
        known = [p for p in pairs if p in ranks]
        if not known:
            return pieces
        i = pairs.index(max(known, key=ranks.get))
        pieces[i] += pieces.pop(i + 1)


@wrong(
    "bpe_merge",
    "deletes the right piece by value, which may remove an earlier copy",
    "bytes-changed",
)
def bpe_remove_by_value(pieces, ranks):
    w = list(pieces)
    while c := [(ranks[w[i] + w[i + 1]], i) for i in range(len(w) - 1) if w[i] + w[i + 1] in ranks]:
        i = min(c)[1]
        w[i] += w[i + 1]
        w.remove(w[i + 1])
    return w


@right("bpe_merge", "recursive, with an assert on the types")
def bpe_by_recursion(pieces, ranks):
    assert all(isinstance(p, bytes) for p in pieces)
    joined = [pieces[i] + pieces[i + 1] for i in range(len(pieces) - 1)]
    known = [(ranks[p], i) for i, p in enumerate(joined) if p in ranks]
    if not known:
        return list(pieces)
    i = min(known)[1]
    return bpe_by_recursion([*pieces[:i], joined[i], *pieces[i + 2 :]], ranks)


@right("bpe_merge", "moves byte offsets, as tiktoken does")
def bpe_by_offsets(pieces, ranks):
    text, cuts = b"".join(pieces), [0]
    for piece in pieces:
        cuts.append(cuts[-1] + len(piece))
    while len(cuts) > 2:
        scores = [ranks.get(text[cuts[i] : cuts[i + 2]], math.inf) for i in range(len(cuts) - 2)]
        if min(scores) == math.inf:
            break
        del cuts[scores.index(min(scores)) + 1]
    return [text[cuts[i] : cuts[i + 1]] for i in range(len(cuts) - 1)]


class TwoTables(nn.Module):
    def __init__(self, vocab_size, context_length, d_model):
        super().__init__()
        self.token = nn.Embedding(vocab_size, d_model)
        self.position = nn.Embedding(context_length, d_model)


@wrong(
    "InputEmbedding",
    "multiplies the token vectors by sqrt(D), as the 2017 model does",
    "embeddings-not-added",
)
class EmbedHarvardScale(TwoTables):
    def forward(self, x):
        return (
            self.token(x) * math.sqrt(self.token.embedding_dim) + self.position.weight[: x.size(1)]
        )


@wrong("InputEmbedding", "takes the last T rows of the position table", "positions-wrong-rows")
class EmbedTailRows(TwoTables):
    def forward(self, idx):
        return self.token(idx) + self.position.weight[-idx.size(1) :]


@wrong(
    "InputEmbedding", "reads the positions through .data, so they get no gradient", "gradient-cut"
)
class EmbedPositionData(TwoTables):
    def forward(self, ids):
        return self.token(ids) + self.position.weight.data[: ids.shape[1]]


@wrong("InputEmbedding", "counts positions along the batch axis", "positions-wrong-length")
class EmbedSequenceFirst(TwoTables):
    def forward(self, ids):
        return self.token(ids) + self.position(torch.arange(len(ids))).unsqueeze(1)


@wrong("InputEmbedding", "padding_idx=0 stops the gradient of token 0", "gradient-cut")
class EmbedPadsZero(nn.Module):
    def __init__(self, vocab_size, context_length, d_model):
        super().__init__()
        self.token = nn.Embedding(vocab_size, d_model, padding_idx=0)
        self.position = nn.Embedding(context_length, d_model)

    def forward(self, ids):
        return self.token(ids) + self.position(torch.arange(ids.shape[1]))


@wrong("InputEmbedding", "its assert rejects a text of exactly the context length", "own-guard")
class EmbedStrictAssert(TwoTables):
    def forward(self, idx):
        b, t = idx.size()
        assert t < self.position.num_embeddings, "sequence too long"
        return self.token(idx) + self.position(torch.arange(t))


@right("InputEmbedding", "indexes both weights directly, and adds in place to its own temporary")
class EmbedIndexesWeights(TwoTables):
    def forward(self, ids):
        x = self.token.weight[ids]
        x += self.position.weight[: ids.shape[1]]
        return x


@right("InputEmbedding", "keeps the position ids in a persistent integer buffer, as BERT does")
class EmbedIdsBuffer(TwoTables):
    def __init__(self, vocab_size, context_length, d_model):
        super().__init__(vocab_size, context_length, d_model)
        self.register_buffer("position_ids", torch.arange(context_length)[None])

    def forward(self, ids):
        return self.token(ids) + self.position(self.position_ids[:, : ids.size(1)])


@wrong("sinusoidal_positions", "doubles an index that already counts in twos", "sinusoid-exponent")
def waves_doubled_index(length, d_model):
    pe = torch.zeros(length, d_model)
    for pos in range(length):
        for i in range(0, d_model, 2):
            pe[pos, i] = math.sin(pos / 10000 ** (2 * i / d_model))
            pe[pos, i + 1] = math.cos(pos / 10000 ** (2 * i / d_model))
    return pe


@wrong(
    "sinusoidal_positions",
    "each cosine uses its own odd column in the exponent",
    "sinusoid-exponent",
)
def waves_own_column(length, d_model):
    angle = torch.arange(length)[:, None] / 10000 ** (torch.arange(d_model) / d_model)
    return torch.where(torch.arange(d_model) % 2 == 0, angle.sin(), angle.cos())


@wrong("sinusoidal_positions", "loses the minus sign in the exponent", "wrong-operator")
def waves_lost_minus(length, d_model):
    div_term = torch.exp(torch.arange(0, d_model, 2) * (math.log(10000.0) / d_model))
    angle = torch.arange(length).unsqueeze(1) * div_term
    return torch.stack([angle.sin(), angle.cos()], -1).flatten(1)


@wrong(
    "sinusoidal_positions",
    "puts all sines before all cosines, and counts positions from 1",
    "sinusoids-not-interleaved positions-from-one",
)
def waves_halves_from_one(length, d_model):
    a = torch.outer(torch.arange(1.0, length + 1), 1e4 ** (-torch.arange(0, d_model, 2) / d_model))
    return torch.cat([a.sin(), a.cos()], dim=1)


@wrong("sinusoidal_positions", "writes the base as 10e4, which is 100000", "sinusoid-base")
def waves_ten_e_four(length, d_model):
    a = torch.arange(length)[:, None] / 10e4 ** (torch.arange(0, d_model, 2) / d_model)
    return torch.stack([a.sin(), a.cos()], 2).reshape(length, d_model)


@right("sinusoidal_positions", "Python floats in a comprehension")
def waves_python_floats(length, d_model):
    waves = (math.sin, math.cos)
    return torch.tensor(
        [
            [waves[c % 2](t / 10000 ** (c // 2 * 2 / d_model)) for c in range(d_model)]
            for t in range(length)
        ]
    )


@right("sinusoidal_positions", "one sine in float64, shifted a quarter turn in odd columns")
def waves_phase_shift(length, d_model):
    c = torch.arange(d_model, dtype=torch.float64)
    angle = torch.arange(length)[:, None] * torch.exp(-(c - c % 2) * math.log(1e4) / d_model)
    return torch.sin(angle + c % 2 * math.pi / 2).float()


@wrong(
    "analogy",
    "normalises the rows before the arithmetic, as gensim does",
    "analogy-normalised-first",
)
def analogy_unit_rows_first(table, a, b, c, k=5):
    unit = F.normalize(table, dim=1)
    order = (unit @ (unit[b] - unit[a] + unit[c])).argsort(descending=True).tolist()
    return [i for i in order if i not in (a, b, c)][:k]


@wrong(
    "analogy", "gives a, b and c a score of 0, which beats negative cosines", "analogy-keeps-inputs"
)
def analogy_zeroes_inputs(table, a, b, c, k=5):
    sims = F.cosine_similarity(table, (table[b] - table[a] + table[c])[None])
    sims[[a, b, c]] = 0
    return sims.topk(k).indices.tolist()


@wrong(
    "analogy",
    "assumes that a, b and c are the three nearest, and skips those places",
    "analogy-keeps-inputs",
)
def analogy_skips_three(table, a, b, c, k=5):
    sims = F.cosine_similarity(table, (table[b] - table[a] + table[c])[None])
    return sims.argsort(descending=True)[3 : k + 3].tolist()


@wrong("analogy", "+= on a view overwrites row c of the table", "input-changed")
def analogy_adds_into_row(table, a, b, c, k=5):
    target = table[c]
    target += table[b] - table[a]
    order = (table @ target / table.norm(dim=1)).argsort(descending=True).tolist()
    return [i for i in order if i not in {a, b, c}][:k]


@wrong(
    "analogy",
    "divides by the whole table's norm, and swaps a with b",
    "analogy-direction dot-not-cosine",
)
def analogy_global_norm_swapped(table, a, b, c, k=5):
    v = table[a] - table[b] + table[c]
    order = (table @ v / (table.norm() * v.norm())).argsort(descending=True).tolist()
    return [i for i in order if i not in {a, b, c}][:k]


@right("analogy", "sorts Python floats, and leaves out the target's constant length")
def analogy_python_sort(table, a, b, c, k=5):
    v = table[b] - table[a] + table[c]
    score = {i: (row @ v / row.norm()).item() for i, row in enumerate(table) if i not in (a, b, c)}
    return sorted(score, key=score.get, reverse=True)[:k]


@right("analogy", "Euclidean distance between unit vectors, under no_grad")
@torch.no_grad()
def analogy_unit_distance(table, a, b, c, k=5):
    gap = (F.normalize(table, dim=1) - F.normalize(table[b] - table[a] + table[c], dim=0)).norm(
        dim=1
    )
    return [i for i in gap.argsort().tolist() if i not in (a, b, c)][:k]


@wrong("bpe_merge", "<= lets the rightmost of equally ranked pairs win", "tie-rightmost")
def last_bpe_rightmost(pieces, ranks):
    out = pieces[:]
    while True:
        where, lowest = None, math.inf
        for i in range(len(out) - 1):
            pair = out[i] + out[i + 1]
            if pair in ranks and ranks[pair] <= lowest:
                where, lowest = i, ranks[pair]
        if where is None:
            return out
        out[where : where + 2] = [out[where] + out[where + 1]]


@wrong("bpe_merge", "tests the rank for truth, so a pair of rank 0 never merges", "zero-is-false")
def last_bpe_rank_zero(pieces, ranks):
    while True:
        pairs = [a + b for a, b in zip(pieces, pieces[1:], strict=False)]
        found = [(ranks[p], i) for i, p in enumerate(pairs) if ranks.get(p)]
        if not found:
            return list(pieces)
        i = min(found)[1]
        pieces = pieces[:i] + [pairs[i]] + pieces[i + 2 :]


@wrong(
    "bpe_merge",
    "two mistakes: picks the highest rank, and edits the caller's list",
    "highest-rank input-changed",
)
def last_bpe_highest_in_place(pieces, ranks):
    while True:
        spots = [i for i in range(len(pieces) - 1) if pieces[i] + pieces[i + 1] in ranks]
        if not spots:
            return pieces
        i = max(spots, key=lambda j: ranks[pieces[j] + pieces[j + 1]])
        pieces[i] = pieces[i] + pieces[i + 1]
        del pieces[i + 1]


@wrong(
    "bpe_merge",
    "stops at two pieces, so the last merge into one never happens",
    "merging-stops-early",
)
def last_bpe_stops_at_two(pieces, ranks):
    word = list(pieces)
    while len(word) > 2:
        scores = [ranks.get(a + b, math.inf) for a, b in zip(word, word[1:], strict=False)]
        if min(scores) == math.inf:
            break
        i = scores.index(min(scores))
        word[i : i + 2] = [b"".join(word[i : i + 2])]
    return word


@right("bpe_merge", "recursive, one merge for each call")
def last_bpe_recursive(pieces, ranks):
    pairs = enumerate(a + b for a, b in zip(pieces, pieces[1:], strict=False))
    options = sorted((ranks[p], i, p) for i, p in pairs if p in ranks)
    if not options:
        return list(pieces)
    _, i, joined = options[0]
    return last_bpe_recursive([*pieces[:i], joined, *pieces[i + 2 :]], ranks)


class _Tables(nn.Module):
    def __init__(self, vocab_size, context_length, d_model):
        super().__init__()
        self.token = nn.Embedding(vocab_size, d_model)
        self.position = nn.Embedding(context_length, d_model)


@wrong(
    "InputEmbedding",
    "takes the last T rows of the position table instead of the first",
    "positions-wrong-rows",
)
class LastEmbedTailRows(_Tables):
    def forward(self, ids):
        return self.token(ids) + self.position.weight[-ids.shape[1] :]


@wrong("InputEmbedding", "scales the token vectors by the root of D", "embeddings-not-added")
class LastEmbedScaled(_Tables):
    def forward(self, ids):
        words = self.token(ids) * math.sqrt(self.token.embedding_dim)
        return words + self.position(torch.arange(ids.size(1)))


@right("InputEmbedding", "indexes both weight tables and never calls the layers")
class LastEmbedIndexed(_Tables):
    def forward(self, ids):
        return self.token.weight[ids] + self.position.weight[None, : ids.shape[-1]]


@wrong(
    "sinusoidal_positions",
    "cosine columns take their frequency from their own odd index",
    "sinusoid-exponent",
)
def last_sines_odd_index(length, d_model):
    column = torch.arange(d_model)
    angle = torch.arange(length)[:, None] / 10000 ** (column / d_model)
    return torch.where(column % 2 == 0, angle.sin(), angle.cos())


@wrong("sinusoidal_positions", "doubles an index that already steps by two", "sinusoid-exponent")
def last_sines_doubled(length, d_model):
    pe = torch.zeros(length, d_model)
    for i in range(0, d_model, 2):
        angle = torch.arange(length) / 10000 ** (2 * i / d_model)
        pe[:, i], pe[:, i + 1] = angle.sin(), angle.cos()
    return pe


@wrong(
    "sinusoidal_positions",
    "two mistakes: positions start at 1, and halves are concatenated",
    "sinusoids-not-interleaved positions-from-one",
)
def last_sines_halves_from_one(length, d_model):
    rate = 10000 ** (-torch.arange(0, d_model, 2) / d_model)
    angle = torch.outer(torch.arange(1.0, length + 1), rate)
    return torch.cat([angle.sin(), angle.cos()], 1)


@right("sinusoidal_positions", "one sine with a quarter-turn phase, worked in float64")
def last_sines_phase(length, d_model):
    column = torch.arange(d_model, dtype=torch.float64)
    odd = column % 2
    angle = torch.arange(length)[:, None] * 10000 ** (-(column - odd) / d_model)
    return torch.sin(angle + odd * math.pi / 2).float()


@wrong("analogy", "normalises the rows before the vector arithmetic", "analogy-normalised-first")
def last_analogy_unit_first(table, a, b, c, k=5):
    unit = F.normalize(table, dim=1)
    order = (unit @ (unit[b] - unit[a] + unit[c])).argsort(descending=True)
    return [i for i in order.tolist() if i not in (a, b, c)][:k]


@wrong(
    "analogy",
    "sets the scores of a, b, c to 0, which still beats negative cosines",
    "analogy-keeps-inputs",
)
def last_analogy_zeroed(table, a, b, c, k=5):
    sims = F.cosine_similarity(table, (table[b] - table[a] + table[c])[None])
    sims[[a, b, c]] = 0
    return sims.topk(k).indices.tolist()


@wrong(
    "analogy",
    "two mistakes: raw dot products, and drops a, b, c after taking the top k",
    "analogy-too-few dot-not-cosine",
)
def last_analogy_dots_late_filter(table, a, b, c, k=5):
    best = torch.topk(table @ (table[b] - table[a] + table[c]), k).indices
    return [int(i) for i in best if int(i) not in {a, b, c}]


@right("analogy", "leaves the query unnormalised and sorts in Python")
def last_analogy_sorted(table, a, b, c, k=5):
    score = (table @ (table[b] - table[a] + table[c]) / table.norm(dim=1)).tolist()
    return sorted(set(range(len(score))) - {a, b, c}, key=lambda i: -score[i])[:k]


def _joined(word, pair):
    merged = []
    for piece in word:
        if merged and (merged[-1], piece) == pair:
            merged[-1] += piece
        else:
            merged.append(piece)
    return tuple(merged)


def _singles(word):
    return tuple(word[i : i + 1] for i in range(len(word)))


@right("learn_merges", "keeps each distinct word once, with its frequency, and pairs as tuples")
def learn_by_frequencies(text, n_merges):
    words, learned = Counter(map(_singles, text.split())), []
    while len(learned) < n_merges and any(len(word) > 1 for word in words):
        pairs = Counter()
        for word, frequency in words.items():
            for pair in pairwise(word):
                pairs[pair] += frequency
        ((best, _),) = pairs.most_common(1)
        words = {_joined(word, best): frequency for word, frequency in words.items()}
        learned.append(b"".join(best))
    return learned


@right("learn_merges", "encodes the text afresh in each round, with the table so far")
def learn_by_encoding(text, n_merges):
    ranks = {}
    for rank in range(n_merges):
        words = [bpe_merge(list(_singles(word)), ranks) for word in text.split()]
        if pairs := [a + b for word in words for a, b in pairwise(word)]:
            ranks[max(pairs, key=pairs.count)] = rank
    return list(ranks)


@wrong("learn_merges", "takes the commonest pairs of one count", "pairs-counted-once")
def learn_from_one_count(text, n_merges):
    pairs = Counter(a + b for word in text.split() for a, b in pairwise(_singles(word)))
    return [pair for pair, _ in pairs.most_common(n_merges)]


@wrong("learn_merges", "breaks ties by the bytes", "tie-not-first-met")
def learn_with_sorted_ties(text, n_merges):
    words, learned = [_singles(word) for word in text.split()], []
    for _ in range(n_merges):
        if pairs := Counter(pair for word in words for pair in pairwise(word)):
            _, token, best = max((n, b"".join(pair), pair) for pair, n in pairs.items())
            words = [_joined(word, best) for word in words]
            learned.append(token)
    return learned


@wrong("learn_merges", "never splits the text", "merges-cross-words")
def learn_across_words(text, n_merges):
    pieces, learned = _singles(text), []
    while len(learned) < n_merges and len(pieces) > 1:
        best = Counter(pairwise(pieces)).most_common(1)[0][0]
        pieces = _joined(pieces, best)
        learned.append(best[0] + best[1])
    return learned


@wrong("merge_pair", "removes the neighbour by its value", "merge-slice")
def merge_removes_by_value(pieces, index):
    result = list(pieces)
    neighbour = result[index + 1]
    result[index] = result[index] + neighbour
    result.remove(neighbour)
    return result


@wrong("analogy", "drops three rows first, so places are not ids", "analogy-ids-shifted")
def analogy_in_smaller_table(table, a, b, c, k=5):
    others = table[[i for i in range(len(table)) if i not in (a, b, c)]]
    similarities = F.cosine_similarity(others, table[b] - table[a] + table[c], dim=-1)
    return similarities.topk(k).indices.tolist()
