"""Chapter 15's widget: rotated queries and keys, whose score depends on their distance alone."""

from collections.abc import Callable

import torch
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from gptviz.panel import Panel, slider
from gptviz.style import GREY, KEY, QUERY, figure, plot

BASE = 64.0
# Three pairs in the half-split layout, each of length 1.
Q = torch.tensor([1.0, 0.6, 0.8, 0.0, 0.8, -0.6])
K = torch.tensor([0.8, 0.0, 1.0, 0.6, 1.0, 0.0])


def rotation_lab(rotary_angles: Callable, rotate_pairs: Callable) -> Panel:
    """One query and one key, turned by the learner's functions for their positions."""

    @plot
    def draw(key_at: int, distance: int) -> Figure:
        query_at = key_at + distance
        angles = rotary_angles(query_at + 1, len(Q), BASE)
        q = rotate_pairs(Q[None], angles[query_at : query_at + 1]).reshape(2, -1)
        k = rotate_pairs(K[None], angles[key_at : key_at + 1]).reshape(2, -1)
        drawn = figure(3.1)
        for pair, axes in enumerate(drawn.subplots(1, q.shape[1])):
            axes.add_patch(Circle((0, 0), 1, fill=False, color=GREY, linestyle=":"))
            for name, (x, y), colour, end in [
                ("query", q[:, pair], QUERY, "o"),
                ("key", k[:, pair], KEY, "s"),
            ]:
                axes.plot(
                    [0, x], [0, y], color=colour, lw=2.5, marker=end, markevery=[1], label=name
                )
            axes.set(
                xlim=(-1.2, 1.2), ylim=(-1.2, 1.2), aspect=1, xticks=[-1, 0, 1], yticks=[-1, 0, 1]
            )
            axes.set(xlabel=f"feature {pair}", ylabel=f"feature {pair + q.shape[1]}")
            axes.set_title(f"Pair {pair}: q · k = {q[:, pair] @ k[:, pair]:.2f}")
        drawn.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
        drawn.suptitle(
            f"Key at {key_at}, query at {query_at}: in all, q · k = {(q * k).sum():.2f}",
            fontsize=10,
        )
        return drawn

    controls = {
        "key_at": slider("Key's position", 3, 0, 40),
        "distance": slider("Distance", 2, 0, 20),
    }
    return Panel(draw, controls, discussed=[{"key_at": 30}, {"distance": 10}])
