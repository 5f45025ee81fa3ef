"""The fourteen steps of a transformer block, and their tensors, for `block_steps_lab`."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from gptref import attention, causal_mask, gelu, merge_heads, split_heads
from gptviz.labs.part1_model.ch07_block import block_stages

STREAM, WIDE, BY_HEAD, PAIRS = "(B, T, D)", "(B, T, 4D)", "(B, H, T, D/H)", "(B, H, T, T)"


@dataclass(frozen=True)
class Step:
    title: str
    code: str
    shape: str
    made: tuple[str, ...]  # The variables that the code makes, as `step_tensors` names them.
    happened: str
    compared: tuple[str, ...] = ()  # Earlier variables, whose numbers are shown above theirs.
    other_tokens: str = "No. This step reads only the token's own numbers."


STEPS = [
    Step(
        "input",
        "def forward(self, x):",
        STREAM,
        ("x",),
        "The residual stream arrives, with one vector for each token.",
    ),
    Step(
        "norm1",
        "n1 = self.norm1(x)",
        STREAM,
        ("n1",),
        "A copy of the vector is normalised, and then scaled and shifted. x itself is kept.",
        compared=("x",),
    ),
    Step(
        "queries, keys and values",
        "q = self.query(n1)\nk = self.key(n1)\nv = self.value(n1)",
        STREAM,
        ("q", "k", "v"),
        "Inside the attention layer, three linear layers each read the normalised vector.",
    ),
    Step(
        "split into heads",
        "qh = split_heads(q, H)\nkh = split_heads(k, H)\nvh = split_heads(v, H)",
        BY_HEAD,
        ("qh", "kh", "vh"),
        "Each vector is cut into a piece for each head. These are the same numbers as in step 3.",
    ),
    Step(
        "attention weights",
        "mask = causal_mask(T)\n_, w = attention(qh, kh, vh, mask)",
        PAIRS,
        ("w",),
        "In each head, the query is scored against the keys, and softmax turns the scores into "
        "weights that add up to 1. Later tokens are masked, and get 0.",
        other_tokens="Yes. It reads the keys of any earlier tokens, as well as its own.",
    ),
    Step(
        "mixed values",
        "mixed = w @ vh",
        BY_HEAD,
        ("mixed",),
        "Each head adds up the tokens' values, each multiplied by its weight.",
        other_tokens="Yes. It reads the values of any earlier tokens, as well as its own.",
    ),
    Step(
        "merge the heads",
        "merged = merge_heads(mixed)",
        STREAM,
        ("merged",),
        "The heads' results are laid end to end. These are the same numbers as in step 6.",
    ),
    Step(
        "output projection",
        "a = self.out(merged)",
        STREAM,
        ("a",),
        "A linear layer combines what the heads found. The result is attention's update.",
    ),
    Step(
        "first add",
        "h = x + a",
        STREAM,
        ("h",),
        "Back in the block, the update is added to the x of step 1, feature by feature.",
        compared=("x", "a"),
    ),
    Step(
        "norm2",
        "n2 = self.norm2(h)",
        STREAM,
        ("n2",),
        "A copy of h is normalised, with this norm's own scale and shift. h itself is kept.",
        compared=("h",),
    ),
    Step(
        "expand",
        "wide = self.expand(n2)",
        WIDE,
        ("wide",),
        "Inside the feed-forward layer, a linear layer makes a number for each neuron. There are "
        "four times as many neurons as features.",
    ),
    Step(
        "GELU",
        "active = gelu(wide)",
        WIDE,
        ("active",),
        "Large positive numbers pass almost unchanged, and negative ones end up near 0.",
        compared=("wide",),
    ),
    Step(
        "project",
        "f = self.project(active)",
        STREAM,
        ("f",),
        "A linear layer turns the neurons back into D features: the feed-forward layer's update.",
    ),
    Step(
        "second add",
        "y = h + f",
        STREAM,
        ("y",),
        "Back in the block, the update is added to h. The output, y, has the shape of x.",
        compared=("h", "f"),
    ),
]


@torch.no_grad()
def step_tensors(block: nn.Module, x: Tensor, n_heads: int) -> dict[str, Tensor]:
    """Every variable in the steps' code, for a block in eval mode.

    What enters and leaves its four parts is watched. What happens inside a part cannot be, in
    freely written code, so that is worked out again from the part's own layers.
    """
    _, n1, a, h, n2, f, y = block_stages(block, x).values()
    layer = block.get_submodule
    q, k, v = (layer(f"attention.{name}")(n1) for name in ("query", "key", "value"))
    qh, kh, vh = (split_heads(each, n_heads) for each in (q, k, v))
    mixed, w = attention(qh, kh, vh, causal_mask(x.shape[1]).to(x.device))
    wide = layer("feed_forward.expand")(n2)
    return {
        "x": x,
        "n1": n1,
        "q": q,
        "k": k,
        "v": v,
        "qh": qh,
        "kh": kh,
        "vh": vh,
        "w": w,
        "mixed": mixed,
        "merged": merge_heads(mixed),
        "a": a,
        "h": h,
        "n2": n2,
        "wide": wide,
        "active": gelu(wide),
        "f": f,
        "y": y,
    }
