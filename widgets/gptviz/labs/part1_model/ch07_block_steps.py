"""Chapter 07's first widget: one token, stepped through a whole block, with the shapes.

It is all HTML and hand-written SVG, so that a step is drawn as fast as a button can be pressed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from html import escape

import ipywidgets as widgets
import tiktoken
import torch
from torch import Tensor, nn

from gptref import GPT, Inspector, attention, causal_mask, gelu, merge_heads, split_heads
from gptviz.labs.part1_model.ch07_block import block_stages
from gptviz.real_models import copy_weights
from gptviz.ui.markup import MONO, PLAIN, matrix, paragraph, token_labels
from gptviz.ui.panel import Panel, choice, short_prompt, slider
from gptviz.ui.stills import variation
from gptviz.ui.style import GREY, KEY, PROBABILITY, QUERY, VALUE, VECTOR, Picture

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
ON_THE_STREAM = (1, 9, 14)
COLOURS = {"q": QUERY, "qh": QUERY, "k": KEY, "kh": KEY} | dict.fromkeys(
    ["v", "vh", "mixed", "merged"], VALUE
)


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
        **{"x": x, "n1": n1, "q": q, "k": k, "v": v, "qh": qh, "kh": kh, "vh": vh, "w": w},
        **{"mixed": mixed, "merged": merge_heads(mixed), "a": a, "h": h, "n2": n2},
        **{"wide": wide, "active": gelu(wide), "f": f, "y": y},
    }


def _route(current: int) -> Picture:
    """The block as a line with two loops, on which the current step is filled in."""
    radius, stream_y, sublayer_y = 10, 32, 68

    def x_of(number: float) -> float:
        return 12 + 22.5 * (number - 1)

    def text(x: float, y: float, label: object, more: str = "") -> str:
        return f'<text x="{x}" y="{y}" text-anchor="middle" {more}>{label}</text>'

    def path(route: str, colour: str, width: float) -> str:
        return f'<path d="{route}" fill="none" stroke="{colour}" stroke-width="{width}"/>'

    shapes = [
        text(x_of(5), 22, "residual stream"),
        text(x_of(5), 97, "norm1 and attention"),
        text(x_of(11.4), 97, "norm2 and"),
        text(x_of(11.4), 111, "feed-forward"),
    ]
    # The lines stop at the circles, since a translucent circle could not hide them.
    for start, end in [(1, 9), (9, 14)]:
        shapes.append(path(f"M{x_of(start) + radius} {stream_y}H{x_of(end) - radius}", VECTOR, 4))
        down = f"M{x_of(start + 1)} {stream_y}V{sublayer_y - radius}"
        up = f"M{x_of(end - 1) + radius} {sublayer_y}H{x_of(end)}V{stream_y + radius}"
        shapes.append(path(down + up, GREY, 1.5))
    for number in range(1, len(STEPS) + 1):
        y = stream_y if number in ON_THE_STREAM else sublayer_y
        look = f'fill="{GREY}22" stroke="{GREY}"'
        if number == current:
            look = f'fill="{VECTOR}88" stroke="currentColor" stroke-width="2.5"'
        shapes.append(f'<circle cx="{x_of(number)}" cy="{y}" r="{radius}" {look}/>')
        shapes.append(text(x_of(number), y + 4, number, 'font-size="11"'))
    return Picture(
        f'<svg role="img" aria-label="The block, with step {current} marked" width="380" '
        'viewBox="0 6 318 110" font-size="12" fill="currentColor" style="max-width: 100%; '
        f'height: auto; color: var(--jp-content-font-color1, inherit)">{"".join(shapes)}</svg>',
        "",
    )


def _labelled(label: str, text: str) -> Picture:
    words = f"<b>{escape(label)}</b> {escape(text)}"
    return Picture(
        f'<p {PLAIN} style="margin: 6px 0; line-height: 1.4">{words}</p>', f"{label} {text}"
    )


def _code(lines: str) -> Picture:
    style = f"{MONO}; white-space: pre-wrap; line-height: 1.4; padding: 5px 8px"
    return Picture(
        f'<div {PLAIN} style="{style}; background: {GREY}22">{escape(lines)}</div>', lines
    )


def _explanation(number: int, tensors: dict[str, Tensor]) -> Picture:
    step = STEPS[number - 1]
    sizes = tuple(tensors[step.made[0]].shape)
    return (
        _labelled(f"Step {number} of {len(STEPS)}: {step.title}.", step.happened)
        + _code(step.code)
        + _labelled(f"Shape of {', '.join(step.made)}:", f"{step.shape} = {sizes}")
        + _labelled("Other tokens involved?", step.other_tokens)
    )


def _numbers(
    step: Step, tensors: dict[str, Tensor], labels: Sequence[str], position: int
) -> Picture:
    """A few of one token's numbers: as many as fit across a phone."""
    # In every shape, the token's dimension is the last but one.
    own = {name: tensor[0, ..., position, :] for name, tensor in tensors.items()}
    n_heads, d_head = own["qh"].shape
    heads = [f"head {head}" for head in range(n_heads)]
    token = f"“{labels[position]}”"
    if step.shape == PAIRS:
        heading = paragraph(f"The weight that {token} gives to each token:")
        return heading + matrix("w", own["w"], heads, labels, limit=1, colour=PROBABILITY)
    if step.shape == BY_HEAD:
        picture = paragraph(f"For {token}, features 0 and 1 of the {d_head} in two of the heads:")
        for name in step.made:
            picture += matrix(name, own[name][:2, :2], heads[:2], ["0", "1"], colour=COLOURS[name])
        return picture

    size = len(own[step.made[0]])
    columns, caption = [0, 1, 2, 3], f"For {token}, the first 4 of its {size} features:"
    if step.shape == WIDE:
        columns = [0, 1, 2, int(own["wide"].argmax())]
        caption = f"For {token}, the first 3 of the {size} neurons, and the largest:"
    elif step.made[0] in ("q", "merged"):
        columns = [0, 1, d_head, d_head + 1]
        caption = f"For {token}, 4 of its {size} features. Head 1's share begins at {d_head}:"
    numbered = [str(column) for column in columns]
    picture = paragraph(caption)
    if step.made[0] in COLOURS:
        for name in step.made:
            picture += matrix(name, own[name][None, columns], [""], numbered, colour=COLOURS[name])
        return picture
    names = [*step.compared, *step.made]
    rows = torch.stack([own[name][columns] for name in names])
    lengths = ", ".join(f"{name} {own[name].norm():.1f}" for name in names)
    picture += matrix(step.made[0], rows, names, numbered, colour=VECTOR)
    return picture + paragraph(f"Length of the whole vector: {lengths}.")


def _side_by_side(*columns: Picture) -> Picture:
    """Columns that stand one above the other on a phone."""
    style = "flex: 1 1 300px; min-width: 0; max-width: 420px; overflow-x: auto"
    html = "".join(f'<div style="{style}">{column.html}</div>' for column in columns)
    return Picture(
        f'<div style="display: flex; flex-wrap: wrap; column-gap: 24px">{html}</div>',
        "\n".join(column.text for column in columns),
    )


class StepsPanel(Panel):
    def still(self) -> Picture:
        """With every other step, folded under its name."""
        picture = super().still()
        for number, step in enumerate(STEPS, start=1):
            if number != self.controls["step"].value:
                drawn = self._drawn(self.draw, {"step": number})
                picture += variation(f"step {number}: {step.title}", drawn)
        return Picture(picture.html, picture.text.strip("\n"))


def _step_button(label: str, step_slider: widgets.IntSlider, change: int) -> widgets.Button:
    def move(_: object) -> None:
        step_slider.value += change  # A slider keeps its value within its ends.

    button = widgets.Button(description=label, layout={"width": "80px"})
    button.on_click(move)
    return button


def block_steps_lab(
    gpt2: GPT, tokenizer: tiktoken.Encoding, prompt: str, block_class: Callable
) -> Panel:
    """Each step of a block of this class, holding a real block's weights, for one real token."""
    ids = short_prompt(tokenizer, prompt)
    labels = token_labels(tokenizer, ids[0])
    trace = Inspector(gpt2).trace(ids)
    own = block_class(gpt2.config)

    @cache
    def tensors_of(block: int) -> dict[str, Tensor]:
        copy_weights(gpt2.blocks[block], own)
        return step_tensors(own, trace.blocks[block]["input"], gpt2.config.n_heads)

    def draw(step: int, block: int, position: int) -> Picture:
        tensors = tensors_of(block)
        return _side_by_side(
            _route(step) + _explanation(step, tensors),
            _numbers(STEPS[step - 1], tensors, labels, position),
        )

    step = slider("Step", 1, 1, len(STEPS))
    block = slider("Block", 5, 0, len(gpt2.blocks) - 1)
    position = choice("Token", [(label, i) for i, label in enumerate(labels)], len(labels) - 1)
    buttons = widgets.HBox([_step_button("Back", step, -1), _step_button("Next", step, 1)])
    controls = {"step": step, "block": block, "position": position}
    return StepsPanel(draw, controls, shown=[block, position, step, buttons])
