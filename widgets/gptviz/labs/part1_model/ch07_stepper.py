"""Chapter 07's first lab: one token, stepped through a whole block, with the shapes.

It is all HTML and hand-written SVG, so that a step is drawn as fast as a button can be pressed.
"""

from collections.abc import Callable, Sequence
from functools import cache
from html import escape

import ipywidgets as widgets
import tiktoken
import torch
from torch import Tensor

from gptref import GPT, Inspector
from gptviz.labs.part1_model.ch07_block_steps import BY_HEAD, PAIRS, STEPS, WIDE, Step, step_tensors
from gptviz.real_models import copy_weights
from gptviz.ui.markup import MONO, PLAIN, matrix, paragraph, token_labels
from gptviz.ui.panel import Panel, choice, short_prompt, slider
from gptviz.ui.stills import variation
from gptviz.ui.style import GREY, KEY, PROBABILITY, QUERY, VALUE, VECTOR, Picture

ON_THE_STREAM = (1, 9, 14)  # The numbers of the steps that are outside both sublayers.
COLOURS = {"q": QUERY, "qh": QUERY, "k": KEY, "kh": KEY} | dict.fromkeys(
    ["v", "vh", "mixed", "merged"], VALUE
)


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
                drawn = self.try_drawing(self.draw, {"step": number})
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
    """Step one token through a block of GPT-2, and see each line of code, shape and result.

    `block_class` is an answer to `TransformerBlock`. It is given the chosen block's real weights.
    """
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
