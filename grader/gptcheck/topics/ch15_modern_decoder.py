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
    yield Case(Call(randn(2, 3, 5, 4), 6), "with more than one text in the batch")
    yield Case(Call(randn(2, 1, 5, 4), 3), "when G is 1")
    yield Case(Call(randn(2, 3, 5, 4), 3), "when G equals H")
    yield on_slices(Call(randn(2, 3, 5, 4), 6))


def _under_each_setting(inputs: Tensor, tolerance: float) -> Iterator[Case]:
    def case(x: Tensor, when: str, build: Call, gradients: bool = False) -> Case:
        return Case(Call(x), when, build, gradients=gradients, tolerance=tolerance)

    plain = Call(SMALL)
    yield case(inputs[:1, :5], "", plain)
    yield case(
        inputs, "with more than one text in the batch, and the whole context", plain, gradients=True
    )
    yield case(inputs[:, :1], "with a single token", plain)
    other = replace(SMALL, n_heads=3, n_kv_heads=1, n_layers=1, rotary_base=7.0, eps=0.5)
    yield case(
        inputs,
        "when the config has other sizes, another `rotary_base` and another `eps`",
        Call(other),
    )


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
        "Your divisor measures the features from their mean, as layer norm's standard deviation "
        "does. RMS norm subtracts no mean anywhere, and works with the squares of the features "
        "themselves. Note that torch's `var` and `std` subtract the mean for you.",
        Edit("RMSNorm", "return x", "x = x - row_means(x); return x"),
        Edit("RMSNorm", "row_means(x**2)", "x.var(-1, keepdim=True, correction=0)"),
        Edit("RMSNorm", "row_means(x**2)", "x.var(-1, keepdim=True)"),
    ),
    Mistake(
        "sum-not-mean",
        "Your divisor comes from the sum of the squares, as a vector's length does. The root mean "
        "square comes from their mean.",
        Edit("RMSNorm", "row_means(x**2)", "(x**2).sum(-1, keepdim=True)"),
    ),
    Mistake(
        "root-missing",
        "Your divisor is made from the squares, but no square root is taken. The result's size "
        'then still depends on the input\'s size. Read "root mean square" backwards to get the '
        "three steps.",
        Edit("RMSNorm", "torch.sqrt(", "("),
    ),
    Mistake(
        "eps-outside-root",
        "You add `eps` after taking the square root. The docstring says that it is added to the "
        "mean square, under the root. If you wrote that as one expression, check its brackets.",
        Edit("RMSNorm", ROOT, "(row_means(x**2).sqrt() + self.eps)"),
    ),
    Mistake(
        "eps-ignored",
        "`eps` has no effect on your result. It is there so that a vector of zeros is not divided "
        "by 0, and the docstring says where to add it.",
        Edit("RMSNorm", " + self.eps", ""),
    ),
    Mistake(
        "eps-not-passed",
        "Your norm always uses 1e-5 for eps, whatever it was given. Keep the argument `eps` on "
        "`self` in `__init__`, and use that in `forward`.",
        Edit("RMSNorm", "+ self.eps", "+ 1e-5"),
    ),
    Mistake(
        "eps-not-passed",
        "An `RMSNorm` in your module uses the default eps, and not the one in the config. It uses "
        "1e-5 unless it is given another value when it is made. Check every place where you make "
        "one.",
        Edit("ModernBlock ModernGPT", ", config.eps", ""),
    ),
    Mistake(
        "gate-misplaced",
        "You apply the activation function to the result of `expand`, and leave that of `gate` as "
        "it is. Their jobs are the other way round: `gate` decides how much gets through, and "
        "`expand` says what is passed on.",
        Edit("SwiGLU", GATED, "self.gate(x) * F.silu(self.expand(x))"),
    ),
    Mistake(
        "gate-misplaced",
        "You apply the activation function after `gate` and `expand` have been combined. It must "
        "act on the result of `gate` alone, before the two are multiplied. If you wrote that as "
        "one expression, check its brackets.",
        Edit("SwiGLU", GATED, "F.silu(self.gate(x) * self.expand(x))"),
    ),
    Mistake(
        "gate-misplaced",
        "You apply the activation function to the results of both `gate` and `expand`. Only the "
        "gate goes through it, so that `expand` can still pass on negative numbers.",
        Edit("SwiGLU", GATED, "F.silu(self.gate(x)) * F.silu(self.expand(x))"),
    ),
    Mistake(
        "gate-misplaced",
        "You add the gate to the result of `expand`, so a closed gate blocks nothing. The two "
        "must be multiplied element-wise.",
        Edit("SwiGLU", ") * self.expand", ") + self.expand"),
    ),
    Mistake(
        "activation-wrong",
        "The result of `gate` goes through the wrong activation function, or through none. SwiGLU "
        "uses SiLU, which torch provides as `F.silu`. It is not the same as the sigmoid, GELU or "
        "ReLU.",
        *(
            Edit("SwiGLU", "F.silu(", f"{name}(")
            for name in ("F.sigmoid", "F.gelu", "nn.GELU('tanh')", "F.relu", "")
        ),
    ),
    Mistake(
        "rotary-exponent",
        "Your pairs turn at the wrong speeds, because the exponent of `base` is off by a factor "
        "of 2. Write out the exponent of each pair for the docstring's example, and compare those "
        "with yours. Note that counting in steps of 2 already gives the values of 2i.",
        Edit("rotary_angles", "(0, d_head, 2)", "(d_head // 2)"),
        Edit("rotary_angles", "2) / d_head", "2) * 2 / d_head"),
    ),
    Mistake(
        "rotary-exponent",
        "Your angles are the positions times a power of `base`. The docstring divides the "
        "position by that power, so that the later pairs turn more slowly. Check whether you "
        "multiply or divide, and the sign of your exponent.",
        Edit("rotary_angles", "positions / base", "positions * base"),
    ),
    Mistake(
        "rotary-exponent",
        "Your division by `d_head` comes after the power, but it must be part of the exponent. "
        "Python does `**` before `/`, so brackets may be missing.",
        Edit(
            "rotary_angles",
            "(torch.arange(0, d_head, 2) / d_head)",
            "torch.arange(0, d_head, 2) / d_head",
        ),
    ),
    Mistake(
        "rotary-exponent",
        "All your pairs turn at the same speed, as if every exponent of `base` were 0. The "
        "exponents must be fractions from 0 up to nearly 1. Note that `//` rounds such a fraction "
        "down to 0, while `/` keeps it.",
        Edit("rotary_angles", "2) / d_head", "2) // d_head"),
    ),
    Mistake(
        "rotary-exponent",
        "Your exponents of `base` run all the way from 0 to 1, but the last one must stop short of "
        "1. That happens with `torch.linspace`, which includes its end, or if you divide by the "
        "number of the last pair. Write out the exponent of each pair for the docstring's example.",
        Edit(
            "rotary_angles",
            "torch.arange(0, d_head, 2) / d_head",
            "torch.linspace(0, 1, d_head // 2)",
            spreads=False,
        ),
    ),
    Mistake(
        "rotary-layout",
        "Your result has each angle twice, with a column for every feature, as in some libraries. "
        "The two features of a pair share one angle, so the docstring asks for just one column for "
        "each pair.",
        Edit(
            "rotary_angles", "arange(0, d_head, 2)", "arange(0, d_head, 2).repeat(2)", spreads=False
        ),
        Edit(
            "rotary_angles",
            "arange(0, d_head, 2)",
            "arange(0, d_head, 2).repeat_interleave(2)",
            spreads=False,
        ),
    ),
    Mistake(
        "rotary-base-fixed",
        "Your code always uses 10000 as the base, whatever is passed in. Models differ in their "
        "base, so use the argument `base`.",
        Edit("rotary_angles", "positions / base", "positions / 10000"),
    ),
    Mistake(
        "position-offset-wrong",
        "Your positions start at 1. They must count from 0, so that the first token is not "
        "rotated at all, and the first row of angles is all zeros.",
        Edit("rotary_angles", "arange(length)", "arange(1, length + 1)"),
    ),
    Mistake(
        "rotary-layout",
        "You pair neighbouring features: 0 with 1, 2 with 3, and so on. That is the interleaved "
        "layout. SmolLM2's weights need the half-split layout, which pairs each feature of the "
        "first half with the matching feature of the second half.",
        Edit(ROTATE, HALVES, NEIGHBOURS, *WOVEN),
    ),
    Mistake(
        "rotary-layout",
        "You take your pairs from neighbouring features of `x`, as in the interleaved layout. In "
        "the half-split layout, the first half of the vector holds the first number of every "
        "pair, and the second half holds the second. Check how you take `x` apart.",
        Edit(ROTATE, HALVES, NEIGHBOURS),
    ),
    Mistake(
        "rotary-layout",
        "You put each pair's two numbers side by side in the result. Each number must go back to "
        "the place that it came from, in the first half or in the second. Check how you put the "
        "result together.",
        Edit(ROTATE, *WOVEN),
    ),
    Mistake(
        "rotary-layout",
        "Your angles are laid out for neighbouring features, with each angle twice in a row. The "
        "two features of a pair, i and i + d/2, must turn by the same angle. Check which angle "
        "each of them gets.",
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
        "You rotate each pair clockwise, and the docstring asks for anticlockwise. A quarter turn "
        "should take the point (1, 0) to (0, 1), and not to (0, -1). Check the signs of the terms "
        "that have a sine in them.",
        Edit(ROTATE, "angles.sin()", "-angles.sin()"),
    ),
    Mistake(
        "rotary-not-a-turn",
        "Your formula does not rotate each pair by its angle: a sign is wrong, or a sine and a "
        "cosine have changed places. Test it by hand. An angle of 0 must leave a pair as it is, "
        "and a quarter turn must take (1, 0) to (0, 1), and (0, 1) to (-1, 0).",
        Edit(ROTATE, "cos - second", "cos + second"),
        Edit(ROTATE, "cos, sin =", "sin, cos ="),
        Edit(ROTATE, "sin + second", "sin - second"),
        Edit(ROTATE, "first * sin + second * cos", "first * cos + second * sin"),
    ),
    Mistake(
        "rotary-not-a-turn",
        "You compute the second number of each pair from the first number after that has been "
        "rotated. Both new numbers must come from the old pair. Check that you do not overwrite "
        "the first half while you still need it.",
        Edit(ROTATE, "first * sin +", "(first * cos - second * sin) * sin +"),
    ),
    Mistake(
        "heads-tiled",
        "You repeat the whole set of heads, in an order such as 0, 1, 0, 1, so some query heads "
        "get another group's keys and values. Neighbouring query heads share a head, so the order "
        "must be like 0, 0, 1, 1. The chapter shows two ways to repeat, which differ in just "
        "this.",
        Edit(
            "share_heads",
            "_interleave(n_heads // x.shape[1], dim=1)",
            "(1, n_heads // x.shape[1], 1, 1)",
        ),
    ),
    Mistake(
        "heads-repeat-count",
        "You repeat each head the wrong number of times, so the result does not have `n_heads` "
        "heads. Each of the G heads is needed once for every query head in its group. How many "
        "query heads does one group have?",
        Edit("share_heads", "n_heads // x.shape[1]", "n_heads"),
        Edit("share_heads", "n_heads // x.shape[1]", "x.shape[1]"),
    ),
    Mistake(
        "heads-repeat-count",
        "You repeat the texts or the tokens, and not the heads. `x` has shape (B, G, T, d), and "
        "only G must grow. Check along which dimension you repeat.",
        Edit("share_heads", "dim=1", "dim=0"),
        Edit("share_heads", "dim=1", "dim=2"),
    ),
    Mistake(
        "rotary-wrong-tensors",
        "Neither your queries nor your keys are rotated when they are scored, so the scores do "
        "not depend on the tokens' distance. `rotate_pairs` returns a new tensor. Check that you "
        "call it on both, and that its results are what attention gets.",
        Edit(GQA, BOTH, "q, k"),
    ),
    Mistake(
        "rotary-wrong-tensors",
        "Your queries are rotated, but your keys are not. A score depends only on the distance "
        "between two tokens if both the query and the key are rotated.",
        Edit(GQA, BOTH, "rotate_pairs(q, angles), k"),
    ),
    Mistake(
        "rotary-wrong-tensors",
        "Your keys are rotated, but your queries are not. A score depends only on the distance "
        "between two tokens if both the query and the key are rotated.",
        Edit(GQA, BOTH, "q, rotate_pairs(k, angles)"),
    ),
    Mistake(
        "rotary-wrong-tensors",
        "You rotate the values too. The rotations of a query and a key meet in their dot product, "
        "and leave only the distance. The values are mixed into the output, where nothing would "
        "cancel their rotation, so they must stay as they are.",
        Edit(GQA, "share_heads(v,", "share_heads(rotate_pairs(v, angles),"),
    ),
    Mistake(
        "rotary-before-split",
        "You rotate each token's whole query and key as one vector, before the split into heads. "
        "Every head needs its own fast and slow pairs, so each head must be rotated by itself. "
        "Check the order of those two steps, and which size you make the angles for.",
        Edit(
            GQA,
            BOTH,
            "(split_heads(rotate_pairs(m := merge_heads(t), rotary_angles(length, m.shape[-1], "
            "config.rotary_base)), t.shape[1]) for t in (q, k))",
        ),
    ),
    Mistake(
        "heads-not-shared",
        "You split the keys and the values into `n_heads` heads, which makes each head too small "
        "to match a query. The `key` and `value` layers give only enough features for "
        "`n_kv_heads` heads. Those heads are shared among the query heads afterwards.",
        Edit(GQA, "(x), config.n_kv_heads)", "(x), config.n_heads)"),
    ),
    Mistake(
        "heads-not-shared",
        "Your keys and values still have only `n_kv_heads` heads when they meet the queries, "
        "which have `n_heads`. Attention needs a key head and a value head for every query head. "
        "That is what your `share_heads` is for.",
        Edit(GQA, "share_heads(k, config.n_heads), share_heads(v, config.n_heads)", "k, v"),
    ),
    Mistake(
        "norm-reused",
        "The feed-forward layer reads the stream through `norm1`, which belongs to attention. "
        "Each sublayer has a norm of its own, with its own learned scale. Check which norm you "
        "call before each.",
        Edit("ModernBlock", "x, self.norm2", "x, self.norm1"),
    ),
    Mistake(
        "returns-probabilities",
        "Your model returns probabilities, because a softmax is applied to the LM head's output. "
        "It must return the raw logits. The loss and the sampling apply their own softmax later.",
        Edit("ModernGPT", "(self.final_norm(x))", "(self.final_norm(x)).softmax(-1)"),
    ),
    Mistake(
        "mean-squared",
        "You take the mean of the features first, and square that. Positive and negative features "
        "then cancel, so it does not measure the vector's size. RMS norm needs the mean of the "
        "squares.",
        Edit("RMSNorm", "row_means(x**2)", "row_means(x) ** 2"),
    ),
    Mistake(
        "extra-shortcut",
        "The residual stream is added twice around each sublayer, and it should be added only "
        "once. If you use `pre_norm`, remember that it already adds its input to the layer's "
        "result.",
        Edit("ModernBlock", "pre_norm(x", "x + pre_norm(x"),
    ),
    Mistake(
        "mask-discarded",
        "Your attention has no causal mask, so each token can see the tokens that come after it. "
        "A decoder could then read the very token that it must predict. `attention` hides nothing "
        "unless you pass it a mask. If you use `masked_fill`, keep the new tensor that it returns.",
        Edit(GQA, ", causal_mask(length).to(x.device)", ""),
    ),
    Mistake(
        "keys-not-turned-back",
        "The keys after the gap are still rotated for their old positions. They now stand at "
        "earlier positions, so a query would find them at the wrong distance. They need a further "
        "rotation that makes up for the move.",
        Edit("evict_rotated_keys", "[before, moved]", "[before, after]"),
    ),
    Mistake(
        "keys-turned-forward",
        "You rotate the keys after the gap in the wrong direction. They move to earlier "
        "positions, where the angles are smaller, so they must turn back.",
        Edit("evict_rotated_keys", "-rotary_angles", "rotary_angles"),
    ),
    Mistake(
        "keys-rotated-twice",
        "You rotate the keys for their new positions as if they had never been rotated. They "
        "arrive already rotated for their old positions, and the angles of two rotations add up. "
        "Ask yourself by how much each key's angle has to change.",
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
        "You turn the keys back by the angles of the wrong number of positions. Ask yourself how "
        "many places each key after the gap moves. Remember that the rows of `rotary_angles` "
        "count from 0, and that row 0 is no rotation at all.",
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
        "You also rotate the keys that come before the gap. Their positions do not change, so "
        "they must stay as they are.",
        Edit("evict_rotated_keys", "[before, moved]", "[rotate_pairs(before, back), moved]"),
    ),
]

MEANINGS = [
    Meaning(
        r"\b4097\b",
        "table-too-short",
        "Your layer fails on a text of 4,097 tokens. That usually means that a tensor which it "
        "uses, such as a mask or a table of angles, has a smaller, fixed size. T may be anything "
        "up to the config's context length, so that tensor's size must follow the input or the "
        "config.",
        later_too=False,
    ),
    Meaning(
        r"'ModernConfig' object has no attribute '(?:dropout|qkv_bias)'",
        "old-parts",
        "Your code reads a setting that only GPT-2's config has. A `ModernConfig` has no "
        "`dropout` or `qkv_bias`, because this model has neither dropout nor biases. Look for a "
        "part of GPT-2, or a line copied from one, where this chapter has a part of its own.",
    ),
]

LAYOUTS = "Which features make a pair?"
SHARING = "Sharing in code"

PASSAGES: dict[str, str] = {
    "RMSNorm": "RMS norm: a simpler norm",
    "SwiGLU": "One token by hand",
    "rotary_angles": "Many pairs, at many speeds",
    "rotate_pairs": LAYOUTS,
    "share_heads": SHARING,
    "GroupedQueryAttention": "The attention layer, with RoPE and GQA",
    "ModernBlock": "The whole model",
    "ModernGPT": "From ids to logits",
    "evict_rotated_keys": "Challenge: `evict_rotated_keys` (optional, 20 minutes)",
    "activation-wrong": "The activation function: SiLU",
    "rotary-direction": "Rotating a pair of numbers",
    "rotary-not-a-turn": "Rotating a pair of numbers",
    "rotary-layout": LAYOUTS,
    "rotary-wrong-tensors": "Why the score depends only on the distance",
    "heads-tiled": SHARING,
    "heads-not-shared": SHARING,
    "mask-discarded": "06: Why the future must be hidden",
}
