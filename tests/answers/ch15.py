"""Sample answers for chapter 15: a modern decoder."""

import math

import torch
import torch.nn.functional as F
from torch import nn

from answers.registry import right, wrong
from gptref import (
    GroupedQueryAttention,
    ModernBlock,
    RMSNorm,
    SwiGLU,
    attention,
    causal_mask,
    merge_heads,
    pre_norm,
    rotary_angles,
    rotate_pairs,
    row_means,
    row_variances,
    share_heads,
    split_heads,
    stack_blocks,
)


class NormParts(nn.Module):
    def __init__(self, d_model, eps=1e-5):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(d_model))
        self.eps = eps


@wrong("RMSNorm", "divides by the spread, as layer norm does", "rms-centred")
class NormVariance(NormParts):
    def forward(self, x):
        return x / torch.sqrt(row_variances(x) + self.eps) * self.scale


@wrong("RMSNorm", "squares the mean, not the numbers", "mean-squared")
class NormSquaredMean(NormParts):
    def forward(self, x):
        return x / torch.sqrt(row_means(x) ** 2 + self.eps) * self.scale


@wrong("RMSNorm", "adds eps outside the root", "eps-outside-root")
class NormEpsOutside(NormParts):
    def forward(self, x):
        return x / (torch.sqrt(row_means(x**2)) + self.eps) * self.scale


@right("RMSNorm", "rsqrt in float32, as Llama's code has it")
class NormRsqrt(NormParts):
    def forward(self, x):
        h = x.float()
        h = h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + self.eps)
        return self.scale * h.type_as(x)


@right("RMSNorm", "from the vector's length")
class NormByLength(NormParts):
    def forward(self, x):
        mean_square = x.norm(dim=-1, keepdim=True) ** 2 / x.shape[-1]
        return self.scale * x / (mean_square + self.eps) ** 0.5


class GateParts(nn.Module):
    bias = False

    def __init__(self, d_model, d_hidden):
        super().__init__()
        self.gate = nn.Linear(d_model, d_hidden, bias=self.bias)
        self.expand = nn.Linear(d_model, d_hidden, bias=self.bias)
        self.project = nn.Linear(d_hidden, d_model, bias=self.bias)


@wrong("SwiGLU", "closes the bracket late, so SiLU acts on the product", "gate-misplaced")
class GateBentProduct(GateParts):
    def forward(self, x):
        return self.project(F.silu(self.gate(x) * self.expand(x)))


@wrong("SwiGLU", "leaves the 1 / (1 + e^-z) of SiLU without its z", "activation-wrong")
class GateSigmoid(GateParts):
    def forward(self, x):
        return self.project(1 / (1 + torch.exp(-self.gate(x))) * self.expand(x))


@wrong("SwiGLU", "keeps the biases", "unwanted-bias")
class GateBiased(GateParts):
    bias = True

    def forward(self, x):
        return self.project(F.silu(self.gate(x)) * self.expand(x))


@right("SwiGLU", "writes SiLU out from the chapter's formula")
class GateByFormula(GateParts):
    def forward(self, x):
        z = self.gate(x)
        return self.project(z / (1 + torch.exp(-z)) * self.expand(x))


@right("SwiGLU", "keeps an nn.SiLU module")
class GateWithModule(GateParts):
    def __init__(self, d_model, d_hidden):
        super().__init__(d_model, d_hidden)
        self.bend = nn.SiLU()

    def forward(self, x):
        return self.project(self.expand(x) * self.bend(self.gate(x)))


@wrong("rotary_angles", "doubles an arange that holds 2i already", "rotary-exponent")
def angles_doubled(length, d_head, base):
    i = torch.arange(0, d_head, 2)
    return torch.arange(length)[:, None] / base ** (2 * i / d_head)


@wrong("rotary_angles", "keeps chapter 01's base of 10000", "rotary-base-fixed")
def angles_fixed_base(length, d_head, base):
    return torch.arange(length)[:, None] / 10000 ** (torch.arange(0, d_head, 2) / d_head)


@wrong("rotary_angles", "leaves the exponent without brackets", "rotary-exponent")
def angles_no_brackets(length, d_head, base):
    return torch.arange(length)[:, None] / base ** torch.arange(0, d_head, 2) / d_head


@right("rotary_angles", "nested lists of Python floats")
def angles_lists(length, d_head, base):
    pairs = range(d_head // 2)
    return torch.tensor([[t / base ** (2 * i / d_head) for i in pairs] for t in range(length)])


@right("rotary_angles", "an outer product with frequencies from exp and log")
def angles_outer(length, d_head, base):
    frequencies = torch.exp(-math.log(base) * torch.arange(0, d_head, 2) / d_head)
    return torch.outer(torch.arange(length).float(), frequencies)


@wrong("rotate_pairs", "overwrites a before it computes b", "rotary-not-a-turn")
def rotate_overwritten(x, angles):
    a, b = x.chunk(2, dim=-1)
    a = a * angles.cos() - b * angles.sin()
    b = a * angles.sin() + b * angles.cos()
    return torch.cat([a, b], dim=-1)


@wrong(
    "rotate_pairs", "has the minus in the wrong half, and so turns clockwise", "rotary-direction"
)
def rotate_clockwise(x, angles):
    a, b = x.chunk(2, dim=-1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([a * cos + b * sin, b * cos - a * sin], dim=-1)


@wrong("rotate_pairs", "reads the halves, but writes the pairs as neighbours", "rotary-layout")
def rotate_written_interleaved(x, angles):
    a, b = x.chunk(2, dim=-1)
    cos, sin = angles.cos(), angles.sin()
    return torch.stack([a * cos - b * sin, a * sin + b * cos], dim=-1).flatten(-2)


@right("rotate_pairs", "multiplies complex numbers")
def rotate_complex(x, angles):
    turned = torch.complex(*x.chunk(2, dim=-1)) * torch.exp(1j * angles)
    return torch.cat([turned.real, turned.imag], dim=-1)


@right("rotate_pairs", "fills a new tensor, pair by pair")
def rotate_loop(x, angles):
    out, half = torch.zeros_like(x), x.shape[-1] // 2
    for i in range(half):
        a, b, angle = x[..., i], x[..., i + half], angles[:, i]
        out[..., i] = a * angle.cos() - b * angle.sin()
        out[..., i + half] = a * angle.sin() + b * angle.cos()
    return out


@wrong("share_heads", "uses repeat, which deals the heads out in turn", "heads-tiled")
def share_tiled(x, n_heads):
    return x.repeat(1, n_heads // x.shape[1], 1, 1)


@wrong("share_heads", "repeats each head H times, not H / G", "heads-repeat-count")
def share_too_often(x, n_heads):
    return x.repeat_interleave(n_heads, dim=1)


@wrong("share_heads", "divides with /, so the count is a float", "float-size")
def share_float_count(x, n_heads):
    return x.repeat_interleave(n_heads / x.shape[1], dim=1)


@right("share_heads", "indexes with each query head's group")
def share_indexed(x, n_heads):
    return x[:, [head * x.shape[1] // n_heads for head in range(n_heads)]]


@right("share_heads", "expands a new axis, and reshapes")
def share_expanded(x, n_heads):
    b, g, t, d = x.shape
    return x[:, :, None].expand(b, g, n_heads // g, t, d).reshape(b, n_heads, t, d)


class GroupedParts(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.config = config
        wide, narrow = config.d_model, config.n_kv_heads * config.d_head
        self.query = nn.Linear(wide, wide, bias=False)
        self.key = nn.Linear(wide, narrow, bias=False)
        self.value = nn.Linear(wide, narrow, bias=False)
        self.out = nn.Linear(wide, wide, bias=False)

    def heads(self, x):
        h, g = self.config.n_heads, self.config.n_kv_heads
        k, v = split_heads(self.key(x), g), split_heads(self.value(x), g)
        return split_heads(self.query(x), h), share_heads(k, h), share_heads(v, h)

    def turn(self, x):
        return rotate_pairs(x, rotary_angles(x.shape[2], x.shape[3], self.config.rotary_base))

    def finish(self, q, k, v):
        return self.out(merge_heads(attention(q, k, v, causal_mask(q.shape[2]))[0]))


@wrong("GroupedQueryAttention", "rotates the values too", "rotary-wrong-tensors")
class GroupedValuesTurned(GroupedParts):
    def forward(self, x):
        return self.finish(*map(self.turn, self.heads(x)))


@wrong("GroupedQueryAttention", "passes no mask", "mask-discarded")
class GroupedNoMask(GroupedParts):
    def forward(self, x):
        q, k, v = self.heads(x)
        return self.out(merge_heads(attention(self.turn(q), self.turn(k), v)[0]))


@wrong(
    "GroupedQueryAttention", "splits the keys and values into H heads, not G", "heads-not-shared"
)
class GroupedSplitByH(GroupedParts):
    def forward(self, x):
        h = self.config.n_heads
        q, k, v = (split_heads(layer(x), h) for layer in (self.query, self.key, self.value))
        angles = rotary_angles(x.shape[1], self.config.d_head, self.config.rotary_base)
        q, k = rotate_pairs(q, angles), rotate_pairs(k, angles)
        return self.finish(q, share_heads(k, h), share_heads(v, h))


@right("GroupedQueryAttention", "keeps the angles in a buffer, and rotates after sharing")
class GroupedBuffered(GroupedParts):
    def __init__(self, config):
        super().__init__(config)
        angles = rotary_angles(config.context_length, config.d_head, config.rotary_base)
        self.register_buffer("angles", angles)

    def forward(self, x):
        q, k, v = self.heads(x)
        angles = self.angles[: x.shape[1]]
        return self.finish(rotate_pairs(q, angles), rotate_pairs(k, angles), v)


@right("GroupedQueryAttention", "a loop over the query heads, without share_heads")
class GroupedLoop(GroupedParts):
    def forward(self, x):
        h, g = self.config.n_heads, self.config.n_kv_heads
        q, k = self.turn(split_heads(self.query(x), h)), self.turn(split_heads(self.key(x), g))
        v, mask = split_heads(self.value(x), g), causal_mask(x.shape[1])
        read = [attention(q[:, i], k[:, i * g // h], v[:, i * g // h], mask)[0] for i in range(h)]
        return self.out(torch.cat(read, dim=-1))


class BlockParts(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.norm1 = RMSNorm(config.d_model, config.eps)
        self.attention = GroupedQueryAttention(config)
        self.norm2 = RMSNorm(config.d_model, config.eps)
        self.feed_forward = SwiGLU(config.d_model, config.d_hidden)

    def forward(self, x):
        x = pre_norm(x, self.norm1, self.attention)
        return pre_norm(x, self.norm2, self.feed_forward)


@wrong("ModernBlock", "does not pass eps to the norms", "eps-not-passed")
class BlockDefaultEps(BlockParts):
    def __init__(self, config):
        super().__init__(config)
        self.norm1, self.norm2 = RMSNorm(config.d_model), RMSNorm(config.d_model)


@wrong("ModernBlock", "adds a shortcut around pre_norm, which has one", "extra-shortcut")
class BlockTwoShortcuts(BlockParts):
    def forward(self, x):
        x = x + pre_norm(x, self.norm1, self.attention)
        return x + pre_norm(x, self.norm2, self.feed_forward)


@wrong("ModernBlock", "keeps GPT-2's hidden width of 4D", "parameter-shape")
class BlockFourD(BlockParts):
    def __init__(self, config):
        super().__init__(config)
        self.feed_forward = SwiGLU(config.d_model, 4 * config.d_model)


@right("ModernBlock", "writes the two sums out")
class BlockSums(BlockParts):
    def forward(self, x):
        h = x + self.attention(self.norm1(x))
        return h + self.feed_forward(self.norm2(h))


@right("ModernBlock", "loops over the branches with pre_norm")
class BlockLoop(BlockParts):
    def forward(self, x):
        for norm, layer in [(self.norm1, self.attention), (self.norm2, self.feed_forward)]:
            x = pre_norm(x, norm, layer)
        return x


class ModelParts(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.token = nn.Embedding(config.vocab_size, config.d_model)
        self.blocks = nn.Sequential(*[ModernBlock(config) for _ in range(config.n_layers)])
        self.final_norm = RMSNorm(config.d_model, config.eps)
        self.head = nn.Linear(config.d_model, config.vocab_size, bias=False)
        self.head.weight = self.token.weight

    def forward(self, ids):
        return self.head(self.final_norm(self.blocks(self.token(ids))))


@wrong("ModernGPT", "lists one block n_layers times", "block-repeated")
class ModelOneBlock(ModelParts):
    def __init__(self, config):
        super().__init__(config)
        self.blocks = nn.Sequential(*[ModernBlock(config)] * config.n_layers)


@wrong("ModernGPT", "copies the token table into the head, and does not tie it", "head-not-tied")
class ModelCopiedHead(ModelParts):
    def __init__(self, config):
        super().__init__(config)
        self.head.weight = nn.Parameter(self.token.weight.clone())


@wrong("ModernGPT", "calls stack_blocks, which builds GPT-2's blocks", "old-parts")
class ModelOldBlocks(ModelParts):
    def __init__(self, config):
        super().__init__(config)
        self.blocks = stack_blocks(config)


@right("ModernGPT", "a ModuleList and a loop")
class ModelList(ModelParts):
    def __init__(self, config):
        super().__init__(config)
        self.blocks = nn.ModuleList(ModernBlock(config) for _ in range(config.n_layers))

    def forward(self, ids):
        x = self.token(ids)
        for block in self.blocks:
            x = block(x)
        return self.head(self.final_norm(x))


@right("ModernGPT", "ties the other way, giving the table the head's weight")
class ModelTiedBack(ModelParts):
    def __init__(self, config):
        super().__init__(config)
        self.head = nn.Linear(config.d_model, config.vocab_size, bias=False)
        self.token.weight = self.head.weight


def _without(keys, start, count):
    return keys[:, :, [t for t in range(keys.shape[2]) if not start <= t < start + count]]


@right("evict_rotated_keys", "undoes every rotation, and rotates afresh")
def evict_by_undoing(keys, start, count, base):
    angles = rotary_angles(keys.shape[2], keys.shape[3], base)
    return rotate_pairs(_without(rotate_pairs(keys, -angles), start, count), angles[:-count])


@right("evict_rotated_keys", "multiplies complex numbers")
def evict_in_complex(keys, start, count, base):
    half = keys.shape[-1] // 2
    points = torch.complex(*_without(keys, start, count).chunk(2, dim=-1))
    points[:, :, start:] *= torch.exp(-1j * count * base ** (-torch.arange(half) / half))
    return torch.cat([points.real, points.imag], dim=-1)


@wrong("evict_rotated_keys", "only cuts", "keys-not-turned-back")
def evict_by_cutting(keys, start, count, base):
    return _without(keys, start, count)


@wrong("evict_rotated_keys", "rotates without undoing", "keys-rotated-twice")
def evict_and_rotate(keys, start, count, base):
    left = _without(keys, start, count)
    return rotate_pairs(left, rotary_angles(*left.shape[2:], base))


@wrong(
    "evict_rotated_keys",
    "takes the last row of a table that is one too short",
    "keys-turned-wrong-distance",
)
def evict_one_short(keys, start, count, base):
    left = _without(keys, start, count)
    turn = rotary_angles(count, keys.shape[-1], base)[-1:]
    left[:, :, start:] = rotate_pairs(left[:, :, start:], -turn)
    return left


@wrong("rotary_angles", "spreads the exponents with linspace", "rotary-exponent")
def angles_by_linspace(length, d_head, base):
    speeds = base ** -torch.linspace(0, 1, d_head // 2)
    return torch.outer(torch.arange(length).float(), speeds)


@wrong("rotary_angles", "repeats the angles for both halves", "rotary-layout")
def angles_for_every_feature(length, d_head, base):
    speeds = base ** -(torch.arange(0, d_head, 2) / d_head)
    angles = torch.outer(torch.arange(length).float(), speeds)
    return torch.cat([angles, angles], dim=-1)
