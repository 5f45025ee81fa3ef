"""What a run of `train` or `finetune` keeps in its folder. docs/training.md describes the files."""

import io
import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from gptcourse.files import in_one_step, write_if_changed, write_whole
from gptcourse.models.training.run import Measurement, Run, Settings
from gptcourse.models.training.tuning_run import TuningRun
from gptref import CourseError
from gptref.io.model_folder import WEIGHTS, write_weights

AnyRun = Run | TuningRun
FORMAT = 2
CHECKPOINT = "checkpoint.safetensors"
SMALL = ("config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json")
# The checkpoint comes last, so that a removal that is cut short leaves a run that can be resumed.
FILES = (WEIGHTS, *SMALL, "vocab.json", "loss.png", "samples.txt", CHECKPOINT)
# With those that another program's model may have, and that would be read beside ours.
OF_ANY_MODEL = ("model.safetensors.index.json", "chat_template.jinja", "merges.txt", *FILES)
MOMENTS = ("exp_avg", "exp_avg_sq")


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    settings: Any
    text_digest: str
    history: list[Measurement]
    tensors: dict[str, Tensor]

    def restore(self, run: AnyRun) -> None:
        """Put a fresh run of the same sizes into the state in which this was saved."""
        run.history, run.steps_done = self.history, self.history[-1].step
        for name, weight in run.tensors.items():
            weight.data.copy_(self._stored(f"weights.{name}", weight))
            if run.steps_done:
                state = {m: self._stored(f"{m}.{name}", weight) for m in MOMENTS}
                step = torch.tensor(float(run.steps_done), device=weight.device)
                run.optimizer.state[weight] = state | {"step": step}

    def _stored(self, name: str, like: Tensor) -> Tensor:
        tensor = self.tensors.get(name)
        if tensor is None or tensor.shape != like.shape:
            raise _damaged(self.path, f"it has no {name} of the right shape")
        if not tensor.isfinite().all():
            raise _damaged(self.path, f"its {name} holds NaN or infinity")
        return tensor.to(like, copy=True)


def _damaged(path: Path, how: str) -> CourseError:
    return CourseError(
        f"{path} is damaged ({how}): restore it, choose another --out, or add --overwrite."
    )


def read_checkpoint(folder: Path, kind: Any = Settings) -> Checkpoint | None:
    """`kind` is the class of the settings of the command that is to resume it."""
    path = folder / CHECKPOINT
    if not path.exists():
        return None
    try:
        with safe_open(path, "pt", backend="pread") as file:
            notes = file.metadata() or {}
            version = int(notes["format_version"])
            command = notes.get("command", "train")  # Format 1 knew no other, and no learning rate.
            if version <= FORMAT and command == kind.COMMAND:
                history = [_checked(Measurement, each) for each in json.loads(notes["history"])]
                settings = _checked(kind, json.loads(notes["settings"]))
                if history[-1].step < 0 or settings.batch_size < 1:
                    raise ValueError
                return Checkpoint(path, settings, notes["text_sha256"], history, file.get_tensors())
    except SafetensorError:
        raise _damaged(path, "it is cut short, or is another kind of file") from None
    except (LookupError, ValueError, TypeError):
        raise _damaged(path, "its settings or its history cannot be read") from None
    if version > FORMAT:
        raise CourseError(
            f"{path} has format {version}, from a later gptcourse: update the course."
        )
    raise CourseError(
        f"{folder} holds a run of `{command}`: choose another --out, or add --overwrite."
    )


def _checked(kind: Any, values: Any) -> Any:
    """A dataclass, if each value has its field's type."""
    made = kind(**values)
    for field in fields(kind):
        if not isinstance(getattr(made, field.name), field.type):  # type: ignore[arg-type]
            raise TypeError(field.name)
    return made


def write_checkpoint(folder: Path, run: AnyRun, text_digest: str) -> None:
    """All that resuming needs, in one file, which is replaced in one step."""
    tensors = {f"weights.{name}": weight for name, weight in run.tensors.items()}
    for name, weight in run.tensors.items() if run.steps_done else ():
        tensors |= {f"{m}.{name}": run.optimizer.state[weight][m] for m in MOMENTS}
    notes = {
        "format_version": str(FORMAT),
        "command": run.settings.COMMAND,
        "settings": json.dumps(asdict(run.settings)),
        "text_sha256": text_digest,
        "history": json.dumps([asdict(each) for each in run.history]),
    }
    write_whole(folder / CHECKPOINT, save(tensors, notes))


def write_small_files(folder: Path, run: AnyRun) -> None:
    for name, content in run.small_files().items():
        write_if_changed(folder / name, content)


def write_model(folder: Path, run: AnyRun) -> None:
    """The weights as they are now, laid out as a published model's are."""
    with in_one_step(folder / WEIGHTS) as partial:
        write_weights(partial, run.config, run.weights())


def write_report(folder: Path, run: AnyRun) -> None:
    """The loss plot, and the samples."""
    figure, history = Figure(figsize=(7, 4), layout="constrained"), run.history
    axes, steps = figure.subplots(), [each.step for each in history]
    axes.plot(steps, [each.training_loss for each in history], ".--", label="training text")
    axes.plot(steps, [each.held_out_loss for each in history], ".-", label="held-out text")
    axes.set(xlabel="step", ylabel=f"loss, in nats a {run.unit}", ylim=(0, None))
    axes.legend()
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    write_whole(folder / "loss.png", picture.getvalue())
    samples = "".join(f"--- step {each.step}\n{each.sample}\n" for each in history)
    write_whole(folder / "samples.txt", samples.encode())
