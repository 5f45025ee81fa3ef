"""Chapter 05's lab: change the queries, keys or values, and compare with the normal case."""

from collections.abc import Callable
from dataclasses import dataclass

import ipywidgets as widgets
import torch
from torch import Tensor

from gptviz.labs.running_example import TOKENS
from gptviz.ui.charts import numbers
from gptviz.ui.markup import folded, matrix, paragraph, show_scores, show_values, show_weights
from gptviz.ui.panel import Panel, choice
from gptviz.ui.style import KEY, QUERY, VALUE, Picture

LEGEND = "In the scores and weights, each row is a query and each column is a key."
NEXT = [1, 2, 0]  # Moves every row.


@dataclass(frozen=True)
class Experiment:
    change: Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]
    result: str


UNIFORM = "Every weight is 1/3, so every output is the mean of the values."
EXPERIMENTS = {
    "Q = 0": Experiment(lambda q, k, v: (0 * q, k, v), f"All scores are 0. {UNIFORM}"),
    "K = 0": Experiment(lambda q, k, v: (q, 0 * k, v), f"All scores are 0. {UNIFORM}"),
    "all keys equal": Experiment(
        lambda q, k, v: (q, k[:1].expand_as(k), v), f"The scores in a row are equal. {UNIFORM}"
    ),
    "all queries equal": Experiment(
        lambda q, k, v: (q[:1].expand_as(q), k, v),
        "Every token asks the same question, so all rows of the weights and outputs are equal.",
    ),
    "V = 0": Experiment(
        lambda q, k, v: (q, k, 0 * v), "The weights are unchanged, and the output is zero."
    ),
    "all values equal": Experiment(
        lambda q, k, v: (q, k, v[:1].expand_as(v)),
        "The weights stop mattering: any average of one vector is that vector.",
    ),
    "V = identity": Experiment(
        lambda q, k, v: (q, k, torch.eye(len(v))), "The output is the weights themselves."
    ),
    "Q = K": Experiment(
        lambda q, k, v: (k, k, v),
        "The scores are symmetric. The weights are not: each row is divided by its own sum.",
    ),
    "Q and K swapped": Experiment(
        lambda q, k, v: (k, q, v),
        "The scores are transposed. The weights are not: softmax still runs along the rows.",
    ),
    "Q times 20": Experiment(
        lambda q, k, v: (20 * q, k, v),
        "Each row puts nearly all its weight on its best key, and reads that one value.",
    ),
    "one vector added to every key": Experiment(
        lambda q, k, v: (q, k + torch.arange(1.0, k.shape[1] + 1), v),
        "Each row of scores shifts by a constant. The weights and outputs are unchanged.",
    ),
    "keys and values reordered together": Experiment(
        lambda q, k, v: (q, k[NEXT], v[NEXT]),
        "The columns of the weights move, and the output is unchanged.",
    ),
    "only the keys reordered": Experiment(
        lambda q, k, v: (q, k[NEXT], v), "The output changes: keys now point to other values."
    ),
    "only the values reordered": Experiment(
        lambda q, k, v: (q, k, v[NEXT]), "The weights are unchanged, but the output changes."
    ),
}
ROUNDS = {
    1: ["Q = 0", "Q times 20", "K = 0", "all keys equal"],
    2: ["V = 0", "all values equal", "V = identity"],
    3: ["Q = K", "Q and K swapped"],
    4: [
        "one vector added to every key",
        "keys and values reordered together",
        "only the keys reordered",
    ],
}


def qkv_lab(
    attention: Callable,
    attention_scores: Callable,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    round: int | None = None,
) -> Panel:
    """Edit the queries, keys and values of three tokens, and see what attention makes of them.

    `q`, `k` and `v` have a row for each token. A list offers ready-made changes, such as "Q = 0".
    `round` is the number of one of the chapter's experiments, from 1 to 4. The still picture then
    shows only the changes of that experiment.
    """
    given = {"q": q, "k": k, "v": v}
    boxes = {
        name: [widgets.FloatText(x, step=0.5, layout={"width": "76px"}) for x in numbers(values)]
        for name, values in given.items()
    }

    def results(q: Tensor, k: Tensor, v: Tensor) -> Picture:
        output, weights = attention(q, k, v)
        return (
            show_scores("scaled scores", attention_scores(q, k), TOKENS)
            + show_weights("weights", weights, TOKENS)
            + show_values("output", output, TOKENS)
        )

    def typed() -> list[Tensor]:
        return [
            torch.tensor([float(box.value) for box in boxes[name]]).view(values.shape)
            for name, values in given.items()
        ]

    def draw_still(change: str, **_: float) -> Picture:
        """With the vectors too, which the live widget has in its boxes."""
        vectors = EXPERIMENTS[change].change(*typed()) if change in EXPERIMENTS else typed()
        q = matrix("Q", vectors[0], TOKENS, colour=QUERY)
        k = matrix("K", vectors[1], TOKENS, colour=KEY)
        v = matrix("V", vectors[2], TOKENS, colour=VALUE)
        note = EXPERIMENTS[change].result if change in EXPERIMENTS else ""
        return q + k + v + paragraph(LEGEND) + results(*vectors) + paragraph(note)

    def draw(change: str, **_: float) -> Picture:
        vectors = typed()
        picture = paragraph(f"Normal. {LEGEND}")
        picture += results(*vectors)
        if change in EXPERIMENTS:
            picture += paragraph(f"With {change}.") + results(*EXPERIMENTS[change].change(*vectors))
            picture += folded("What to notice", EXPERIMENTS[change].result)
        return picture

    def editor(name: str, title: str, colour: str) -> widgets.Widget:
        width = given[name].shape[1]
        rows = [
            widgets.HBox(
                [widgets.Label(token, layout={"width": "28px"}), *boxes[name][i * width :][:width]]
            )
            for i, token in enumerate(TOKENS)
        ]
        # Not in the layout: Colab's ipywidgets 7 has no border for one side.
        heading = widgets.HTML(f'<div style="border-top: 4px solid {colour}"><b>{title}</b></div>')
        return widgets.VBox([heading, *rows], layout={"margin": "2px 14px 6px 2px"})

    change = choice("Change", ["nothing", *EXPERIMENTS])
    controls = {f"{name}{i}": box for name in boxes for i, box in enumerate(boxes[name])}
    shown = [
        editor("q", "queries Q", QUERY),
        editor("k", "keys K", KEY),
        editor("v", "values V", VALUE),
        widgets.Box([change], layout={"width": "100%"}),
    ]
    discussed = [{"change": name} for name in ROUNDS.get(round or 0, EXPERIMENTS)]
    panel = Panel(draw, {"change": change, **controls}, shown, discussed)
    panel.draw_still = draw_still
    return panel
