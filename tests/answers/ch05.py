"""Sample answers for chapter 05: softmax and attention."""

import math

import torch
import torch.nn.functional as F
from torch import nn

from answers.registry import right, wrong
from gptref import (
    attention,
    attention_scores,
    pairwise_dots,
    softmax,
)


@wrong("softmax", "unstable: subtracts nothing", "softmax-unstable")
def softmax_naive(x, dim=-1):
    return torch.exp(x) / torch.exp(x).sum(dim=dim, keepdim=True)


@wrong(
    "softmax", "subtracts the whole tensor's maximum, so low rows underflow", "softmax-wrong-shift"
)
def softmax_global_max(x, dim=-1):
    e_x = torch.exp(x - x.max())
    return e_x / e_x.sum(dim, keepdim=True)


@wrong("softmax", "ignores dim and always uses the last axis", "softmax-dim-ignored")
def softmax_last_axis(x, dim=-1):
    e = (x - x.amax(-1, keepdim=True)).exp()
    return e / e.sum(-1, keepdim=True)


@wrong("softmax", "sums without keepdim", "keepdim-missing")
def softmax_no_keepdim(x, dim=-1):
    shifted = x - x.amax(dim=dim, keepdim=True)
    numerator = shifted.exp()
    denominator = numerator.sum(dim=dim)
    return numerator / denominator


@wrong("softmax", "subtracts the (values, indices) pair that max returns", "values-and-indices")
def softmax_max_tuple(x, dim=-1):
    z = torch.exp(x - torch.max(x, dim=dim, keepdim=True))
    return z / torch.sum(z, dim=dim, keepdim=True)


@wrong("softmax", "subtracts the mean, which fails for -inf and wide rows", "softmax-wrong-shift")
def softmax_mean(x, dim=-1):
    w = (x - x.mean(dim, keepdim=True)).exp()
    return w / w.sum(dim, keepdim=True)


@wrong("softmax", "clamps the scores to avoid overflow", "softmax-clamped")
def softmax_clamped(x, dim=-1):
    safe = x.clamp(-80, 80).exp()
    return safe.div(safe.sum(dim, True))


@wrong("softmax", "shifts the caller's tensor in place", "input-changed")
def softmax_in_place(x, dim=-1):
    x -= x.amax(dim, keepdim=True)
    return x.exp() / x.exp().sum(dim, keepdim=True)


@wrong("softmax", "hands the job to log_softmax", "uses-builtin")
def softmax_builtin(x, dim=-1):
    return x.log_softmax(dim).exp()


@wrong("softmax", "hands the job to gptref.softmax", "uses-reference")
def softmax_borrowed(x, dim=-1):
    return softmax(x, dim)


@right("softmax", "logsumexp")
def softmax_logsumexp(x, dim=-1):
    return torch.exp(x - torch.logsumexp(x, dim, keepdim=True))


@right("softmax", "moves the axis to the front and detaches the maximum")
def softmax_moved(x, dim=-1):
    y = x.movedim(dim, 0)
    e = (y - y.max(0).values.detach()).exp()
    return (e / e.sum(0)).movedim(0, dim)


@wrong("attend_one", "torch.tensor on the list of scores cuts the gradient", "gradient-cut")
def attend_one_cut(query, keys, values):
    scores = torch.tensor([(query @ key).item() for key in keys])
    return softmax(scores / math.sqrt(len(query))) @ values


@wrong("attend_one", "does not scale", "scale-missing")
def attend_one_unscaled(query, keys, values):
    return torch.softmax(keys @ query, 0) @ values


@wrong("attend_one", "scales by the root of the number of keys", "scale-wrong-size")
def attend_one_len_keys(query, keys, values):
    weights = softmax(torch.stack([query.dot(key) / len(keys) ** 0.5 for key in keys]))
    return (weights[:, None] * values).sum(0)


@right("attend_one", "Python loops and the built-in sum")
def attend_one_loop(query, keys, values):
    weights = softmax(torch.stack([query @ key / len(query) ** 0.5 for key in keys]))
    return sum(w * v for w, v in zip(weights, values, strict=True))


@right("attend_one", "einsum twice")
def attend_one_einsum(query, keys, values):
    s = torch.einsum("d,td->t", query, keys) / math.sqrt(query.numel())
    return torch.einsum("t,tv->v", s.softmax(0), values)


@wrong("attention_scores", "divides by dk, with no root", "scale-without-root")
def attention_scores_no_root(q, k):
    return pairwise_dots(q, k) / q.shape[-1]


@wrong("attention_scores", "takes dk from axis 1, which in a batch counts tokens", "wrong-axis")
def attention_scores_axis_one(q, k):
    d_k = k.shape[1]
    return q @ k.mT / d_k**0.5


@wrong("attention_scores", "multiplies by sqrt(dk)", "scale-multiplied")
def attention_scores_multiplied(q, k):
    return torch.matmul(q, k.transpose(-1, -2)) * k.size(-1) ** 0.5


@right("attention_scores", "scales q and k each by the fourth root")
def attention_scores_fourth_root(q, k):
    s = q.size(-1) ** -0.25
    return (q * s) @ (k * s).mT


@right("attention_scores", "einsum, divided in place by a tensor's root")
def attention_scores_einsum(q, k):
    scores = torch.einsum("...qd,...kd->...qk", q, k)
    scores /= torch.sqrt(torch.tensor(k.shape[-1], dtype=torch.float32))
    return scores


@wrong("attention", "the mask is inverted", "mask-inverted")
def attention_inverted(q, k, v, mask=None):
    scores = attention_scores(q, k)
    if mask is not None:
        scores = scores.masked_fill(mask, -math.inf)
    weights = softmax(scores)
    return weights @ v, weights


@wrong("attention", "discards masked_fill's result", "mask-discarded")
def attention_discarded(q, k, v, mask=None):
    d_k = q.size(-1)
    att = torch.matmul(q, k.transpose(-2, -1)) / math.sqrt(d_k)
    if mask is not None:
        att.masked_fill(mask == 0, float("-inf"))
    att = F.softmax(att, dim=-1)
    return torch.matmul(att, v), att


@wrong("attention", "fills with -1e-9 instead of -1e9", "mask-near-zero")
def attention_tiny_fill(q, k, v, mask=None):
    energy = torch.einsum("...qd,...kd->...qk", q, k) / q.shape[-1] ** 0.5
    if mask is not None:
        energy = torch.where(mask, energy, -1e-9)
    p_attn = energy.softmax(-1)
    return p_attn @ v, p_attn


@wrong("attention", "masks after the softmax and does not renormalise", "mask-after-softmax")
def attention_mask_late(q, k, v, mask=None):
    w = softmax(attention_scores(q, k))
    w = w if mask is None else w * mask
    return w @ v, w


@wrong("attention", "multiplies the scores by the mask", "mask-near-zero")
def attention_mask_multiplied(q, k, v, mask=None):
    keep = 1.0 if mask is None else mask.float()
    alpha = torch.softmax(attention_scores(q, k) * keep, dim=-1)
    return alpha.matmul(v), alpha


@wrong("attention", "softmax over the queries", "softmax-wrong-axis")
def attention_over_queries(q, k, v, mask=None):
    logits = q @ k.mT * k.shape[-1] ** -0.5
    if mask is not None:
        logits.masked_fill_(~mask, -1e9)
    probs = nn.Softmax(dim=-2)(logits)
    return probs @ v, probs


@wrong("attention", "does not scale", "scale-missing")
def attention_unscaled(q, k, v, mask=None):
    s = pairwise_dots(q, k)
    a = softmax(s if mask is None else s.masked_fill(~mask, -torch.inf))
    return a @ v, a


@wrong("attention", "scales twice", "scale-without-root")
def attention_scaled_twice(q, k, v, mask=None):
    scores = attention_scores(q, k)
    if mask is not None:
        scores = scores.where(mask, -math.inf)
    weights = softmax(scores / math.sqrt(k.shape[-1]), dim=-1)
    output = weights @ v
    return output, weights


@wrong("attention", "scales by the width of the values", "scale-wrong-size")
def attention_value_width(q, k, v, mask=None):
    *_, d = v.shape
    bias = 0 if mask is None else torch.where(mask, 0.0, -math.inf)
    w = (q @ k.mT / math.sqrt(d) + bias).softmax(-1)
    return w @ v, w


@wrong("attention", "tests the mask's truth with `if mask`", "tensor-as-condition")
def attention_if_mask(q, k, v, mask=None):
    scores = attention_scores(q, k)
    if mask:
        scores = scores.masked_fill(~mask, -math.inf)
    return softmax(scores) @ v, softmax(scores)


@wrong("attention", "returns (weights, output)", "results-swapped")
def attention_swapped_pair(q, k, v, mask=None):
    z = attention_scores(q, k)
    if mask is not None:
        z = z.masked_fill(mask.logical_not(), -1e30)
    z = z.softmax(dim=-1)
    return z, z @ v


@wrong("attention", "hands the output to scaled_dot_product_attention", "uses-builtin")
def attention_builtin(q, k, v, mask=None):
    scores = attention_scores(q, k)
    if mask is not None:
        scores = scores.masked_fill(~mask, -math.inf)
    return F.scaled_dot_product_attention(q, k, v, attn_mask=mask), scores.softmax(-1)


@right("attention", "einsum and a -1e9 fill")
def attention_einsum(q, k, v, mask=None):
    e = torch.einsum("...id,...jd->...ij", q, k) / math.sqrt(k.size(-1))
    if mask is not None:
        e = e.masked_fill(mask == 0, -1e9)
    a = F.softmax(e, dim=-1)
    return torch.einsum("...ij,...jd->...id", a, v), a


@right("attention", "adds the log of the mask, and normalises by logsumexp")
def attention_log_mask(q, k, v, mask=None):
    s = attention_scores(q, k)
    if mask is not None:
        s = s + mask.to(s.dtype).log()
    w = (s - s.logsumexp(-1, keepdim=True)).exp()
    return w @ v, w


@right("attention", "fills its own scores in place with the dtype's minimum")
def attention_finfo(q, k, v, mask=None):
    sim = (q * q.shape[-1] ** -0.5) @ k.mT
    if mask is not None:
        sim.masked_fill_(~mask, torch.finfo(sim.dtype).min)
    attn = softmax(sim)
    return attn @ v, attn


@wrong("SelfAttention", "leaves the default biases on", "unwanted-bias")
class SelfAttentionBiased(nn.Module):
    def __init__(self, d_model, d_head):
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(d_model, d_head) for _ in range(3))

    def forward(self, x):
        return attention(self.query(x), self.key(x), self.value(x))[0]


@wrong("SelfAttention", "scales by the model's width", "scale-by-model-width")
class SelfAttentionModelWidth(nn.Module):
    def __init__(self, d_model, d_head):
        super().__init__()
        self.key = nn.Linear(d_model, d_head, bias=False)
        self.query = nn.Linear(d_model, d_head, bias=False)
        self.value = nn.Linear(d_model, d_head, bias=False)

    def forward(self, x):
        B, T, C = x.shape
        wei = self.query(x) @ self.key(x).transpose(-2, -1) * C**-0.5
        return F.softmax(wei, dim=-1) @ self.value(x)


@wrong("SelfAttention", "one layer serves as query, key and value", "shared-parameter")
class SelfAttentionShared(nn.Module):
    def __init__(self, d_model, d_head):
        super().__init__()
        self.query = self.key = self.value = nn.Linear(d_model, d_head, bias=False)

    def forward(self, x):
        out, _ = attention(self.query(x), self.key(x), self.value(x))
        return out


@wrong("SelfAttention", "returns the (output, weights) pair", "wrong-type")
class SelfAttentionPair(nn.Module):
    def __init__(self, d_model, d_head):
        super().__init__()
        for name in ("query", "key", "value"):
            setattr(self, name, nn.Linear(d_model, d_head, False))

    def forward(self, x):
        return attention(q=self.query(x), k=self.key(x), v=self.value(x))


@right("SelfAttention", "bmm, and keeps the last weights for plotting")
class SelfAttentionBmm(nn.Module):
    def __init__(self, d_model, d_head):
        super().__init__()
        for name in ("value", "key", "query"):
            self.add_module(name, nn.Linear(d_model, d_head, bias=False))
        self.temperature = math.sqrt(d_head)

    def forward(self, x):
        w = (torch.bmm(self.query(x), self.key(x).mT) / self.temperature).softmax(2)
        self.last_weights = w.detach()
        return torch.bmm(w, self.value(x))


@wrong("softmax", "subtracts the maximum of the whole tensor", "softmax-wrong-shift")
def softmax_one_maximum(x, dim=-1):
    e = torch.exp(x - torch.max(x))
    return e / e.sum(dim, keepdim=True)


@wrong("softmax", "clamps the scores to avoid overflow", "softmax-clamped")
def softmax_clamps_scores(x, dim=-1):
    e = x.clamp(-80, 80).exp()
    return e / e.sum(dim, keepdim=True)


@wrong("softmax", "subtracts the mean, which fails on -inf and on wide rows", "softmax-wrong-shift")
def softmax_centred_on_mean(x, dim=-1):
    e = (x - x.mean(dim, keepdim=True)).exp()
    return e / e.sum(dim, keepdim=True)


@wrong("softmax", "takes the maximum along the last axis, whatever dim is", "softmax-dim-ignored")
def softmax_max_on_last(x, dim=-1):
    e = (x - x.max(-1, keepdim=True).values).exp()
    return e / e.sum(dim, keepdim=True)


@wrong("softmax", "relies on float64, which still overflows at 1000", "softmax-unstable")
def softmax_trusts_double(x, dim=-1):
    e = x.double().exp()
    return (e / e.sum(dim, keepdim=True)).float()


@wrong("softmax", "hands its job to the log_softmax method", "uses-builtin")
def softmax_exp_of_log(x, dim=-1):
    return x.log_softmax(dim).exp()


@wrong(
    "softmax", "subtracts no maximum, and sums without keepdim", "softmax-unstable keepdim-missing"
)
def softmax_naive_dropped_axis(x, dim=-1):
    return torch.exp(x) / torch.exp(x).sum(dim=dim)


@right("softmax", "logsumexp after a detached shift")
def softmax_shifted_logsumexp(x, dim=-1):
    z = x - x.detach().amax(dim, keepdim=True)
    return (z - z.logsumexp(dim, keepdim=True)).exp()


@right("softmax", "moves the axis last and loops over rows")
def softmax_moved_rows(x, dim=-1):
    moved = x.movedim(dim, -1)
    rows = [(r - r.max()).exp() for r in moved.reshape(-1, moved.shape[-1])]
    return torch.stack([r / r.sum() for r in rows]).reshape(moved.shape).movedim(-1, dim)


@right("softmax", "exp_ on its own temporary, and an L1 normalize")
def softmax_l1_normalize(x, dim=-1):
    return F.normalize((x - x.max(dim, keepdim=True)[0]).exp_(), p=1, dim=dim)


@wrong("attention", "fills with -1e-9 in place of -1e9", "mask-near-zero")
def attend_tiny_fill(q, k, v, mask=None):
    scores = torch.matmul(q, k.transpose(-2, -1)) / math.sqrt(q.size(-1))
    if mask is not None:
        scores = scores.masked_fill(mask == 0, -1e-9)
    p_attn = scores.softmax(dim=-1)
    return torch.matmul(p_attn, v), p_attn


@wrong("attention", "fills with -1e4, which very low allowed scores lose to", "mask-too-weak")
def attend_half_precision_fill(q, k, v, mask=None):
    s = q @ k.mT / q.shape[-1] ** 0.5
    w = (s if mask is None else torch.where(mask, s, -1e4)).softmax(-1)
    return w @ v, w


@wrong("attention", "scales by the width of the values", "scale-wrong-size")
def attend_value_width(q, k, v, mask=None):
    s = torch.einsum("...id,...jd->...ij", q, k) * v.shape[-1] ** -0.5
    w = (s if mask is None else s.masked_fill(~mask, -math.inf)).softmax(-1)
    return torch.einsum("...ij,...jd->...id", w, v), w


@wrong("attention", "scales by keys.shape[1], which is dk only without a batch", "wrong-axis")
def attend_shape_one(q, k, v, mask=None):
    s = q @ k.mT
    if mask is not None:
        s.masked_fill_(~mask, -torch.inf)
    w = torch.softmax(s / k.shape[1] ** 0.5, dim=-1)
    return w @ v, w


@wrong("attention", "throws away the result of masked_fill", "mask-discarded")
def attend_fill_discarded(q, k, v, mask=None):
    att = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(k.size(-1)))
    if mask is not None:
        att.masked_fill(mask == 0, float("-inf"))
    att = F.softmax(att, dim=-1)
    return att @ v, att


@wrong(
    "attention",
    "adds (~mask) * -inf, which is nan where attending is allowed",
    "mask-times-infinity",
)
def attend_zero_times_inf(q, k, v, mask=None):
    s = q @ k.mT / math.sqrt(k.shape[-1])
    w = (s if mask is None else s + (~mask) * -math.inf).softmax(-1)
    return w @ v, w


@wrong(
    "attention", "multiplies by the mask, then takes every score of 0 to be masked", "mask-too-wide"
)
def attend_zero_means_masked(q, k, v, mask=None):
    s = q @ k.mT / math.sqrt(k.shape[-1])
    if mask is not None:
        s = s * mask
        s = s.masked_fill(s == 0, -math.inf)
    w = s.softmax(-1)
    return w @ v, w


@wrong(
    "attention", "indexes the scores with the mask, which does not broadcast", "mask-not-broadcast"
)
def attend_boolean_index(q, k, v, mask=None):
    s = q @ k.mT / math.sqrt(k.shape[-1])
    if mask is not None:
        s[~mask] = -math.inf
    return s.softmax(-1) @ v, s.softmax(-1)


@wrong(
    "attention",
    "masks after the softmax without renormalising, and divides by dk",
    "scale-without-root mask-after-softmax",
)
def attend_late_mask_no_root(q, k, v, mask=None):
    w = F.softmax(q @ k.mT / q.size(-1), -1)
    if mask is not None:
        w = w * mask
    return w @ v, w


@wrong(
    "attention",
    "True means forbidden, and the scores are not scaled",
    "scale-missing mask-inverted",
)
def attend_inverted_unscaled(q, k, v, mask=None):
    s = q @ k.mT
    w = (s if mask is None else s.masked_fill(mask, -1e9)).softmax(-1)
    return w @ v, w


@wrong("attention", "returns the scores in place of the weights", "scores-for-weights")
def attend_hands_back_scores(q, k, v, mask=None):
    s = q @ k.mT / math.sqrt(q.size(-1))
    if mask is not None:
        s = s.masked_fill(~mask, -math.inf)
    return s.softmax(-1) @ v, s


@right("attention", "a naive inline softmax")
def attend_plain_exponentials(q, k, v, mask=None):
    s = q @ k.mT / math.sqrt(q.size(-1))
    e = (s if mask is None else s.masked_fill(~mask, -math.inf)).exp()
    w = e / e.sum(-1, keepdim=True)
    return w @ v, w


@right("attention", "adds the log of the mask, and splits the scale between q and k")
def attend_log_mask(q, k, v, mask=None):
    c = q.size(-1) ** -0.25
    s = (q * c) @ (k * c).mT
    w = (s if mask is None else s + mask.float().log()).softmax(-1)
    return w @ v, w


@right("attention", "an additive finfo.min mask, with products by broadcasting")
def attend_additive_finfo(q, k, v, mask=None):
    s = (q.unsqueeze(-2) * k.unsqueeze(-3)).sum(-1) / q.size(-1) ** 0.5
    if mask is not None:
        s = s + (1.0 - mask.to(s.dtype)) * torch.finfo(s.dtype).min
    w = s.softmax(-1)
    return (w.unsqueeze(-1) * v.unsqueeze(-3)).sum(-2), w


@right("attention", "float64 inside, with -1e9 filled in place and logsumexp")
def attend_double_logsumexp(q, k, v, mask=None):
    assert mask is None or mask.dtype == torch.bool
    s = q.double() @ k.double().mT / math.sqrt(k.size(-1))
    if mask is not None:
        s.masked_fill_(mask.logical_not(), -1e9)
    w = (s - s.logsumexp(-1, keepdim=True)).exp().to(v.dtype)
    return w @ v, w


class ThreeLinears(nn.Module):
    def __init__(self, d_model, d_head):
        super().__init__()
        self.query = nn.Linear(d_model, d_head, bias=False)
        self.key = nn.Linear(d_model, d_head, bias=False)
        self.value = nn.Linear(d_model, d_head, bias=False)


@wrong("SelfAttention", "scales by d_model, not d_head", "scale-by-model-width")
class HeadScaledByC(ThreeLinears):
    def forward(self, x):
        B, T, C = x.shape
        wei = self.query(x) @ self.key(x).transpose(-2, -1) * C**-0.5
        return F.softmax(wei, dim=-1) @ self.value(x)


@wrong("SelfAttention", "softmax over axis 1, the queries", "softmax-wrong-axis")
class HeadAxisOne(ThreeLinears):
    def forward(self, x):
        q, k, v = self.query(x), self.key(x), self.value(x)
        return torch.bmm(F.softmax(torch.bmm(q, k.mT) / k.size(2) ** 0.5, dim=1), v)


@wrong("SelfAttention", "unpacks query and key in the wrong order", "query-key-swapped")
class HeadUnpackedKq(ThreeLinears):
    def forward(self, x):
        k, q, v = (f(x) for f in (self.query, self.key, self.value))
        return (q @ k.mT / k.size(-1) ** 0.5).softmax(-1) @ v


@wrong("SelfAttention", "adds up each row of weights, and does not mix", "own-value-only")
class HeadReturnsValues(ThreeLinears):
    def forward(self, x):
        q, k = self.query(x), self.key(x)
        weights = (q @ k.mT / k.size(-1) ** 0.5).softmax(-1)
        return weights.sum(-1, keepdim=True) * self.value(x)


@wrong("SelfAttention", "a wrong einsum index gives each token its own value", "wrong-subscripts")
class HeadEinsumOwnValue(ThreeLinears):
    def forward(self, x):
        s = torch.einsum("bid,bjd->bij", self.query(x), self.key(x)) / self.key.out_features**0.5
        return torch.einsum("bij,bid->bid", s.softmax(-1), self.value(x))


@wrong(
    "SelfAttention",
    "is causal, and makes its values with the key layer",
    "values-not-averaged unwanted-mask",
)
class HeadCausalKeyValues(ThreeLinears):
    def forward(self, x):
        q, k, v = self.query(x), self.key(x), self.key(x)
        s = q @ k.mT / k.size(-1) ** 0.5
        return s.masked_fill(torch.ones_like(s).tril() == 0, -math.inf).softmax(-1) @ v


@right("SelfAttention", "one product with the three weights joined, calling no layer")
class HeadJoinedWeights(ThreeLinears):
    def forward(self, x):
        q, k, v = F.linear(
            x, torch.cat([self.query.weight, self.key.weight, self.value.weight])
        ).chunk(3, -1)
        return (q @ k.mT / k.size(-1) ** 0.5).softmax(-1) @ v


@right("SelfAttention", "loops over the batch and the queries")
class HeadTokenLoop(ThreeLinears):
    def forward(self, x):
        texts = []
        for text in x:
            k, v = self.key(text), self.value(text)
            texts.append(
                torch.stack([(k @ q / len(q) ** 0.5).softmax(0) @ v for q in self.query(text)])
            )
        return torch.stack(texts)


@wrong(
    "softmax",
    "subtracts the global maximum, so rows far below it become NaN",
    "softmax-wrong-shift",
)
def last_softmax_global(x, dim=-1):
    e = (x - x.max()).exp()
    return e / e.sum(dim, keepdim=True)


@wrong("softmax", "takes the maximum over the last axis whatever dim is", "softmax-dim-ignored")
def last_softmax_max_axis(x, dim=-1):
    e = torch.exp(x - x.amax(-1, keepdim=True))
    return e / e.sum(dim, keepdim=True)


@wrong("softmax", "clamps large values instead of subtracting the maximum", "softmax-clamped")
def last_softmax_clamped(x, dim=-1):
    e = x.clamp(max=80).exp()
    return e / e.sum(dim, keepdim=True)


@right("softmax", "detached maximum, with dim moved last and back")
def last_softmax_moved(x, dim=-1):
    z = x.movedim(dim, -1)
    e = (z - z.detach().amax(-1)[..., None]).exp()
    return (e * e.sum(-1)[..., None].reciprocal()).movedim(-1, dim)


@wrong("attention", "scales by the root of the value width", "scale-wrong-size")
def last_attend_value_width(q, k, v, mask=None):
    s = q @ k.mT / v.size(-1) ** 0.5
    w = (s if mask is None else s.where(mask, -math.inf)).softmax(-1)
    return w @ v, w


@wrong("attention", "fills masked scores with -1e-9 instead of -1e9", "mask-near-zero")
def last_attend_tiny_fill(q, k, v, mask=None):
    s = q @ k.mT / math.sqrt(q.shape[-1])
    if mask is not None:
        s = s.masked_fill(mask == 0, -1e-9)
    w = F.softmax(s, dim=-1)
    return w @ v, w


@wrong(
    "attention",
    "two mistakes: divides by dk with no root, and masks after the softmax",
    "scale-without-root mask-after-softmax",
)
def last_attend_late_mask(q, k, v, mask=None):
    w = torch.softmax(torch.einsum("...id,...jd->...ij", q, k) / k.shape[-1], -1)
    if mask is not None:
        w = w * mask
    return w @ v, w


@wrong(
    "attention",
    "masks by multiplying by -inf, so allowed scores get 0 * inf = NaN",
    "mask-times-infinity",
)
def last_attend_inf_product(q, k, v, mask=None):
    s = q @ k.mT * q.shape[-1] ** -0.5
    if mask is not None:
        s = s + (1 - mask.float()) * float("-inf")
    w = s.softmax(-1)
    return w @ v, w


@right("attention", "adds the log of the mask, and scales q and k by a fourth root each")
def last_attend_log_mask(q, k, v, mask=None):
    r = q.shape[-1] ** -0.25
    s = (q * r) @ (k * r).mT
    if mask is not None:
        s = s + mask.to(s.dtype).log()
    w = s.log_softmax(-1).exp()
    return w @ v, w


@right("attention", "keys along rows, and the lowest finite float as the masked score")
def last_attend_transposed(q, k, v, mask=None):
    s = (k @ q.mT).mT / math.sqrt(k.size(-1))
    if mask is not None:
        s = torch.where(mask, s, torch.finfo(s.dtype).min)
    w = s.mT.softmax(-2)
    return (v.mT @ w).mT, w.mT


class _OneHead(nn.Module):
    def __init__(self, d_model, d_head):
        super().__init__()
        for name in ("query", "key", "value"):
            setattr(self, name, nn.Linear(d_model, d_head, bias=False))


@wrong("SelfAttention", "scales by the root of d_model instead of d_head", "scale-by-model-width")
class LastSelfModelWidth(_OneHead):
    def forward(self, x):
        B, T, C = x.shape
        return (self.query(x) @ self.key(x).mT * C**-0.5).softmax(-1) @ self.value(x)


@wrong("SelfAttention", "passes keys as queries and queries as keys", "query-key-swapped")
class LastSelfSwapped(_OneHead):
    def forward(self, x):
        return attention(self.key(x), self.query(x), self.value(x))[0]


@right("SelfAttention", "stacks the three weights for a single product")
class LastSelfStacked(_OneHead):
    def forward(self, x):
        weight = torch.cat([self.query.weight, self.key.weight, self.value.weight])
        return attention(*F.linear(x, weight).chunk(3, -1))[0]


@right("distance_qk", "scales the keys, and puts the extra feature first")
def distance_extra_first(a, b):
    keys = torch.hstack([b.norm(dim=1, keepdim=True) ** 2, b]) * (a.shape[1] + 1) ** 0.5
    return F.pad(2 * a, (1, 0), value=-1.0), keys


@right("distance_qk", "fills in tables, and shares the factor between them")
def distance_shared_factor(a, b):
    width = a.shape[1] + 1
    q, k = torch.ones(len(a), width), torch.zeros(len(b), width)
    q[:, :-1], k[:, :-1], k[:, -1] = a, b, -0.5 * b.square().sum(1)
    factor = math.sqrt(2 * math.sqrt(width))
    return [factor * q, factor * k]


@wrong("distance_qk", "forgets that attention divides", "division-not-undone")
def distance_unscaled(a, b):
    return F.pad(a, (0, 1), value=1.0), torch.hstack([2 * b, -b.square().sum(1, True)])


@wrong("distance_qk", "keeps the query's length and not the key's", "key-length-missing")
def distance_query_length(a, b):
    q = torch.hstack([2 * a, -a.square().sum(1, True)])
    return q * q.shape[1] ** 0.5, F.pad(b, (0, 1), value=1.0)


@wrong("distance_qk", "scores by the distance itself", "distance-sign")
def distance_farthest(a, b):
    k = torch.hstack([-2 * b, b.square().sum(1, True)])
    return F.pad(a, (0, 1), value=1.0), k * k.shape[1] ** 0.5
