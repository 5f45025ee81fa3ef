"""Chapter 15's lab: rotated queries and keys, whose score depends on their distance alone."""

from collections.abc import Callable

import torch
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from torch import Tensor

from gptviz.ui.markup import paragraph
from gptviz.ui.panel import Panel, slider
from gptviz.ui.plotting import figure, plot
from gptviz.ui.style import GREY, KEY, NARROW, QUERY, SCORE, Picture

BASE = 64.0
FARTHEST = 20
# Three pairs in the half-split layout, each of length 1.
Q = torch.tensor([1.0, 0.6, 0.8, 0.0, 0.8, -0.6])
K = torch.tensor([0.8, 0.0, 1.0, 0.6, 1.0, 0.0])


@plot
def _dials(q: Tensor, k: Tensor) -> Figure:
    """Each pair of a rotated query and a rotated key, as two hands on a dial."""
    q, k = q.reshape(2, -1), k.reshape(2, -1)
    drawn = figure(2.2, NARROW)
    for pair, axes in enumerate(drawn.subplots(1, q.shape[1])):
        axes.add_patch(Circle((0, 0), 1, fill=False, color=GREY, linestyle=":"))
        hands = [("query", q[:, pair], QUERY, "o"), ("key", k[:, pair], KEY, "s")]
        for name, (x, y), colour, end in hands:
            axes.plot([0, x], [0, y], color=colour, lw=2.5, marker=end, markevery=[1], label=name)
        axes.set(xlim=(-1.15, 1.15), ylim=(-1.15, 1.15), aspect=1)
        axes.axis("off")
        axes.set_title(f"Pair {pair}\nq · k = {q[:, pair] @ k[:, pair]:.2f}")
    drawn.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return drawn


@plot
def _by_distance(scores: Tensor, key_at: int, distance: int) -> Figure:
    drawn = figure(2.2, NARROW)
    axes = drawn.subplots()
    axes.plot(scores.tolist(), ".-", color=SCORE)
    axes.plot(distance, float(scores[distance]), "o", color=QUERY, markersize=9)
    axes.set(xlabel="distance from the key to the query", ylabel="score, q · k", ylim=(-3, 3))
    axes.set(title=f"Every distance, with the key at {key_at}", xticks=range(0, FARTHEST + 1, 5))
    return drawn


def rotation_lab(rotary_angles: Callable, rotate_pairs: Callable) -> Panel:
    """Move a query and a key, and see that RoPE makes their score depend only on their distance."""

    def draw(key_at: int, distance: int) -> Picture:
        angles = rotary_angles(key_at + FARTHEST + 1, len(Q), BASE)[key_at:]
        queries = rotate_pairs(Q.repeat(FARTHEST + 1, 1), angles)  # One for each distance.
        key = rotate_pairs(K[None], angles[:1])[0]
        scores = queries @ key
        places = f"Key at {key_at}, query at {key_at + distance}"
        return (
            paragraph(f"{places}: in all, q · k = {scores[distance]:.2f}")
            + _dials(queries[distance], key)
            + _by_distance(scores, key_at, distance)
        )

    controls = {
        "key_at": slider("Key's position", 3, 0, 40),
        "distance": slider("Distance", 2, 0, FARTHEST),
    }
    return Panel(draw, controls, discussed=[{"key_at": 30}, {"distance": 10}])
