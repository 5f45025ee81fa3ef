"""Chapter 10's labs: windows, the loss, a few steps, and a whole training run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from IPython.display import DisplayHandle, display
from matplotlib.figure import Figure
from torch import Tensor, nn

from gptviz.ui.markup import chips, paragraph, table
from gptviz.ui.panel import Panel, choice, slider
from gptviz.ui.plotting import figure, plot
from gptviz.ui.style import BLUE, GREY, INK, NARROW, ORANGE, PROBABILITY, Picture

MOST_STEPS = 40


def window_lab(make_batch: Callable, ids: Tensor, words: Sequence[str]) -> Panel:
    """Slide a window along a short text, and see the inputs and targets that it gives.

    `ids` has shape (N,), and `words` holds the text of each of those tokens.
    """
    word_of = dict(zip(ids.tolist(), words, strict=True))
    places = [f"place {place}" for place in range(len(ids))]

    def draw(start: int, length: int) -> Picture:
        end = start + length
        text = chips(words, places, marked=range(start, end))
        if end >= len(ids):
            return text + paragraph(
                f"This window does not fit. Its last target would be at place {end}, and the "
                f"text ends at place {len(ids) - 1}."
            )
        inputs, targets = (
            rows[0].tolist() for rows in make_batch(ids, torch.tensor([start]), length)
        )
        examples = [
            [
                " ".join(word_of[each] for each in inputs[: t + 1]),
                word_of[targets[t]],
                str(inputs[t]),
                str(targets[t]),
            ]
            for t in range(length)
        ]
        return text + table(["the model sees", "target", "input id", "target id"], examples)

    last = len(ids) - 1
    controls = {"start": slider("Start", 0, 0, last), "length": slider("Length", 3, 1, last)}
    return Panel(draw, controls, discussed=[{"start": 3}, {"start": 4}])


def _probabilities(tokens: Sequence[str], logits: Tensor, targets: Sequence[int]) -> Picture:
    probs = logits.softmax(dim=-1).tolist()
    listed = ", ".join(f"{token} {prob:.2f}" for token, prob in zip(tokens, probs, strict=True))
    return Picture(_probability_bars(tokens, probs, targets).html, f"Probabilities: {listed}")


@plot
def _probability_bars(
    tokens: Sequence[str], probs: Sequence[float], targets: Sequence[int]
) -> Figure:
    drawn = figure(2.5, NARROW)
    axes = drawn.subplots()
    bars = axes.bar(tokens, probs, color=PROBABILITY)
    labels = [
        f"target\n{prob:.2f}" if token in targets else f"{prob:.2f}"
        for token, prob in enumerate(probs)
    ]
    axes.bar_label(bars, labels, padding=2)
    axes.set(title="Probabilities, after the softmax", ylim=(0, 1.25), yticks=[0, 0.5, 1])
    return drawn


@plot
def _loss_of_a_probability(probability: float, loss: float) -> Figure:
    drawn = figure(2.5, NARROW)
    axes = drawn.subplots()
    top = max(6, loss + 1)
    losses = torch.linspace(0, top, 100)
    axes.plot((-losses).exp().tolist(), losses.tolist(), color=GREY)
    axes.plot(probability, loss, "o", color=PROBABILITY, markersize=8, clip_on=False)
    axes.set(title=f"loss = −ln {probability:.3g} = {loss:.2f}", ylim=(0, top))
    axes.set(xlabel="probability of the target", ylabel="loss")
    return drawn


def cross_entropy_lab(
    next_token_loss: Callable, logits: Tensor, tokens: Sequence[str], target: int
) -> Panel:
    """Move one position's logits (V,), and see the probability of its target, and the loss.

    `tokens` names the logits, and `target` is the index of the right one.
    """
    names = [f"logit_{token}" for token in range(len(tokens))]

    def draw(target: int, **chosen: float) -> Picture:
        row = torch.tensor([chosen[name] for name in names])
        loss = float(next_token_loss(row.reshape(1, 1, -1), torch.tensor([[target]])))
        probability = float(row.softmax(dim=-1)[target])
        return _probabilities(tokens, row, [target]) + _loss_of_a_probability(probability, loss)

    controls = {
        name: slider(f"Logit of {token}", logit, -6, 6, 0.5)
        for name, token, logit in zip(names, tokens, logits.tolist(), strict=True)
    }
    controls["target"] = choice("Target", [(token, i) for i, token in enumerate(tokens)], target)
    likeliest = int(logits.argmax())
    discussed = [{names[target]: 6.0}, {names[likeliest]: 6.0}, dict.fromkeys(names, 0.0)]
    return Panel(draw, controls, discussed=discussed)


@plot
def _loss_at_each_step(losses: Sequence[float]) -> Figure:
    drawn = figure(2.5, NARROW)
    axes = drawn.subplots()
    axes.plot(losses, ".-", color=INK, linewidth=1)
    axes.set(title=f"Step {len(losses) - 1}: loss {losses[-1]:.2f}", xlabel="step", ylabel="loss")
    axes.set(xlim=(-1, MOST_STEPS + 1), ylim=(0, 1.1 * max(losses)))
    return drawn


def train_step_lab(
    train_step: Callable, logits: Tensor, tokens: Sequence[str], targets: Sequence[int]
) -> Panel:
    """Choose a learning rate, and watch gradient descent on a model that is one row of logits.

    `logits` (V,) is where it starts, `tokens` names them, and `targets` holds the indices that it
    is to predict.
    """
    batch_targets = torch.tensor(targets).unsqueeze(1)
    batch_inputs = torch.zeros_like(batch_targets)

    @torch.enable_grad()
    def draw(learning_rate: float, steps: int) -> Picture:
        model = nn.Embedding.from_pretrained(logits.clone().unsqueeze(0), freeze=False)
        optimizer = torch.optim.SGD(model.parameters(), lr=learning_rate)
        losses = [train_step(model, optimizer, batch_inputs, batch_targets) for _ in range(steps)]
        learned = model.weight.detach()[0]
        # A step reports the loss from before its update, so the last one is still to be measured.
        losses.append(-float(learned.log_softmax(dim=-1)[batch_targets].mean()))
        return _probabilities(tokens, learned, targets) + _loss_at_each_step(losses)

    controls = {
        "learning_rate": choice("Learning rate", [(f"{lr:g}", lr) for lr in (0.1, 1, 3, 10)], 1),
        "steps": slider("Steps", MOST_STEPS, 0, MOST_STEPS),
    }
    return Panel(draw, controls, discussed=[{"learning_rate": 0.1}, {"learning_rate": 10}])


@dataclass(frozen=True)
class Moment:
    """The losses and a sample of text, at one step of training."""

    step: int
    training: float
    held_out: float  # The loss on the validation set.
    sample: str


class TrainingLog:
    """A live plot of a training run's losses, with the latest sample of its text.

    `baselines` maps a label to a loss, for a dotted line to compare with.
    """

    def __init__(self, title: str, baselines: dict[str, float] | None = None) -> None:
        self.title, self.baselines = title, baselines or {}
        self.moments: list[Moment] = []
        self._shown: DisplayHandle | None = None

    def add(self, step: int, training: float, held_out: float, sample: str = "") -> None:
        """Record the training loss, the validation loss and any sample at a step, and redraw."""
        self.moments.append(Moment(step, training, held_out, sample))
        picture = self.picture(self.moments[-1])
        if self._shown:
            self._shown.update(picture)
        else:
            self._shown = display(picture, display_id=True)

    def picture(self, moment: Moment) -> Picture:
        """Return the loss curves with one of the log's `moments` marked, and its sample."""
        curves = _curves(self, moment)
        if not moment.sample:
            return curves
        return curves + paragraph("It writes: " + moment.sample.replace("\n", "↵"))


@plot
def _curves(log: TrainingLog, moment: Moment) -> Figure:
    drawn = figure(3.2, NARROW)
    axes, steps = drawn.subplots(), [each.step for each in log.moments]
    axes.plot(steps, [m.training for m in log.moments], ".--", color=ORANGE, label="training")
    axes.plot(steps, [m.held_out for m in log.moments], ".-", color=BLUE, label="validation")
    axes.plot(moment.step, moment.held_out, "o", color=BLUE, markersize=9, fillstyle="none")
    for name, loss in log.baselines.items():
        axes.axhline(loss, color=GREY, linestyle=":", label=f"{name}: {loss:.2f}")
    title = f"{log.title}, step {moment.step}:\nvalidation loss {moment.held_out:.2f}"
    axes.set(title=title, xlabel="step", ylabel="loss", ylim=(0, None))
    # Below the plot, since a validation loss that rises again would run through any corner.
    drawn.legend(loc="outside lower center", ncols=3, columnspacing=1)
    return drawn


def training_lab(*logs: TrainingLog) -> Panel:
    """Choose a step of a finished training run, and read what the model wrote at that step."""

    def draw(step: int, log: TrainingLog) -> Picture:
        return log.picture(min(log.moments, key=lambda moment: abs(moment.step - step)))

    steps = [moment.step for moment in logs[0].moments]
    spacing = steps[1] - steps[0] if len(steps) > 1 else 1
    controls = {
        "step": slider("Step", steps[-1], steps[0], steps[-1], spacing),
        "log": choice("Model", [(log.title, log) for log in logs]),
    }
    discussed = [{"log": log, "step": step} for log in logs for step in (100, 500, steps[-1])]
    return Panel(draw, controls, discussed=discussed)
