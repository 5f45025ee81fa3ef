"""Sample answers for chapter 06: multi-head attention."""

import math

import torch
import torch.nn.functional as F
from torch import nn

from answers.registry import right, wrong
from gptref import (
    attention,
    attention_scores,
    causal_mask,
    merge_heads,
    softmax,
    split_heads,
)


@wrong("causal_mask", "True marks the forbidden places", "mask-inverted")
def causal_mask_inverted(length):
    return torch.triu(torch.ones(length, length), diagonal=1).bool()


@wrong("causal_mask", "floats, not booleans", "wrong-dtype")
def causal_mask_float(length):
    return torch.tril(torch.ones(length, length))


@wrong("causal_mask", "leaves out the diagonal", "mask-diagonal")
def causal_mask_strict(length):
    i = torch.arange(length)
    return i[:, None] > i[None, :]


@right("causal_mask", "compares two ranges")
def causal_mask_ranges(length):
    t = torch.arange(length)
    return t <= t.unsqueeze(1)


@right("causal_mask", "nested Python lists")
def causal_mask_lists(length):
    return torch.tensor([[j <= i for j in range(length)] for i in range(length)])


@wrong("split_heads", "reshapes with no transpose", "split-without-transpose")
def split_heads_reshape(x, n_heads):
    B, T, D = x.shape
    return x.reshape(B, n_heads, T, D // n_heads)


@wrong("split_heads", "deals the features out in turn instead of in runs", "heads-interleaved")
def split_heads_strided(x, n_heads):
    return torch.stack([x[..., h::n_heads] for h in range(n_heads)], dim=1)


@wrong("split_heads", "divides with / and so passes a float size", "float-size")
def split_heads_float(x, n_heads):
    batch, length, d_model = x.shape
    return x.view(batch, length, n_heads, d_model / n_heads).transpose(1, 2)


@wrong("split_heads", "stops at (B, T, H, D/H)", "split-axes-order")
def split_heads_unmoved(x, n_heads):
    return x.unflatten(-1, (n_heads, -1))


@right("split_heads", "chunk and stack")
def split_heads_chunks(x, n_heads):
    return torch.stack(x.chunk(n_heads, dim=-1), dim=1)


@right("split_heads", "unflatten and movedim")
def split_heads_unflatten(x, n_heads):
    return x.unflatten(2, (n_heads, -1)).movedim(2, 1)


@wrong("merge_heads", "reshapes with no transpose", "merge-without-transpose")
def merge_heads_reshape(x):
    b, h, t, d = x.size()
    return x.reshape(b, t, h * d)


@wrong(
    "merge_heads",
    "calls view on a transposed tensor, which is not contiguous",
    "view-after-transpose",
)
def merge_heads_view(x):
    return x.transpose(1, 2).view(x.shape[0], x.shape[2], -1)


@wrong("merge_heads", "interleaves the heads' features", "heads-interleaved")
def merge_heads_interleaved(x):
    return x.permute(0, 2, 3, 1).flatten(2)


@right("merge_heads", "unbind and cat")
def merge_heads_cat(x):
    return torch.cat(x.unbind(1), dim=-1)


class Projections(nn.Module):
    """The constructor that the answers whose interest lies in `forward` have in common."""

    def __init__(self, d_model, n_heads, dropout=0.0, qkv_bias=True):
        super().__init__()
        self.d_model, self.n_heads, self.p = d_model, n_heads, dropout
        self.query = nn.Linear(d_model, d_model, bias=qkv_bias)
        self.key = nn.Linear(d_model, d_model, bias=qkv_bias)
        self.value = nn.Linear(d_model, d_model, bias=qkv_bias)
        self.out = nn.Linear(d_model, d_model)
        self.dropout = nn.Dropout(dropout)

    def heads(self, x):
        return [split_heads(f(x), self.n_heads) for f in (self.query, self.key, self.value)]


@wrong("MultiHeadAttention", "splits the heads with no transpose", "split-without-transpose")
class MultiHeadSplitView(Projections):
    def forward(self, x):
        B, T, C = x.shape
        q = self.query(x).view(B, self.n_heads, T, -1)
        k = self.key(x).view(B, self.n_heads, T, -1)
        v = self.value(x).view(B, self.n_heads, T, -1)
        _, w = attention(q, k, v, causal_mask(T))
        return self.out((self.dropout(w) @ v).transpose(1, 2).reshape(B, T, C))


@wrong("MultiHeadAttention", "merges the heads with no transpose", "merge-without-transpose")
class MultiHeadMergeView(Projections):
    def forward(self, x):
        q, k, v = self.heads(x)
        context = self.dropout(attention(q, k, v, causal_mask(x.size(1)))[1]) @ v
        return self.out(context.contiguous().view(x.shape))


@wrong("MultiHeadAttention", "scales by the model's width", "scale-by-model-width")
class MultiHeadModelWidth(Projections):
    def forward(self, x):
        N, L, _ = x.shape
        queries = self.query(x).reshape(N, L, self.n_heads, -1)
        keys = self.key(x).reshape(N, L, self.n_heads, -1)
        values = self.value(x).reshape(N, L, self.n_heads, -1)
        energy = torch.einsum("nqhd,nkhd->nhqk", queries, keys)
        energy = energy.masked_fill(~causal_mask(L), float("-1e20"))
        a = self.dropout(torch.softmax(energy / self.d_model ** (1 / 2), dim=3))
        return self.out(torch.einsum("nhql,nlhd->nqhd", a, values).reshape(N, L, -1))


@wrong("MultiHeadAttention", "does not scale", "scale-missing")
class MultiHeadUnscaled(Projections):
    def forward(self, x):
        future = torch.full((x.shape[1], x.shape[1]), -math.inf).triu(1)
        q, k, v = self.heads(x)
        return self.out(merge_heads(self.dropout(softmax(q @ k.mT + future)) @ v))


@wrong("MultiHeadAttention", "has no mask", "mask-discarded")
class MultiHeadUnmasked(Projections):
    def forward(self, x):
        q, k, v = self.heads(x)
        _, weights = attention(q, k, v)
        weights = self.dropout(weights)
        merged = merge_heads(weights @ v)
        return self.out(merged)


@wrong(
    "MultiHeadAttention",
    "stores an upper triangle and passes it on as 'may attend'",
    "mask-transposed",
)
class MultiHeadUpperTriangle(Projections):
    def __init__(self, d_model, n_heads, dropout=0.0, qkv_bias=True):
        super().__init__(d_model, n_heads, dropout, qkv_bias)
        self.register_buffer("mask", torch.ones(1024, 1024).triu().bool())

    def forward(self, x):
        n = x.shape[1]
        q, k, v = self.heads(x)
        w = attention(q, k, v, self.mask[:n, :n])[1]
        return self.out(merge_heads(self.dropout(w) @ v))


@wrong(
    "MultiHeadAttention", "F.dropout without `training` stays on in eval mode", "dropout-in-eval"
)
class MultiHeadAlwaysDrops(Projections):
    def forward(self, x):
        q, k, v = self.heads(x)
        att = attention_scores(q, k).masked_fill(~causal_mask(q.size(2)), float("-inf"))
        att = F.dropout(F.softmax(att, dim=-1), p=self.p)
        return self.out(merge_heads(att @ v))


@wrong("MultiHeadAttention", "drops the heads' output instead of the weights", "dropout-misplaced")
class MultiHeadDropsOutput(Projections):
    def forward(self, x):
        y, _ = attention(*self.heads(x), mask=causal_mask(x.shape[1]))
        return self.out(merge_heads(self.dropout(y)))


@wrong(
    "MultiHeadAttention",
    "drops the weights, then uses the output made without dropout",
    "dropout-missing",
)
class MultiHeadDropoutUnused(Projections):
    def forward(self, x):
        mask = causal_mask(x.shape[-2])
        output, weights = attention(*self.heads(x), mask)
        weights = self.dropout(weights)
        return self.out(merge_heads(output))


@wrong("MultiHeadAttention", "never applies the output projection", "part-unused")
class MultiHeadNoOut(Projections):
    def forward(self, x):
        mask, results = causal_mask(x.size(1)), []
        q, k, v = self.heads(x)
        for h in range(self.n_heads):
            _, w = attention(q[:, h], k[:, h], v[:, h], mask)
            results.append(self.dropout(w) @ v[:, h])
        return torch.cat(results, dim=-1)


@wrong("MultiHeadAttention", "the key layer never has a bias", "missing-bias")
class MultiHeadNoKeyBias(nn.Module):
    def __init__(self, d_model, n_heads, dropout=0.0, qkv_bias=True):
        super().__init__()
        self.h = n_heads
        self.query = nn.Linear(d_model, d_model, bias=qkv_bias)
        self.key = nn.Linear(d_model, d_model, bias=False)
        self.value = nn.Linear(d_model, d_model, bias=qkv_bias)
        self.out = nn.Linear(d_model, d_model)
        self.drop = nn.Dropout(dropout)

    def forward(self, x):
        q = split_heads(self.query(x), self.h)
        k = split_heads(self.key(x), self.h)
        v = split_heads(self.value(x), self.h)
        w = self.drop(attention(q, k, v, causal_mask(x.shape[1]))[1])
        return self.out(merge_heads(w @ v))


@wrong("MultiHeadAttention", "qkv_bias also decides the bias of `out`", "missing-bias")
class MultiHeadOutBias(nn.Module):
    def __init__(self, d_model, n_heads, dropout=0.0, qkv_bias=True):
        super().__init__()
        self.query, self.key, self.value, self.out = (
            nn.Linear(d_model, d_model, qkv_bias) for _ in range(4)
        )
        self.n, self.rate = n_heads, dropout

    def forward(self, x):
        q, k, v = (split_heads(f(x), self.n) for f in (self.query, self.key, self.value))
        _, w = attention(q, k, v, causal_mask(x.size(1)))
        return self.out(merge_heads(F.dropout(w, self.rate, self.training) @ v))


@wrong("MultiHeadAttention", "hands the job to scaled_dot_product_attention", "uses-builtin")
class MultiHeadFlash(Projections):
    def forward(self, x):
        p = self.p if self.training else 0.0
        y = F.scaled_dot_product_attention(*self.heads(x), dropout_p=p, is_causal=True)
        return self.out(merge_heads(y))


@right("MultiHeadAttention", "loops over the heads, with a dropout call for each")
class MultiHeadLoop(Projections):
    def forward(self, x):
        parts = [f(x).chunk(self.n_heads, -1) for f in (self.query, self.key, self.value)]
        results = []
        for q, k, v in zip(*parts, strict=True):
            _, w = attention(q, k, v, causal_mask(x.shape[1]))
            results.append(self.dropout(w) @ v)
        return self.out(torch.cat(results, -1))


@right("MultiHeadAttention", "a stored float mask named `bias`, in nanoGPT's style")
class MultiHeadStoredMask(Projections):
    def __init__(self, d_model, n_heads, dropout=0.0, qkv_bias=True):
        assert d_model % n_heads == 0
        super().__init__(d_model, n_heads, dropout, qkv_bias)
        self.register_buffer("bias", torch.tril(torch.ones(1024, 1024)).view(1, 1, 1024, 1024))

    def forward(self, x):
        B, T, C = x.size()
        q, k, v = self.heads(x)
        att = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(k.size(-1)))
        att = att.masked_fill(self.bias[:, :, :T, :T] == 0, float("-inf"))
        y = self.dropout(F.softmax(att, dim=-1)) @ v
        return self.out(y.transpose(1, 2).contiguous().view(B, T, C))


@right("MultiHeadAttention", "einsum with the heads last, a -1e9 mask and F.dropout")
class MultiHeadEinsum(nn.Module):
    def __init__(self, d_model, n_heads, dropout=0.0, qkv_bias=True):
        super().__init__()
        self.out = nn.Linear(d_model, d_model)
        for name in ("query", "key", "value"):
            setattr(self, name, nn.Linear(d_model, d_model, bias=qkv_bias))
        self.split, self.rate = (n_heads, d_model // n_heads), dropout

    def forward(self, x):
        q, k, v = (f(x).unflatten(-1, self.split) for f in (self.query, self.key, self.value))
        s = torch.einsum("bihd,bjhd->bijh", q, k) / self.split[1] ** 0.5
        s = torch.where(causal_mask(x.shape[1])[:, :, None], s, -1e9)
        w = F.dropout(s.softmax(2), self.rate, self.training)
        return self.out(torch.einsum("bijh,bjhd->bihd", w, v).flatten(2))


@right("MultiHeadAttention", "writes dropout out with torch.rand_like")
class MultiHeadOwnDropout(Projections):
    def forward(self, x):
        q, k, v = self.heads(x)
        _, w = attention(q, k, v, causal_mask(x.shape[1]))
        if self.training and self.p > 0:
            w = w * (torch.rand_like(w) >= self.p) / (1 - self.p)
        return self.out(merge_heads(w @ v))


@right("MultiHeadAttention", "one fused projection, with the heads folded into the batch")
class MultiHeadFused(Projections):
    def forward(self, x):
        layers = (self.query, self.key, self.value)
        bias = None if self.query.bias is None else torch.cat([f.bias for f in layers])
        qkv = F.linear(x, torch.cat([f.weight for f in layers]), bias)
        q, k, v = (split_heads(t, self.n_heads).flatten(0, 1) for t in qkv.chunk(3, -1))
        future = x.new_full((x.size(1), x.size(1)), -math.inf).triu(1)
        w = torch.baddbmm(future, q, k.mT, alpha=q.size(-1) ** -0.5).softmax(-1)
        return self.out(merge_heads(self.dropout(w).bmm(v).unflatten(0, (-1, self.n_heads))))


class FourLinears(nn.Module):
    def __init__(self, d_model, n_heads, dropout=0.0, qkv_bias=True):
        super().__init__()
        self.h, self.dk, self.p = n_heads, d_model // n_heads, dropout
        self.query = nn.Linear(d_model, d_model, bias=qkv_bias)
        self.key = nn.Linear(d_model, d_model, bias=qkv_bias)
        self.value = nn.Linear(d_model, d_model, bias=qkv_bias)
        self.out = nn.Linear(d_model, d_model)

    def qkv(self, x):
        return self.query(x), self.key(x), self.value(x)


@wrong(
    "MultiHeadAttention", "splits the heads with a view and no transpose", "split-without-transpose"
)
class HeadsViewOnly(FourLinears):
    def forward(self, x):
        B, T, C = x.size()
        q, k, v = (t.view(B, self.h, T, self.dk) for t in self.qkv(x))
        att = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(k.size(-1)))
        att = att.masked_fill(torch.ones(T, T).tril() == 0, float("-inf"))
        att = F.dropout(F.softmax(att, dim=-1), self.p, self.training)
        y = (att @ v).transpose(1, 2).contiguous().view(B, T, C)
        return self.out(y)


@wrong("MultiHeadAttention", "merges the heads without transposing back", "merge-without-transpose")
class HeadsMergeByView(FourLinears):
    def forward(self, x):
        B, T, C = x.size()
        q, k, v = (t.view(B, T, self.h, self.dk).transpose(1, 2) for t in self.qkv(x))
        att = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(k.size(-1)))
        att = att.masked_fill(torch.ones(T, T).tril() == 0, float("-inf"))
        att = F.dropout(F.softmax(att, dim=-1), self.p, self.training)
        y = (att @ v).contiguous().view(B, T, C)
        return self.out(y)


@wrong("MultiHeadAttention", "scales by d_model", "scale-by-model-width")
class HeadsModelWidthScale(FourLinears):
    def forward(self, x):
        queries, keys, values = self.qkv(x)
        steps = torch.arange(x.shape[1])
        heads = []
        for i in range(self.h):
            part = slice(i * self.dk, (i + 1) * self.dk)
            scores = queries[..., part] @ keys[..., part].mT / math.sqrt(x.shape[-1])
            weights = torch.where(steps[:, None] >= steps, scores, -1e9).softmax(dim=-1)
            heads.append(F.dropout(weights, self.p, self.training) @ values[..., part])
        return self.out(torch.cat(heads, dim=-1))


@wrong("MultiHeadAttention", "F.dropout is not told the mode", "dropout-in-eval")
class HeadsDropInEval(FourLinears):
    def forward(self, x):
        n = x.shape[1]
        q, k, v = (t.unflatten(-1, (self.h, self.dk)) for t in self.qkv(x))
        sim = torch.einsum("bihd,bjhd->bhij", q, k) / self.dk**0.5
        future = torch.ones(n, n, dtype=torch.bool).triu(1)
        w = sim.masked_fill(future, -torch.inf).softmax(-1)
        w = F.dropout(w, self.p)
        return self.out(torch.einsum("bhij,bjhd->bihd", w, v).flatten(2))


@wrong("MultiHeadAttention", "lets each token see the next one", "mask-diagonal")
class HeadsPeekOneAhead(FourLinears):
    def forward(self, x):
        n = x.shape[1]
        q, k, v = (t.unflatten(-1, (self.h, self.dk)) for t in self.qkv(x))
        sim = torch.einsum("bihd,bjhd->bhij", q, k) / self.dk**0.5
        future = torch.ones(n, n, dtype=torch.bool).triu(2)
        w = sim.masked_fill(future, -torch.inf).softmax(-1)
        w = F.dropout(w, self.p, training=self.training)
        return self.out(torch.einsum("bhij,bjhd->bihd", w, v).flatten(2))


@wrong("MultiHeadAttention", "a head takes every H-th feature", "heads-interleaved")
class HeadsStrided(FourLinears):
    def forward(self, x):
        queries, keys, values = self.qkv(x)
        steps = torch.arange(x.shape[1])
        heads = []
        for i in range(self.h):
            part = slice(i, None, self.h)
            scores = queries[..., part] @ keys[..., part].mT / math.sqrt(self.dk)
            weights = torch.where(steps[:, None] >= steps, scores, -1e9).softmax(dim=-1)
            heads.append(F.dropout(weights, self.p, self.training) @ values[..., part])
        return self.out(torch.cat(heads, dim=-1))


@wrong("MultiHeadAttention", "also drops the output, as nanoGPT does", "dropout-misplaced")
class HeadsResidDropout(FourLinears):
    def forward(self, x):
        B, T, C = x.size()
        q, k, v = (t.view(B, T, self.h, self.dk).transpose(1, 2) for t in self.qkv(x))
        att = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(k.size(-1)))
        att = att.masked_fill(torch.ones(T, T).tril() == 0, float("-inf"))
        att = F.dropout(F.softmax(att, dim=-1), self.p, self.training)
        y = (att @ v).transpose(1, 2).contiguous().view(B, T, C)
        return F.dropout(self.out(y), self.p, self.training)


@wrong("MultiHeadAttention", "drops each head's output, not its weights", "dropout-misplaced")
class HeadsDropContext(FourLinears):
    def forward(self, x):
        queries, keys, values = self.qkv(x)
        steps = torch.arange(x.shape[1])
        heads = []
        for i in range(self.h):
            part = slice(i * self.dk, (i + 1) * self.dk)
            scores = queries[..., part] @ keys[..., part].mT / math.sqrt(self.dk)
            weights = torch.where(steps[:, None] >= steps, scores, -1e9).softmax(dim=-1)
            heads.append(F.dropout(weights @ values[..., part], self.p, self.training))
        return self.out(torch.cat(heads, dim=-1))


@wrong("MultiHeadAttention", "hand-written dropout without the 1 / (1 - p)", "dropout-misplaced")
class HeadsDropUnscaled(FourLinears):
    def forward(self, x):
        n = x.shape[1]
        q, k, v = (t.unflatten(-1, (self.h, self.dk)) for t in self.qkv(x))
        sim = torch.einsum("bihd,bjhd->bhij", q, k) / self.dk**0.5
        future = torch.ones(n, n, dtype=torch.bool).triu(1)
        w = sim.masked_fill(future, -torch.inf).softmax(-1)
        if self.training:
            w = w * (torch.rand_like(w) >= self.p)
        return self.out(torch.einsum("bhij,bjhd->bihd", w, v).flatten(2))


@wrong("MultiHeadAttention", "drops scores before the mask and softmax", "dropout-misplaced")
class HeadsDropScores(FourLinears):
    def forward(self, x):
        n = x.shape[1]
        q, k, v = (t.unflatten(-1, (self.h, self.dk)) for t in self.qkv(x))
        sim = torch.einsum("bihd,bjhd->bhij", q, k) / self.dk**0.5
        sim = F.dropout(sim, self.p, self.training)
        future = torch.ones(n, n, dtype=torch.bool).triu(1)
        w = sim.masked_fill(future, -torch.inf).softmax(-1)
        return self.out(torch.einsum("bhij,bjhd->bihd", w, v).flatten(2))


@wrong("MultiHeadAttention", "its stored mask covers only 512 tokens", "mask-too-short")
class HeadsShortBuffer(FourLinears):
    def __init__(self, d_model, n_heads, dropout=0.0, qkv_bias=True):
        super().__init__(d_model, n_heads, dropout, qkv_bias)
        self.register_buffer("bias", torch.ones(512, 512).tril())

    def forward(self, x):
        B, T, C = x.size()
        q, k, v = (t.view(B, T, self.h, self.dk).transpose(1, 2) for t in self.qkv(x))
        att = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(k.size(-1)))
        att = att.masked_fill(self.bias[:T, :T] == 0, float("-inf"))
        att = F.dropout(F.softmax(att, dim=-1), self.p, self.training)
        y = (att @ v).transpose(1, 2).contiguous().view(B, T, C)
        return self.out(y)


@wrong(
    "MultiHeadAttention",
    "keeps the mask of its first input for all later ones",
    "state-between-calls",
)
class HeadsFirstMaskCached(FourLinears):
    def __init__(self, d_model, n_heads, dropout=0.0, qkv_bias=True):
        super().__init__(d_model, n_heads, dropout, qkv_bias)
        self.future = None

    def forward(self, x):
        n = x.shape[1]
        q, k, v = (t.unflatten(-1, (self.h, self.dk)) for t in self.qkv(x))
        sim = torch.einsum("bihd,bjhd->bhij", q, k) / self.dk**0.5
        if self.future is None:
            self.future = torch.ones(n, n, dtype=torch.bool).triu(1)
        w = sim.masked_fill(self.future, -torch.inf).softmax(-1)
        w = F.dropout(w, self.p, training=self.training)
        return self.out(torch.einsum("bhij,bjhd->bihd", w, v).flatten(2))


@wrong("MultiHeadAttention", "qkv_bias also removes the bias of out", "missing-bias")
class HeadsOutBiasFollowsFlag(FourLinears):
    def __init__(self, d_model, n_heads, dropout=0.0, qkv_bias=True):
        super().__init__(d_model, n_heads, dropout, qkv_bias)
        self.out = nn.Linear(d_model, d_model, bias=qkv_bias)

    def forward(self, x):
        queries, keys, values = self.qkv(x)
        steps = torch.arange(x.shape[1])
        heads = []
        for i in range(self.h):
            part = slice(i * self.dk, (i + 1) * self.dk)
            scores = queries[..., part] @ keys[..., part].mT / math.sqrt(self.dk)
            weights = torch.where(steps[:, None] >= steps, scores, -1e9).softmax(dim=-1)
            heads.append(F.dropout(weights, self.p, self.training) @ values[..., part])
        return self.out(torch.cat(heads, dim=-1))


@wrong("MultiHeadAttention", "attends to the future only, and never applies out", "part-unused")
class HeadsMaskBackwardsNoOut(FourLinears):
    def forward(self, x):
        queries, keys, values = self.qkv(x)
        steps = torch.arange(x.shape[1])
        heads = []
        for i in range(self.h):
            part = slice(i * self.dk, (i + 1) * self.dk)
            scores = queries[..., part] @ keys[..., part].mT / math.sqrt(self.dk)
            weights = torch.where(steps[:, None] <= steps, scores, -1e9).softmax(dim=-1)
            heads.append(F.dropout(weights, self.p, self.training) @ values[..., part])
        return torch.cat(heads, dim=-1)


@wrong(
    "MultiHeadAttention",
    "neither scales the scores nor applies dropout",
    "scale-missing dropout-missing",
)
class HeadsUnscaledNoDropout(FourLinears):
    def forward(self, x):
        n = x.shape[1]
        q, k, v = (t.unflatten(-1, (self.h, self.dk)) for t in self.qkv(x))
        sim = torch.einsum("bihd,bjhd->bhij", q, k)
        future = torch.ones(n, n, dtype=torch.bool).triu(1)
        w = sim.masked_fill(future, -torch.inf).softmax(-1)
        return self.out(torch.einsum("bhij,bjhd->bihd", w, v).flatten(2))


@wrong("MultiHeadAttention", "squeeze removes a batch or token axis of size 1", "size-one-axis")
class HeadsSqueezed(FourLinears):
    def forward(self, x):
        B, T, C = x.size()
        q, k, v = (t.view(B, T, self.h, self.dk).transpose(1, 2) for t in self.qkv(x))
        att = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(k.size(-1)))
        att = att.masked_fill(torch.ones(T, T).tril() == 0, float("-inf"))
        att = F.dropout(F.softmax(att, dim=-1), self.p, self.training)
        y = (att @ v).transpose(1, 2).contiguous().view(B, T, C)
        return self.out(y).squeeze()


@right("MultiHeadAttention", "a loop over heads, each with its own dropout call")
class HeadsSliceLoop(FourLinears):
    def forward(self, x):
        queries, keys, values = self.qkv(x)
        steps = torch.arange(x.shape[1])
        heads = []
        for i in range(self.h):
            part = slice(i * self.dk, (i + 1) * self.dk)
            scores = queries[..., part] @ keys[..., part].mT / math.sqrt(self.dk)
            weights = torch.where(steps[:, None] >= steps, scores, -1e9).softmax(dim=-1)
            heads.append(F.dropout(weights, self.p, self.training) @ values[..., part])
        return self.out(torch.cat(heads, dim=-1))


@right("MultiHeadAttention", "a persistent (1, 1, 1024, 1024) float buffer named bias")
class HeadsFloatBuffer(FourLinears):
    def __init__(self, d_model, n_heads, dropout=0.0, qkv_bias=True):
        super().__init__(d_model, n_heads, dropout, qkv_bias)
        self.register_buffer("bias", torch.ones(1, 1, 1024, 1024).tril())

    def forward(self, x):
        B, T, C = x.size()
        q, k, v = (t.view(B, T, self.h, self.dk).transpose(1, 2) for t in self.qkv(x))
        att = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(k.size(-1)))
        att = att.masked_fill(self.bias[:, :, :T, :T] == 0, float("-inf"))
        att = F.dropout(F.softmax(att, dim=-1), self.p, self.training)
        y = (att @ v).transpose(1, 2).contiguous().view(B, T, C)
        return self.out(y)


@right("MultiHeadAttention", "an additive mask kept as a plain attribute")
class HeadsAdditiveAttribute(FourLinears):
    def __init__(self, d_model, n_heads, dropout=0.0, qkv_bias=True):
        super().__init__(d_model, n_heads, dropout, qkv_bias)
        self.penalty = torch.full((1024, 1024), -math.inf).triu(1)

    def forward(self, x):
        n = x.shape[1]
        q, k, v = (t.unflatten(-1, (self.h, self.dk)) for t in self.qkv(x))
        sim = torch.einsum("bihd,bjhd->bhij", q, k) / self.dk**0.5
        w = (sim + self.penalty[:n, :n]).softmax(-1)
        w = F.dropout(w, self.p, training=self.training)
        return self.out(torch.einsum("bhij,bjhd->bihd", w, v).flatten(2))


@right("MultiHeadAttention", "hand-written dropout with rand_like")
class HeadsHandDropout(FourLinears):
    def forward(self, x):
        n = x.shape[1]
        q, k, v = (t.unflatten(-1, (self.h, self.dk)) for t in self.qkv(x))
        sim = torch.einsum("bihd,bjhd->bhij", q, k) / self.dk**0.5
        future = torch.ones(n, n, dtype=torch.bool).triu(1)
        w = sim.masked_fill(future, -torch.inf).softmax(-1)
        if self.training and 0 < self.p < 1:
            w = w * (torch.rand_like(w) >= self.p) / (1 - self.p)
        elif self.training and self.p == 1:
            w = w * 0
        return self.out(torch.einsum("bhij,bjhd->bihd", w, v).flatten(2))


@right("MultiHeadAttention", "in-place dropout on a clone of the weights")
class HeadsInplaceOnClone(FourLinears):
    def __init__(self, d_model, n_heads, dropout=0.0, qkv_bias=True):
        super().__init__(d_model, n_heads, dropout, qkv_bias)
        self.drop = nn.Dropout(dropout, inplace=True)

    def forward(self, x):
        B, T, C = x.size()
        q, k, v = (t.view(B, T, self.h, self.dk).transpose(1, 2) for t in self.qkv(x))
        att = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(k.size(-1)))
        att = att.masked_fill(torch.ones(T, T).tril() == 0, float("-inf"))
        att = self.drop(F.softmax(att, dim=-1).clone())
        y = (att @ v).transpose(1, 2).contiguous().view(B, T, C)
        return self.out(y)


@right("MultiHeadAttention", "lays the weights out as (keys, queries), and calls no layer")
class HeadsKeysByQueries(FourLinears):
    def forward(self, x):
        n = x.shape[1]
        projected = [F.linear(x, f.weight, f.bias) for f in (self.query, self.key, self.value)]
        q, k, v = (t.unflatten(-1, (self.h, self.dk)) for t in projected)
        sim = torch.einsum("bihd,bjhd->bhji", q, k) / self.dk**0.5
        future = torch.ones(n, n, dtype=torch.bool).tril(-1)
        w = sim.masked_fill(future, -torch.inf).softmax(-2)
        w = F.dropout(w, self.p, training=self.training)
        y = torch.einsum("bhji,bjhd->bihd", w, v).flatten(2)
        return F.linear(y, self.out.weight, self.out.bias)


@right("MultiHeadAttention", "folds the heads into the batch, and keeps its last weights")
class HeadsFoldedIntoBatch(FourLinears):
    def forward(self, x):
        B, T, C = x.size()
        q, k, v = (t.view(B, T, self.h, -1).transpose(1, 2).flatten(0, 1) for t in self.qkv(x))
        att = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(k.size(-1)))
        att = att.masked_fill(torch.ones(T, T).tril() == 0, float("-inf"))
        att = F.dropout(F.softmax(att, dim=-1), self.p, self.training)
        y = torch.bmm(att, v).view(B, self.h, T, -1).transpose(1, 2).contiguous().view(B, T, C)
        self.attn = att.detach()
        return self.out(y)


@right("MultiHeadAttention", "grows a cached mask when a longer input arrives")
class HeadsGrowingMask(FourLinears):
    def __init__(self, d_model, n_heads, dropout=0.0, qkv_bias=True):
        super().__init__(d_model, n_heads, dropout, qkv_bias)
        self.future = torch.zeros(0, 0, dtype=torch.bool)

    def forward(self, x):
        n = x.shape[1]
        q, k, v = (t.unflatten(-1, (self.h, self.dk)) for t in self.qkv(x))
        sim = torch.einsum("bihd,bjhd->bhij", q, k) / self.dk**0.5
        if len(self.future) < n:
            self.future = torch.ones(n, n, dtype=torch.bool).triu(1)
        w = sim.masked_fill(self.future[:n, :n], -torch.inf).softmax(-1)
        w = F.dropout(w, self.p, training=self.training)
        return self.out(torch.einsum("bhij,bjhd->bihd", w, v).flatten(2))


@wrong(
    "causal_mask",
    "negates triu with its default diagonal, so no token sees itself",
    "mask-diagonal",
)
def last_mask_negated(length):
    return ~torch.ones(length, length).triu().bool()


@wrong(
    "split_heads",
    "unflattens as (width, heads), so heads are interleaved features",
    "heads-interleaved",
)
def last_split_interleaved(x, n_heads):
    return x.unflatten(-1, (-1, n_heads)).permute(0, 3, 1, 2)


@wrong(
    "merge_heads",
    "drops the result of transpose, so heads and tokens are mixed",
    "merge-without-transpose",
)
def last_merge_dropped(x):
    b, h, t, d = x.shape
    x.transpose(1, 2)
    return x.contiguous().view(b, t, h * d)


@right("merge_heads", "concatenates unbound heads")
def last_merge_unbind(x):
    return torch.cat(x.unbind(1), -1)


class _Heads(nn.Module):
    def __init__(self, d_model, n_heads, dropout=0.0, qkv_bias=True):
        super().__init__()
        self.h, self.p = n_heads, dropout
        self.query = nn.Linear(d_model, d_model, bias=qkv_bias)
        self.key = nn.Linear(d_model, d_model, bias=qkv_bias)
        self.value = nn.Linear(d_model, d_model, bias=qkv_bias)
        self.out = nn.Linear(d_model, d_model)

    def qkv(self, x):
        return [split_heads(f(x), self.h) for f in (self.query, self.key, self.value)]

    def drop(self, x):
        return F.dropout(x, self.p, self.training)


@wrong(
    "MultiHeadAttention",
    "builds nn.Dropout inside forward, so it stays on in eval mode",
    "dropout-in-eval",
)
class LastHeadsFreshDropout(_Heads):
    def forward(self, x):
        q, k, v = self.qkv(x)
        s = (q @ k.mT / q.size(-1) ** 0.5).masked_fill(~causal_mask(x.size(1)), -math.inf)
        return self.out(merge_heads(nn.Dropout(self.p)(s.softmax(-1)) @ v))


@wrong(
    "MultiHeadAttention",
    "drops scores before the mask and softmax instead of weights",
    "dropout-misplaced",
)
class LastHeadsDropScores(_Heads):
    def forward(self, x):
        q, k, v = self.qkv(x)
        s = self.drop(q @ k.mT / math.sqrt(q.size(-1)))
        w = s.masked_fill(~causal_mask(x.size(1)), -math.inf).softmax(-1)
        return self.out((w @ v).transpose(1, 2).flatten(2))


@wrong(
    "MultiHeadAttention",
    "two mistakes: scales by root D, and merges without a transpose",
    "merge-without-transpose scale-by-model-width",
)
class LastHeadsScaleMerge(_Heads):
    def forward(self, x):
        B, T, D = x.shape
        q, k, v = self.qkv(x)
        s = q @ k.mT / D**0.5 + torch.full((T, T), -math.inf).triu(1)
        return self.out((self.drop(s.softmax(-1)) @ v).reshape(B, T, D))


@wrong(
    "MultiHeadAttention",
    "hand-made dropout does not rescale the weights it keeps",
    "dropout-misplaced",
)
class LastHeadsNoRescale(_Heads):
    def forward(self, x):
        q, k, v = self.qkv(x)
        _, w = attention(q, k, v, causal_mask(x.shape[1]))
        if self.training:
            w = w * (torch.rand_like(w) >= self.p)
        return self.out(merge_heads(w @ v))


@wrong(
    "MultiHeadAttention",
    "caches the first call's mask, so a later longer input fails",
    "state-between-calls",
)
class LastHeadsStaleMask(_Heads):
    mask = None

    def forward(self, x):
        t = x.shape[1]
        if self.mask is None:
            self.mask = torch.ones(t, t).tril().bool()
        q, k, v = self.qkv(x)
        _, w = attention(q, k, v, self.mask[:t, :t])
        return self.out(merge_heads(self.drop(w) @ v))


@wrong(
    "MultiHeadAttention",
    "two mistakes: out follows qkv_bias, and dropout is on the output",
    "missing-bias dropout-misplaced",
)
class LastHeadsBiasLateDrop(_Heads):
    def __init__(self, d_model, n_heads, dropout=0.0, qkv_bias=True):
        super().__init__(d_model, n_heads, dropout, qkv_bias)
        self.out = nn.Linear(d_model, d_model, bias=qkv_bias)

    def forward(self, x):
        y, _ = attention(*self.qkv(x), causal_mask(x.shape[1]))
        return self.drop(self.out(merge_heads(y)))


@right("MultiHeadAttention", "hand-made inverted dropout, and einsum with heads last")
class LastHeadsBernoulli(_Heads):
    def forward(self, x):
        q, k, v = (f(x).unflatten(-1, (self.h, -1)) for f in (self.query, self.key, self.value))
        s = torch.einsum("bihd,bjhd->bijh", q, k) / q.shape[-1] ** 0.5
        t = torch.arange(x.shape[1], device=x.device)
        w = s.masked_fill((t[:, None] < t)[..., None], -math.inf).softmax(2)
        if self.training and self.p:
            keep = torch.bernoulli(torch.full_like(w, 1 - self.p))
            w = w * keep / (1 - self.p) if self.p < 1 else w * 0
        return self.out(torch.einsum("bijh,bjhd->bihd", w, v).flatten(2))


@right("MultiHeadAttention", "loops over heads and sums each one's slice of the out weights")
class LastHeadsSummed(_Heads):
    def forward(self, x):
        q, k, v = self.qkv(x)
        total = self.out.bias
        for h, columns in enumerate(self.out.weight.chunk(self.h, 1)):
            _, w = attention(q[:, h], k[:, h], v[:, h], causal_mask(x.shape[1]))
            total = total + self.drop(w) @ v[:, h] @ columns.T
        return total


@right("per_head_updates", "silences the others, and runs the projection for each head")
def updates_by_silencing(heads, weight):
    results = []
    for h in range(heads.shape[1]):
        alone = torch.zeros_like(heads)
        alone[:, h] = heads[:, h]
        results.append(F.linear(alone.transpose(1, 2).flatten(2), weight))
    return torch.stack(results, dim=1)


@right("per_head_updates", "einsum")
def updates_by_einsum(heads, weight):
    return torch.einsum("bhtf,ohf->bhto", heads, weight.view(len(weight), heads.shape[1], -1))


@wrong("per_head_updates", "cuts the weight into rows", "head-takes-weight-rows")
def updates_from_rows(heads, weight):
    parts = weight.chunk(heads.shape[1])
    return torch.stack([heads[:, h] @ part for h, part in enumerate(parts)], dim=1)


@wrong("per_head_updates", "views the weight as (H, D, D/H)", "weight-poured")
def updates_from_a_view(heads, weight):
    return torch.einsum("bhtf,hof->bhto", heads, weight.view(heads.shape[1], len(weight), -1))


@wrong("per_head_updates", "gives every head the first columns", "head-meets-wrong-inputs")
def updates_from_first_columns(heads, weight):
    return F.linear(heads, weight[:, : heads.shape[-1]])


@wrong("merge_heads", "hstack joins along the tokens", "heads-not-joined")
def merge_by_hstack(x):
    return torch.hstack([x[:, head] for head in range(x.shape[1])])
