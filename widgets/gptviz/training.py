"""Chapter 10's widgets: a training run as it happens, and afterwards."""

from dataclasses import dataclass

from IPython.display import DisplayHandle, display
from matplotlib.figure import Figure

from gptviz.markup import paragraph
from gptviz.panel import Panel, choice, slider
from gptviz.style import BLUE, GREY, ORANGE, Picture, figure, plot


@dataclass(frozen=True)
class Moment:
    step: int
    training: float
    held_out: float
    sample: str


class TrainingLog:
    """Loss curves and the latest sample, drawn again in place as each moment is added."""

    def __init__(self, title: str, baselines: dict[str, float] | None = None) -> None:
        self.title, self.baselines = title, baselines or {}
        self.moments: list[Moment] = []
        self._shown: DisplayHandle | None = None

    def add(self, step: int, training: float, held_out: float, sample: str) -> None:
        self.moments.append(Moment(step, training, held_out, sample))
        picture = self.picture(self.moments[-1])
        if self._shown:
            self._shown.update(picture)
        else:
            self._shown = display(picture, display_id=True)

    def picture(self, moment: Moment) -> Picture:
        return _curves(self, moment) + paragraph("It writes: " + moment.sample.replace("\n", "↵"))


@plot
def _curves(log: TrainingLog, moment: Moment) -> Figure:
    drawn = figure(2.9)
    axes, steps = drawn.subplots(), [each.step for each in log.moments]
    axes.plot(steps, [m.training for m in log.moments], ".--", color=ORANGE, label="training")
    axes.plot(steps, [m.held_out for m in log.moments], ".-", color=BLUE, label="held out")
    axes.plot(moment.step, moment.held_out, "o", color=BLUE, markersize=9, fillstyle="none")
    for name, loss in log.baselines.items():
        axes.axhline(loss, color=GREY, linestyle=":", label=f"{name}: {loss:.2f}")
    title = f"{log.title}, step {moment.step}: held-out loss {moment.held_out:.2f}"
    axes.set(title=title, xlabel="step", ylabel="loss", ylim=(0, None))
    axes.legend(loc="upper right")
    return drawn


def training_lab(*logs: TrainingLog) -> Panel:
    """Wind finished runs back, and read what each model wrote at any moment."""

    def draw(step: int, log: TrainingLog) -> Picture:
        return log.picture(min(log.moments, key=lambda moment: abs(moment.step - step)))

    steps = [moment.step for moment in logs[0].moments]
    spacing = steps[1] - steps[0] if steps[1:] else 1
    controls = {
        "step": slider("Step", steps[-1], steps[0], steps[-1], spacing),
        "log": choice("Model", [(log.title, log) for log in logs]),
    }
    discussed = [{"log": log, "step": step} for log in logs for step in (100, 500, steps[-1])]
    return Panel(draw, controls, discussed=discussed)
