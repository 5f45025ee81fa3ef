"""Chapter 15: the modern decoder."""

import math
from collections.abc import Iterator
from dataclasses import replace

from torch import Tensor, nn, randint, randn, tensor

import gptref
from gptcheck.judging.cases import Call, Case, large_case, on_slices
from gptcheck.judging.exercise import CAUSAL, ROWS_AND_POSITIONS, Exercise
from gptcheck.mistakes import Edit, Meaning, Mistake
from gptcheck.topics.ch02_layernorm import READY_MADE_NORMS, layer_norm_module
from gptcheck.topics.ch05_attention import READY_MADE_ATTENTION
from gptref import ModernConfig
from gptref.challenges import ch15

SMALL = ModernConfig(
    vocab_size=17,
    context_length=7,
    d_model=24,
    n_heads=6,
    n_kv_heads=2,
    n_layers=2,
    d_hidden=20,
    rotary_base=50.0,
)


def swiglu() -> Iterator[Case]:
    build = Call(5, 7)
    yield Case(Call(2 * randn(2, 3, 5)), build=build)
    yield Case(Call(2 * randn(5)), "on a single vector", build)
    yield Case(Call(randn(3, 6)), "at other sizes", Call(d_model=6, d_hidden=4), training=True)


def rotary_angles() -> Iterator[Case]:
    yield Case(Call(3, 4, 100.0))
    yield Case(Call(5, 6, 10000.0), "with another base")
    yield Case(Call(7, 16, 30.0), "with a larger head")
    yield large_case(8192, lambda n: Case(Call(n, 4, 100000.0), f"with {n} positions"))


def rotate_pairs() -> Iterator[Case]:
    yield Case(Call(tensor([[1.0, 2.0, 3.0, 4.0]]), tensor([[math.pi / 2, 0.5]])))
    yield Case(Call(randn(5, 6), randn(5, 3)), "with several tokens")
    yield Case(Call(randn(2, 3, 5, 8), randn(5, 4)), "with dimensions for the batch and the heads")
    yield on_slices(Call(randn(2, 3, 5, 8), randn(5, 4)))


def share_heads() -> Iterator[Case]:
    yield Case(Call(tensor([1.0, 2.0]).view(1, 2, 1, 1), 6))
    yield Case(Call(randn(2, 3, 5, 4), 6), "with a batch above 1")
    yield Case(Call(randn(2, 1, 5, 4), 3), "when G is 1")
    yield Case(Call(randn(2, 3, 5, 4), 3), "when G equals H")
    yield on_slices(Call(randn(2, 3, 5, 4), 6))


def _under_each_setting(inputs: Tensor, tolerance: float) -> Iterator[Case]:
    def case(x: Tensor, when: str, build: Call, gradients: bool = False) -> Case:
        return Case(Call(x), when, build, gradients=gradients, tolerance=tolerance)

    plain = Call(SMALL)
    yield case(inputs[:1, :5], "", plain)
    yield case(inputs, "with a batch above 1, and the whole context", plain, gradients=True)
    yield case(inputs[:, :1], "with a single token", plain)
    other = replace(SMALL, n_heads=3, n_kv_heads=1, n_layers=1, rotary_base=7.0, eps=0.5)
    yield case(inputs, "with other sizes, base and eps", Call(other))


def on_a_stream() -> Iterator[Case]:
    return _under_each_setting(1.5 * randn(3, 7, 24) + 0.5, tolerance=2e-5)


def grouped_query_attention() -> Iterator[Case]:
    yield from on_a_stream()
    # Longer than the tables of 1,024, 2,048 and 4,096 positions that other models fix.
    narrow = replace(SMALL, context_length=8192, d_model=2, n_heads=1, n_kv_heads=1)
    longest, build = randn(1, 4097, 2), Call(narrow)

    def of_length(length: int) -> Case:
        call = Call(longest[:, :length])
        return Case(call, f"with {length} tokens", build, gradients=False, tolerance=1e-3)

    yield large_case(4097, of_length)


def on_ids() -> Iterator[Case]:
    return _under_each_setting(randint(17, (3, 7)), tolerance=5e-5)


def evict_rotated_keys() -> Iterator[Case]:
    yield Case(Call(randn(1, 1, 4, 2), 1, 1, 50.0))
    yield Case(Call(randn(2, 3, 9, 6), 2, 3, 50.0), "with several tokens removed")
    yield Case(Call(randn(2, 3, 7, 8), 0, 4, 1000.0), "when start is 0")
    yield Case(Call(randn(2, 3, 7, 4), 4, 2, 20.0), "when one token follows the gap")


EXERCISES = [
    Exercise(
        gptref.RMSNorm,
        layer_norm_module,
        READY_MADE_NORMS,
        ready_made=nn.RMSNorm,
        properties=ROWS_AND_POSITIONS,
    ),
    Exercise(gptref.SwiGLU, swiglu, properties=ROWS_AND_POSITIONS, parts_in_any_order=True),
    Exercise(gptref.rotary_angles, rotary_angles),
    Exercise(gptref.rotate_pairs, rotate_pairs),
    Exercise(gptref.share_heads, share_heads),
    Exercise(
        gptref.GroupedQueryAttention,
        grouped_query_attention,
        READY_MADE_ATTENTION,
        properties=CAUSAL,
        parts_in_any_order=True,
    ),
    Exercise(gptref.ModernBlock, on_a_stream, properties=CAUSAL),
    Exercise(gptref.ModernGPT, on_ids, properties=CAUSAL),
]
CHALLENGE = Exercise(
    ch15.evict_rotated_keys, evict_rotated_keys, gradients=False, own_mistakes_only=True
)

ROOT = "torch.sqrt(row_means(x**2) + self.eps)"
GATED = "F.silu(self.gate(x)) * self.expand(x)"
GQA, ROTATE = "GroupedQueryAttention", "rotate_pairs"
HALVES, NEIGHBOURS = "x.chunk(2, dim=-1)", "x[..., 0::2], x[..., 1::2]"
TURNED = "first * cos - second * sin, first * sin + second * cos"
WOVEN = (f"torch.cat([{TURNED}], dim=-1)", f"torch.stack([{TURNED}], dim=-1).flatten(-2)")
BOTH = "rotate_pairs(q, angles), rotate_pairs(k, angles)"

MISTAKES = [
    Mistake(
        "rms-centred",
        "You subtract the mean, as layer norm does. RMS norm does not: it averages the squares "
        "of x itself.",
        Edit("RMSNorm", "return x", "x = x - row_means(x); return x"),
        Edit("RMSNorm", "row_means(x**2)", "x.var(-1, keepdim=True, correction=0)"),
        Edit("RMSNorm", "row_means(x**2)", "x.var(-1, keepdim=True)"),
    ),
    Mistake(
        "sum-not-mean",
        "You add up the squares, and so divide by the vector's length. The root mean square takes "
        "the mean of the squares.",
        Edit("RMSNorm", "row_means(x**2)", "(x**2).sum(-1, keepdim=True)"),
    ),
    Mistake(
        "root-missing",
        "You divide by the mean square. Take its square root first.",
        Edit("RMSNorm", "torch.sqrt(", "("),
    ),
    Mistake(
        "eps-outside-root",
        "You add eps after the square root. It goes under the root, with the mean square.",
        Edit("RMSNorm", ROOT, "(row_means(x**2).sqrt() + self.eps)"),
    ),
    Mistake(
        "eps-ignored",
        "eps is never added to the mean square, so a vector of zeros is divided by zero.",
        Edit("RMSNorm", " + self.eps", ""),
    ),
    Mistake(
        "eps-not-passed",
        "The eps that is given does not reach every norm, so 1e-5 is used whatever it is. Store "
        "it in the norm, and pass it to each norm that you make.",
        Edit("RMSNorm", "+ self.eps", "+ 1e-5"),
        Edit("ModernBlock ModernGPT", ", config.eps", ""),
    ),
    Mistake(
        "gate-misplaced",
        "The two hidden vectors are combined wrongly. Apply SiLU to the result of `gate` alone, "
        "and multiply that by the result of `expand`.",
        Edit("SwiGLU", GATED, "self.gate(x) * F.silu(self.expand(x))"),
        Edit("SwiGLU", GATED, "F.silu(self.gate(x) * self.expand(x))"),
        Edit("SwiGLU", GATED, "F.silu(self.gate(x)) * F.silu(self.expand(x))"),
        Edit("SwiGLU", ") * self.expand", ") + self.expand"),
    ),
    Mistake(
        "activation-wrong",
        "The gate's activation function is not SiLU, which is z times the sigmoid of z. Use "
        "`F.silu`.",
        *(
            Edit("SwiGLU", "F.silu(", f"{name}(")
            for name in ("F.sigmoid", "F.gelu", "nn.GELU('tanh')", "F.relu", "")
        ),
    ),
    Mistake(
        "rotary-exponent",
        "The pairs rotate at the wrong speeds. Pair i divides the position by base ** (2 * i / "
        "d_head). Check your brackets too.",
        Edit("rotary_angles", "(0, d_head, 2)", "(d_head // 2)"),
        Edit("rotary_angles", "2) / d_head", "2) * 2 / d_head"),
        Edit("rotary_angles", "positions / base", "positions * base"),
        Edit(
            "rotary_angles",
            "(torch.arange(0, d_head, 2) / d_head)",
            "torch.arange(0, d_head, 2) / d_head",
        ),
        Edit("rotary_angles", "2) / d_head", "2) // d_head"),
    ),
    Mistake(
        "rotary-base-fixed",
        "The base is 10000, whatever is asked for. Use the one that is given.",
        Edit("rotary_angles", "positions / base", "positions / 10000"),
    ),
    Mistake(
        "position-offset-wrong",
        "Your positions start at 1. They are counted from 0.",
        Edit("rotary_angles", "arange(length)", "arange(1, length + 1)"),
    ),
    Mistake(
        "rotary-layout",
        "You pair neighbouring features, (0, 1), (2, 3) and so on, either when you read x or when "
        "you build the result. That is the interleaved layout. SmolLM2's weights need the "
        "half-split layout, which pairs feature i with feature i + d/2.",
        Edit(ROTATE, HALVES, NEIGHBOURS, *WOVEN),
        Edit(ROTATE, HALVES, NEIGHBOURS),
        Edit(ROTATE, *WOVEN),
    ),
    Mistake(
        "rotary-layout",
        "You pair the halves, as you should, but your angles are laid out for neighbours: each "
        "comes twice in a row. Feature i and feature i + d/2 must turn by the same angle.",
        Edit(
            ROTATE,
            "cos, sin =",
            "early, late = angles.repeat_interleave(2, -1).chunk(2, -1); cos, sin =",
            TURNED,
            "first * early.cos() - second * early.sin(), first * late.sin() + second * late.cos()",
        ),
    ),
    Mistake(
        "rotary-direction",
        "You rotate the pairs clockwise. To go anticlockwise, the minus sign belongs in the first "
        "number of each pair.",
        Edit(ROTATE, "angles.sin()", "-angles.sin()"),
    ),
    Mistake(
        "rotary-not-a-turn",
        "This is not a rotation by the angle. A point (a, b) goes to (a cos - b sin, a sin + b "
        "cos), with the old a and b in both places.",
        Edit(ROTATE, "cos - second", "cos + second"),
        Edit(ROTATE, "cos, sin =", "sin, cos ="),
        Edit(ROTATE, "sin + second", "sin - second"),
        Edit(ROTATE, "first * sin +", "(first * cos - second * sin) * sin +"),
        Edit(ROTATE, "first * sin + second * cos", "first * cos + second * sin"),
    ),
    Mistake(
        "heads-tiled",
        "You repeat the whole set of heads, as in 0 1 0 1. Neighbouring query heads share a head, "
        "as in 0 0 1 1. Compare `repeat` with `repeat_interleave`.",
        Edit(
            "share_heads",
            "_interleave(n_heads // x.shape[1], dim=1)",
            "(1, n_heads // x.shape[1], 1, 1)",
        ),
    ),
    Mistake(
        "heads-repeat-count",
        "You repeat the wrong number of times, or along the wrong dimension. The G heads are "
        "dimension 1, and each is needed H / G times.",
        Edit("share_heads", "n_heads // x.shape[1]", "n_heads"),
        Edit("share_heads", "n_heads // x.shape[1]", "x.shape[1]"),
        Edit("share_heads", "dim=1", "dim=0"),
        Edit("share_heads", "dim=1", "dim=2"),
    ),
    Mistake(
        "rotary-wrong-tensors",
        "The wrong tensors are rotated. Rotate both the queries and the keys, so that their dot "
        "product depends on the distance between them. Do not rotate the values.",
        Edit(GQA, BOTH, "q, k"),
        Edit(GQA, BOTH, "rotate_pairs(q, angles), k"),
        Edit(GQA, BOTH, "q, rotate_pairs(k, angles)"),
        Edit(GQA, "share_heads(v,", "share_heads(rotate_pairs(v, angles),"),
    ),
    Mistake(
        "rotary-before-split",
        "You rotate all the features together, before the split into heads. Each head is rotated "
        "by itself, with the angles for `d_head`.",
        Edit(
            GQA,
            BOTH,
            "(split_heads(rotate_pairs(m := merge_heads(t), rotary_angles(length, m.shape[-1], "
            "config.rotary_base)), t.shape[1]) for t in (q, k))",
        ),
    ),
    Mistake(
        "heads-not-shared",
        "The keys and values have the wrong number of heads. Split them into `n_kv_heads` heads, "
        "and then repeat those with `share_heads` until there are `n_heads`.",
        Edit(GQA, "(x), config.n_kv_heads)", "(x), config.n_heads)"),
        Edit(GQA, "share_heads(k, config.n_heads), share_heads(v, config.n_heads)", "k, v"),
    ),
    Mistake(
        "norm-reused",
        "One norm serves both sublayers. `norm1` is for attention, and `norm2` is for the "
        "feed-forward layer.",
        Edit("ModernBlock", "x, self.norm2", "x, self.norm1"),
    ),
    Mistake(
        "returns-probabilities",
        "You apply a softmax to the logits. The model returns the LM head's output as it is.",
        Edit("ModernGPT", "(self.final_norm(x))", "(self.final_norm(x)).softmax(-1)"),
    ),
    Mistake(
        "mean-squared",
        "You square the mean. Square each number first, and then take the mean.",
        Edit("RMSNorm", "row_means(x**2)", "row_means(x) ** 2"),
    ),
    Mistake(
        "extra-shortcut",
        "The input is added twice. `pre_norm` has the residual connection inside it, so do not "
        "add the input to its result.",
        Edit("ModernBlock", "pre_norm(x", "x + pre_norm(x"),
    ),
    Mistake(
        "mask-discarded",
        "Tokens can see the tokens that come after them. Give `attention` a causal mask.",
        Edit(GQA, ", causal_mask(length).to(x.device)", ""),
    ),
    Mistake(
        "keys-not-turned-back",
        "You close the gap, but the keys after it are still rotated for their old positions. A "
        "query would find them too far along.",
        Edit("evict_rotated_keys", "[before, moved]", "[before, after]"),
    ),
    Mistake(
        "keys-turned-forward",
        "You turn the keys further on. They move to earlier positions, so they must turn back.",
        Edit("evict_rotated_keys", "-rotary_angles", "rotary_angles"),
    ),
    Mistake(
        "keys-rotated-twice",
        "You rotate the keys for their new positions, on top of the rotation that they have "
        "already. The angles of two rotations add up.",
        Edit(
            "evict_rotated_keys",
            "torch.cat([before, moved], dim=2)",
            "rotate_pairs(torch.cat([before, after], dim=2), angles)",
            "    moved =",
            "    angles = rotary_angles(keys.shape[2] - count, keys.shape[-1], base)\n    moved =",
        ),
    ),
    Mistake(
        "keys-turned-wrong-distance",
        "You turn the keys back by the wrong number of places. Each moves by as many as were "
        "removed, and row 0 of the angles is no turn at all.",
        Edit("evict_rotated_keys", "base)[count]", "base)[count - 1]"),
        Edit(
            "evict_rotated_keys",
            "count + 1,",
            "start + count + 1,",
            "base)[count]",
            "base)[start + count]",
        ),
    ),
    Mistake(
        "first-keys-turned",
        "You also turn the keys before the gap. Their positions have not changed.",
        Edit("evict_rotated_keys", "[before, moved]", "[rotate_pairs(before, back), moved]"),
    ),
]

MEANINGS = [
    Meaning(
        r"\b4097\b",
        "table-too-short",
        "Something that you store has a fixed size, and is too small for 4,097 tokens. The "
        "config's context length allows them.",
        later_too=False,
    ),
    Meaning(
        r"'ModernConfig' object has no attribute '(?:dropout|qkv_bias)'",
        "old-parts",
        "You use a part of GPT-2, or one of its settings. Build from this chapter's own parts.",
    ),
]
