"""The figures of chapter 17: two weights in a ravine, and what goes with an optimizer."""

import math

import torch
from matplotlib.axes import Axes
from torch import Tensor, nn

from drawing import real
from drawing.canvas import (
    FAINT,
    GRADIENT,
    INK,
    LINE,
    MIDDLE,
    PARAMETER,
    TOKEN,
    VECTOR,
    WRONG,
    Canvas,
    number,
    tint,
)
from gptref import (
    adam_direction,
    clip_gradients,
    encode_prompt,
    gpt2_tokenizer,
    learning_rate_at,
    load_gpt2,
    momentum_update,
    next_token_loss,
)
from gptviz.labs.part4_learning.ch17_optimizers import CONTOURS, CURVATURE, START, Ravine

RAVINE = Ravine()
LR = 0.1


def _arrow(
    axes: Axes, start: tuple, end: tuple, colour: str, width: float, bend: float = 0
) -> None:
    head = {"arrowstyle": "-|>", "color": colour, "lw": width, "shrinkA": 0, "shrinkB": 0}
    shape = {"connectionstyle": f"arc3,rad={bend}", "mutation_scale": 16}
    axes.annotate("", end, start, arrowprops=head | shape)


def sgd() -> None:
    canvas = Canvas(48)
    path = RAVINE.momentum_path(momentum_update, LR, 0.0)[:4]
    across = torch.linspace(-1.15, 1.15, 100)

    def curve(which: int, top: float, title: str) -> tuple[Axes, Tensor]:
        canvas.heading(top - 1.7, title)
        axes = canvas.plot(7, top, 39, 15)
        axes.plot(across, CURVATURE[which] / 2 * across**2, color=LINE)
        heights = CURVATURE[which] / 2 * path[:, which] ** 2
        axes.plot(path[:, which], heights, "o", color=PARAMETER, ms=7)
        axes.set(xlabel="w" + "₁₂"[which], ylabel="loss", ylim=(-0.8, 13.5))
        axes.set(xticks=[-1, 0, 1], yticks=[0, 5, 10])
        return axes, heights

    axes, _ = curve(0, 3.5, "Shallow: w₁ creeps")
    axes.text(1.2, 4.6, " → ".join(number(w) for w in path[:, 0].tolist()), ha="right")
    _arrow(axes, (float(path[0, 0]), 2.4), (float(path[-1, 0]), 2.2), INK, 1.2)
    axes, heights = curve(1, 27.5, "Steep: w₂ bounces")
    height = float(heights[0])
    _arrow(axes, (0.95, height), (-0.95, height), INK, 1.2, 0.08)
    _arrow(axes, (-0.95, height), (0.95, height), INK, 1.2, 0.08)
    axes.text(0, 12.2, "steps 1 and 3", ha="center")
    axes.text(0, 6.5, "step 2", ha="center")
    canvas.save("optimizer-sgd")


def _map(canvas: Canvas, top: float, height: float, path: Tensor) -> Axes:
    axes = canvas.plot(7, top, 39, height)
    across, up = torch.linspace(-1.2, 1.35, 150), torch.linspace(-1.35, 1.35, 150)
    heights = RAVINE.loss(torch.stack(torch.meshgrid(across, up, indexing="xy"), dim=-1))
    axes.contour(across, up, heights, CONTOURS, colors=LINE, linewidths=0.6)
    axes.plot(*path.T, ".-", color=PARAMETER, lw=1.4, ms=6)
    axes.plot(0, 0, "+", color=INK, ms=12, mew=1.5)
    axes.text(1.04, 1.08, "start")
    axes.set(xlabel="w₁", ylabel="w₂", xticks=[-1, 0, 1], yticks=[-1, 0, 1])
    return axes


def ravine() -> None:
    canvas = Canvas(55)
    for top, lr, verdict in [(3.5, 0.01, "slow"), (29.5, LR, "it zigzags")]:
        canvas.heading(top - 1.7, f"20 steps at learning rate {lr}: {verdict}")
        _map(canvas, top, 17.5, RAVINE.momentum_path(momentum_update, lr, 0.0))
    canvas.text(MIDDLE, 53.3, "The cross marks the lowest loss.", colour=FAINT)
    canvas.save("optimizer-ravine")


def momentum() -> None:
    canvas = Canvas(35)
    canvas.heading(1.8, f"20 steps with momentum, at learning rate {LR}")
    path = RAVINE.momentum_path(momentum_update, LR, 0.5)
    axes = _map(canvas, 3.8, 26, path)
    offsets = [(-0.07, -0.17), (0.08, 0.02), (0, 0.13), (0, -0.17)]
    for step, (right, up) in enumerate(offsets, start=1):
        w1, w2 = path[step].tolist()
        axes.text(w1 + right, w2 + up, str(step), ha="center", va="center", weight="bold")
    canvas.save("optimizer-momentum")


def gradients() -> None:
    # The shared model in `real` records no gradients.
    model = load_gpt2()
    ids = encode_prompt(gpt2_tokenizer(), real.SENTENCE)
    loss = next_token_loss(model(ids[:, :-1]), ids[:, 1:])
    names = {
        "query.weight": "attention.query.weight",
        "expand.weight": "feed_forward.expand.weight",
        "value.weight": "attention.value.weight",
        "out.weight": "attention.out.weight",
        "norm1.scale": "norm1.scale",
    }
    weights = [model.blocks[0].get_parameter(name) for name in names.values()]
    sizes = [float(grad.square().mean().sqrt()) for grad in torch.autograd.grad(loss, weights)]
    canvas = Canvas(24)
    canvas.heading(1.8, "Typical size of the gradients in GPT-2")
    canvas.text(1, 4.2, f"Block 0, for “{real.SENTENCE}”", align="left", colour=FAINT)
    lengths = [25 * size / max(sizes) for size in sizes]
    canvas.bars(13.5, 6.5, list(names), lengths, [f"{size:.5f}" for size in sizes], GRADIENT)
    ratio = max(sizes) / min(sizes)
    canvas.text(MIDDLE, 21.8, f"The largest is {ratio:.0f} times the smallest.", colour=FAINT)
    canvas.save("optimizer-gradients")


def bias() -> None:
    canvas = Canvas(31)
    canvas.heading(1.8, "Averaging a gradient that is always 20")
    steps, means = list(range(1, 31)), [0.0]
    for _ in steps:
        means.append(0.9 * means[-1] + 0.1 * 20)
    corrected = [means[step] / (1 - 0.9**step) for step in steps]
    axes = canvas.plot(6, 4, 40, 22)
    axes.plot(steps, means[1:], "o-", color=WRONG, ms=4)
    axes.plot(steps, corrected, "o-", color=GRADIENT, ms=4)
    for step in (1, 2, 3):
        axes.text(step + 0.9, means[step] - 0.2, number(means[step]), va="center")
    axes.text(1, 21.3, "with bias correction")
    axes.text(13, 12.5, "m, without it")
    axes.set(xlabel="step", ylim=(0, 24), xticks=[1, 10, 20, 30], yticks=[0, 10, 20])
    canvas.save("optimizer-bias")


def adam() -> None:
    steep = CURVATURE[1]
    first, old_m, old_v = adam_direction(steep * START[1], torch.zeros(()), torch.zeros(()), 1)
    grad = steep * (START[1] - LR * first)
    direction, m, v = adam_direction(grad, old_m, old_v, 2)
    shares = 1 - 0.9**2, 1 - 0.999**2
    m_hat, v_hat = m / shares[0], v / shares[1]

    canvas = Canvas(45)
    left, right = 11, 37
    canvas.heading(1.8, "Step 2 of Adam, for w₂")
    canvas.box(MIDDLE, 6, 15, f"gradient {grad:.0f}", GRADIENT)
    canvas.arrow((16.5, 6), (left, 6), (left, 12.4))
    canvas.arrow((31.5, 6), (right, 6), (right, 12.4))
    canvas.text(left + 0.8, 10, "average it", align="left", colour=FAINT)
    canvas.text(right - 0.8, 10, "average its square", align="right", colour=FAINT)
    canvas.box(left, 14, 18, f"m: {old_m:.3g} → {m:.3g}", bold=True)
    canvas.box(right, 14, 18, f"v: {old_v:.3g} → {v:.4g}", bold=True)
    for x, share, label in [(left, shares[0], f"{m_hat:.2f}"), (right, shares[1], f"{v_hat:.0f}")]:
        canvas.arrow((x, 15.6), (x, 20.4))
        canvas.text(x + 0.8, 18, f"÷ {share:.4g}", align="left", colour=FAINT)
        canvas.box(x, 22, 18, f"corrected: {label}")
    canvas.arrow((right, 23.6), (right, 28.4))
    canvas.text(right - 0.8, 26, "square root", align="right", colour=FAINT)
    canvas.box(right, 30, 18, f"typical size: {v_hat.sqrt():.2f}")
    canvas.arrow((left, 23.6), (left, 35.9))
    canvas.arrow((right, 31.6), (right, 35.9))
    division = f"direction: {m_hat:.2f} ÷ {v_hat.sqrt():.2f} = {direction:.3f}"
    canvas.box(MIDDLE, 37.5, 36, division, GRADIENT)
    canvas.text(MIDDLE, 42.3, "Only the outlined boxes are kept for step 3.", colour=FAINT)
    canvas.save("optimizer-adam")


def decay() -> None:
    canvas = Canvas(46)
    for top, title, kind in [
        (3.5, "Adam with an L2 penalty", torch.optim.Adam),
        (26.5, "AdamW, with weight decay", torch.optim.AdamW),
    ]:
        w = nn.Parameter(torch.ones(2))
        optimizer = kind([w], lr=0.01, weight_decay=0.1)
        history = []
        for step in range(1, 1001):
            w.grad = torch.tensor([0.1, 10.0]) * (-1) ** step
            optimizer.step()
            history.append(w.tolist())
        weak, strong = zip(*history, strict=True)
        canvas.heading(top - 1.7, title)
        axes = canvas.plot(7, top, 38, 14)
        axes.plot(strong, color=PARAMETER, lw=4, label=f"strong noise: {number(strong[-1], 2)}")
        axes.plot(weak, color=INK, lw=1.2, label=f"weak noise: {number(weak[-1], 2)}")
        axes.set(xlabel="step", ylabel="weight", ylim=(-0.1, 1.15), yticks=[0, 0.5, 1])
        axes.legend(loc="center right" if kind is torch.optim.Adam else "upper right", borderpad=0)
    canvas.save("optimizer-decay")


def clipping() -> None:
    limit = 6.5
    grads = [torch.tensor([[1.0, -2.0], [2.0, 4.0]]), torch.tensor([0.0, 12.0])]
    together = clip_gradients(grads, limit)
    separately = [clip_gradients([grad], limit)[0] for grad in grads]
    canvas = Canvas(38)
    axes = canvas.plot(7, 1.5, 39, 31)
    axes.set(xlim=(0, 16.35), ylim=(0, 13), xticks=[0, 2.5, 5], yticks=[0, 6, 12])
    axes.set(xlabel="norm of the weight's gradient", ylabel="norm of the bias's gradient")
    angles = torch.linspace(0, math.pi / 2, 60)
    axes.fill_between(limit * angles.cos(), limit * angles.sin(), color=tint(TOKEN))
    axes.text(6.8, 0.6, f"the limit: norm {limit}", color=FAINT)
    for tensors, colour, width, name in [
        (grads, LINE, 1.5, "before clipping"),
        (separately, WRONG, 2, "each tensor by itself"),
        (together, GRADIENT, 4, "one factor\nfor all"),
    ]:
        x, y = (float(grad.norm()) for grad in tensors)
        _arrow(axes, (0, 0), (x, y), colour, width)
        if tensors is together:
            axes.text(0.2, y + 0.8, name.replace(" ", "\n", 1), weight="bold")
        else:
            label = f"{name}\n({number(x)}, {number(y)}), norm {math.hypot(x, y):.3g}"
            axes.text(x + 0.4, y, label, va="center")
    canvas.save("optimizer-clipping")


def schedule() -> None:
    peak, floor, warmup, total = 0.01, 0.002, 20, 80
    canvas = Canvas(32)
    axes = canvas.plot(9, 1.5, 37, 25)
    steps = range(101)
    axes.axvspan(0, warmup, color=tint(TOKEN), lw=0)
    axes.plot(steps, [learning_rate_at(t, peak, floor, warmup, total) for t in steps], color=INK)
    for step, name in [(10, ""), (warmup, "peak "), (40, ""), (50, ""), (total, "floor ")]:
        rate = learning_rate_at(step, peak, floor, warmup, total)
        axes.plot(step, rate, "o", color=INK)
        left = step - 1 if step == total else step + 2
        axes.text(left, rate + (-0.0003 if step == 10 else 0.0004), f"{name}{rate:.3g}")
    axes.text(0.5, 0.0117, "warm-up", weight="bold")
    axes.text(50, 0.0117, "cosine decay", weight="bold", ha="center")
    axes.set(xlabel="step", ylabel="learning rate", xlim=(0, 102), ylim=(0, 0.0126))
    axes.set(xticks=[0, 10, warmup, 40, 50, total, 100], yticks=[0, 0.005, 0.01])
    canvas.save("optimizer-schedule")


def variances() -> None:
    sublayers, left, length_of_one = 4, 2, 9.5
    canvas = Canvas(31)
    canvas.heading(1.8, "The variances of 4 sublayers, added up")
    goal = left + length_of_one
    for row, divisor in enumerate([1, 4, 2]):
        top = 7.2 + 7.5 * row
        each = 1 / divisor**2
        title = "Factor 1: each adds 1"
        if divisor > 1:
            title = f"Factor 1/{divisor}: each adds 1/{divisor**2}"
        canvas.text(left, top - 1.6, title, align="left")
        width = each * length_of_one
        canvas.grid(left, top, [[""] * sublayers], VECTOR, cell_width=width)
        canvas.line((goal, top - 0.3), (goal, top + 3.6), width=2)
        total = sublayers * each
        end = max(left + total * length_of_one, goal)
        canvas.text(end + 1, top + 1.4, f"total {number(total)}", align="left", bold=total == 1)
    canvas.text(goal, 27.6, "the goal: 1", colour=FAINT)
    canvas.save("optimizer-variances")


def layers() -> None:
    canvas = Canvas(43)
    stream = 5
    canvas.text(1, 1.8, "residual stream", align="left", bold=True)
    canvas.arrow((stream, 3.5), (stream, 41.5), colour=VECTOR, width=4)
    for top, name, first, last in [
        (6, "attention", ["query", "key", "value"], "out"),
        (24, "feed_forward", ["expand"], "project"),
    ]:
        canvas.text(31, top - 0.2, f"block.{name}", code=True)
        canvas.arrow((stream, top + 3.5), (9, top + 3.5))
        canvas.box(12, top + 3.5, 6, "norm")
        width = 26 / len(first)
        canvas.arrow((15, top + 3.5), (18, top + 3.5))
        for place, layer in enumerate(first):
            canvas.box(18 + width * (place + 0.5), top + 3.5, width, layer, PARAMETER)
        canvas.arrow((31, top + 5.1), (31, top + 10.4))
        between = "attention" if name == "attention" else "GELU"
        canvas.text(31.8, top + 7.7, between, align="left", colour=FAINT)
        canvas.box(31, top + 12, 12, last, PARAMETER, bold=True)
        canvas.text(38, top + 12, "× 1/√N", align="left", bold=True)
        canvas.arrow((25, top + 12), (stream + 1.6, top + 12))
        canvas.box(stream, top + 12, 3.2, "+", VECTOR)
    canvas.save("optimizer-layers")


def draw_all() -> None:
    sgd()
    ravine()
    momentum()
    gradients()
    bias()
    adam()
    decay()
    clipping()
    schedule()
    variances()
    layers()
