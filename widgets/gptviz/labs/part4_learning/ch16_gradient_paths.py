"""Chapter 16's labs for its worked examples: what each path of a small graph brings back."""

import math
from collections.abc import Callable, Sequence

import torch
from matplotlib.figure import Figure
from torch import Tensor

from gptviz.labs.running_example import FEATURES, KEYS, TOKENS, VALUES
from gptviz.ui.markup import paragraph, table
from gptviz.ui.panel import Panel, choice, slider, switch
from gptviz.ui.plotting import figure, plot
from gptviz.ui.style import GRADIENT, GREY, NARROW, PROBABILITY, Picture

X, TARGET = 2.0, 0.5  # The miniature block's input and target.

CAT = (3.0, 11.0, 17.0, 9.0)
NORM_GRADIENTS = {
    "(2, 15, 7, 0)": (2.0, 15.0, 7.0, 0.0),
    "(5, 5, 5, 5)": (5.0, 5.0, 5.0, 5.0),
    "(-7, 1, 7, -1)": (-7.0, 1.0, 7.0, -1.0),
    "(0, 10, 0, 0)": (0.0, 10.0, 0.0, 0.0),
}


def graph_lab(tiny_backward: Callable, numerical_gradient: Callable) -> Panel:
    """Set the two weights of a miniature block, and check its gradients by finite differences."""

    def loss_of(numbers: Tensor) -> Tensor:
        x, w, v = numbers
        return (x + v * torch.tanh(w * x) - TARGET) ** 2

    def draw(w: float, v: float) -> Picture:
        numbers = torch.tensor([X, w, v], dtype=torch.float64)
        derived = tiny_backward(*numbers, torch.tensor(TARGET, dtype=torch.float64))
        measured = numerical_gradient(loss_of, numbers)
        h = math.tanh(w * X)
        y = X + v * h
        grad_x, grad_y = float(derived[0]), 2 * (y - TARGET)
        forwards = paragraph(
            f"Forwards: x = {X:g}, z = {_short(w * X)}, h = {_short(h)}, y = {_short(y)}, and the "
            f"loss is {_short(float(loss_of(numbers)))}. The slope of tanh is {_short(1 - h**2)}."
        )
        parts = _bars(
            "The two parts of grad_x",
            ["along the shortcut", "through z", "their sum"],
            [grad_y, grad_x - grad_y, grad_x],
        )
        names = ("grad_x", "grad_w", "grad_v")
        rows = [
            [name, _short(float(one)), _short(float(other))]
            for name, one, other in zip(names, derived, measured, strict=True)
        ]
        return forwards + parts + table(["", "backpropagation", "finite differences"], rows)

    controls = {"w": slider("w", 0.3, -3, 3, 0.1), "v": slider("v", -1.5, -3, 3, 0.1)}
    return Panel(draw, controls, discussed=[{"v": 0.0}, {"w": -3.0}])


def norm_paths_lab(layer_norm_backward: Callable) -> Panel:
    """See the three paths by which a gradient goes back through the layer norm of one vector."""

    def draw(gradient: str, eps: float) -> Picture:
        x, g = torch.tensor(CAT), torch.tensor(NORM_GRADIENTS[gradient])
        s = torch.sqrt(x.var(correction=0) + eps)
        n = (x - x.mean()) / s
        # With a scale of ones, the gradient of the output is that of n.
        grad_x = layer_norm_backward(g[None, None], x[None, None], torch.ones(4), eps)[0][0, 0]
        paths = {
            "1: directly": g / s,
            "2: through the mean": -g.mean().expand(4) / s,
            "3: through the divisor": -n * (g * n).mean() / s,
        }
        rows = [[name, *map(_short, part.tolist())] for name, part in paths.items()]
        rows.append(["their sum, grad_x", *map(_short, grad_x.tolist())])
        return (
            paragraph(f"s = {_short(float(s))}, n = {_listed(n)}, and grad_x = {_listed(grad_x)}.")
            + _direct_and_whole(g / s, grad_x)
            + table(["path", "feature 0", "1", "2", "3"], rows)
        )

    controls = {
        "gradient": choice("g", list(NORM_GRADIENTS)),
        "eps": choice("eps", [("1e-5", 1e-5), ("75", 75.0)]),
    }
    _, level, along_n, _ = NORM_GRADIENTS
    discussed: list[dict] = [
        {"gradient": level},
        {"gradient": along_n},
        {"gradient": along_n, "eps": 75.0},
    ]
    return Panel(draw, controls, discussed=discussed)


def score_gradient_lab(attention_backward: Callable) -> Panel:
    """Move one query, and see its attention weights and the gradients of its scores."""

    def draw(noun: float, verb: float, wanted: str, masked: bool) -> Picture:
        q, k, v = torch.tensor([[noun, verb]]), torch.tensor(KEYS), torch.tensor(VALUES)
        scores = q @ k.T / math.sqrt(2)
        if masked:
            scores[0, TOKENS.index("cat")] = -math.inf
        weights = scores.softmax(dim=-1)
        grad_output = torch.zeros(1, len(FEATURES))
        grad_output[0, FEATURES.index(wanted)] = -1
        grad_weights = v @ grad_output[0]
        average = weights[0] @ grad_weights
        grad_scores = weights[0] * (grad_weights - average)
        grad_q, _, _ = attention_backward(grad_output, q, k, v, weights)
        return (
            _bars("Attention weights", TOKENS, weights[0].tolist(), PROBABILITY, (0, 1.2))
            + _bars("Gradients of the scores", TOKENS, grad_scores.tolist(), GRADIENT, (-4, 4))
            + paragraph(
                f"The weights get the gradients {_listed(grad_weights)}, whose weighted average "
                f"is {_short(float(average))}. The scores get {_listed(grad_scores)}, and the "
                f"query gets {_listed(grad_q[0])}."
            )
        )

    controls = {
        "noun": slider("Query: noun", 1.0, -5, 5, 0.5),
        "verb": slider("Query: verb", 0.0, -5, 5, 0.5),
        "wanted": choice("The loss wants more", FEATURES, FEATURES.index("calm")),
        "masked": switch("Mask cat", False),
    }
    return Panel(draw, controls, discussed=[{"noun": 5.0}, {"masked": True}])


def _short(value: float) -> str:
    # Adding 0.0 turns a rounded -0.0 into 0.0.
    return f"{round(value, 3) + 0.0:g}"


def _listed(vector: Tensor) -> str:
    return "(" + ", ".join(map(_short, vector.tolist())) + ")"


@plot
def _bars(
    title: str,
    labels: Sequence[str],
    values: Sequence[float],
    colour: str = GRADIENT,
    limits: tuple[float, float] | None = None,
) -> Figure:
    drawn = figure(1.7, NARROW)
    axes = drawn.subplots()
    bars = axes.barh(labels, values, height=0.6, color=colour)
    axes.bar_label(bars, [_short(value) for value in values], padding=3)
    axes.axvline(0, color=GREY, linewidth=0.8)
    reach = 1.5 * max(1.0, *map(abs, values))
    axes.set(title=title, xlim=limits or (-reach, reach))
    axes.invert_yaxis()
    return drawn


@plot
def _direct_and_whole(direct: Tensor, grad_x: Tensor) -> Figure:
    drawn = figure(2.6, NARROW)
    axes = drawn.subplots()
    series = [("path 1 alone", direct, GREY, -0.2), ("all three paths", grad_x, GRADIENT, 0.2)]
    for name, values, colour, offset in series:
        places = [feature + offset for feature in range(len(values))]
        bars = axes.bar(places, values.tolist(), width=0.38, color=colour, label=name)
        axes.bar_label(bars, [_short(value) for value in values.tolist()], padding=2)
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.set(title="The gradient of x", xlabel="feature", xticks=range(4), ylim=(-2, 3.6))
    drawn.legend(loc="outside lower center", ncols=2)
    return drawn
