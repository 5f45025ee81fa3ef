"""Chapter 20's labs: rounding error, softmax a tile at a time, and the accept rule."""

import math
from collections.abc import Callable

import torch
from matplotlib.figure import Figure
from torch import Tensor

from gptviz.ui.markup import matrix, paragraph, shaded_grid
from gptviz.ui.panel import Panel, choice, slider
from gptviz.ui.plotting import figure, plot
from gptviz.ui.style import GREY, INK, NARROW, PARAMETER, PROBABILITY, RED, SCORE, Picture

BITS = range(2, 9)
SENTENCE = "The cat sat on the mat and slept"
LENGTH, TILE = 8, 2
CANDIDATES, TARGET = ("mat", "sofa", "moon"), (0.5, 0.3, 0.2)


@plot
def _errors(one_scale: list[float], by_row: list[float], outlier: int) -> Figure:
    drawn = figure(3.3, NARROW)
    axes = drawn.subplots()
    ways = [
        ("one scale for the matrix", one_scale, RED, "--"),
        ("a scale for each row", by_row, PARAMETER, "-"),
    ]
    for name, errors, colour, dashes in ways:
        label = f"{name}: {errors[-1]:.1f}% at 8 bits"
        axes.plot(BITS, errors, dashes, color=colour, marker="o", markersize=3, label=label)
    axes.set(xlabel="bits", ylabel="error, % of a typical weight", yscale="log")
    axes.set_title(f"Rounding error, with the furthest\nweight multiplied by {outlier}")
    axes.set_yticks([1, 10, 100], ["1", "10", "100"])
    axes.yaxis.set_minor_formatter("")
    drawn.legend(loc="outside lower center")
    return drawn


def bits_lab(quantize_rows: Callable, weight: Tensor) -> Panel:
    """See the error of rounding a matrix `weight`, with one scale for each row or one for all."""

    def draw(outlier: int) -> Picture:
        changed = weight.detach().clone()
        changed.view(-1)[changed.abs().argmax()] *= outlier
        size = float(weight.detach().norm())

        def errors(rows: int) -> list[float]:
            shaped = changed.reshape(rows, -1)
            rounded = (quantize_rows(shaped, bits) for bits in BITS)
            return [
                100 * float((codes * scales - shaped).norm()) / size for codes, scales in rounded
            ]

        return _errors(errors(1), errors(len(weight)), outlier)

    return Panel(draw, {"outlier": slider("Outlier", 1, 1, 20)}, discussed=[{"outlier": 20}])


def tiles_lab(running_softmax: Callable) -> Panel:
    """Step through a causal softmax over eight tokens, whose keys arrive two at a time."""
    places = torch.arange(LENGTH)
    scores = (2 * torch.sin(1.3 * places[:, None] + 2.1 * places) + 0.3 * places).round(decimals=1)
    scores = scores.masked_fill(places > places[:, None], -math.inf)
    names = SENTENCE.split()

    def draw(tiles: int) -> Picture:
        top, total = torch.full((LENGTH, 1), -math.inf), torch.zeros(LENGTH, 1)
        for tile in scores.split(TILE, dim=1)[:tiles]:
            top, total = running_softmax(top, total, tile)
        end = tiles * TILE
        weights = (scores - top).exp() / total
        latest = scores[:, end - TILE : end].tolist()
        held = [[(f"{s:.1f}", max(s, 0) / float(scores.max())) for s in row] for row in latest]
        so_far = [
            [(f"{w:.2f}", w) if key < end else ("·", 0.0) for key, w in enumerate(row)]
            for row in weights.tolist()
        ]
        gap = float((weights.masked_fill(places >= end, 0) - scores.softmax(dim=-1)).abs().max())
        return (
            shaded_grid("this tile's scores", held, names, names[end - TILE : end], SCORE)
            + matrix("kept", torch.cat([top, total], dim=1), names, ["top", "total"], math.inf)
            + shaded_grid("weights so far (never stored)", so_far, names, names, PROBABILITY)
            + paragraph(f"Rows are queries. Largest difference from the true softmax: {gap:.2f}.")
        )

    controls = {"tiles": slider("Tiles done", 1, 1, LENGTH // TILE)}
    return Panel(draw, controls, discussed=[{"tiles": 2}, {"tiles": LENGTH // TILE}])


@plot
def _stacked(title: str, accepted: Tensor, extra: Tensor, name: str, colour: str) -> Figure:
    """Each token's accepted probability, with more on top of it, against the target's."""
    drawn = figure(2.9, NARROW)
    axes = drawn.subplots()
    places, lower = range(len(CANDIDATES)), accepted.tolist()
    axes.bar(places, lower, 0.6, color=PROBABILITY, label="accepted")
    axes.bar(places, extra.tolist(), 0.6, bottom=lower, color=colour, label=name)
    lefts, rights = ([place + side for place in places] for side in (-0.4, 0.4))
    axes.hlines(TARGET, lefts, rights, INK, "dashed", label="target")
    totals = zip(CANDIDATES, (accepted + extra).tolist(), strict=True)
    axes.set_xticks(places, [f"{token}\n{total:.2f}" for token, total in totals])
    axes.set(title=title, ylabel="probability", ylim=(0, 1))
    drawn.legend(loc="outside lower center", ncols=3)
    return drawn


def accept_lab(leftover_probs: Callable) -> Panel:
    """Change a draft model's probabilities, and see what speculative decoding makes of them."""
    target = torch.tensor(TARGET)

    def draw(moon: float, source: str) -> Picture:
        # The other two tokens get equal shares, so the draft never equals the target.
        draft = torch.tensor([(1 - moon) / 2, (1 - moon) / 2, moon])
        accepted = torch.minimum(target, draft)
        rate = float(accepted.sum())
        replacement = leftover_probs(target, draft) if source == "leftover" else target
        replaced = (1 - rate) * replacement
        final = accepted + replaced
        shares = ", ".join(f"{share:.2f}" for share in final.tolist())
        verdict = "are" if torch.allclose(final, target, atol=1e-4) else "are not"
        return (
            _stacked("What the draft model proposes", accepted, draft - accepted, "rejected", RED)
            + _stacked("What comes out", accepted, replaced, "replacements", GREY)
            + paragraph(
                f"The acceptance rate is {rate:.2f}. The final probabilities are {shares}, "
                f"which {verdict} the target's."
            )
        )

    sources = [("the leftover probabilities", "leftover"), ("the target (a mistake)", "target")]
    controls = {
        "moon": slider("Draft's moon", 0.6, 0, 1, 0.05),
        "source": choice("Replacement from", sources),
    }
    return Panel(draw, controls, discussed=[{"moon": 0.9}, {"source": "target"}])
