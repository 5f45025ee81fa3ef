"""What a training run keeps in its folder. docs/training.md describes the files."""

import io
import json
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from matplotlib.figure import Figure
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from gptcourse.files import write_whole
from gptcourse.models.training.run import Measurement, Run, Settings
from gptref import CourseError, GPTConfig
from gptref.tokenizer import BYTE_VOCABULARY, END_OF_TEXT

FORMAT = 1
CHECKPOINT = "checkpoint.safetensors"
# The checkpoint comes last, so that a removal that is cut short leaves a run that can be resumed.
FILES = ("model.safetensors", "config.json", "vocab.json", "loss.png", "samples.txt", CHECKPOINT)
MOMENTS = ("exp_avg", "exp_avg_sq")


@dataclass(frozen=True)
class Checkpoint:
    settings: Settings
    text_digest: str
    history: list[Measurement]
    tensors: dict[str, Tensor]

    def restore(self, run: Run) -> None:
        """Put a fresh run of the same sizes into the state in which this was saved."""
        run.history, run.steps_done = self.history, self.history[-1].step
        for name, weight in run.tensors.items():
            weight.data.copy_(self.tensors[f"weights.{name}"])
            if run.steps_done:
                state = {m: self.tensors[f"{m}.{name}"].to(weight, copy=True) for m in MOMENTS}
                step = torch.tensor(float(run.steps_done), device=weight.device)
                run.optimizer.state[weight] = state | {"step": step}


def read_checkpoint(folder: Path) -> Checkpoint | None:
    path = folder / CHECKPOINT
    if not path.exists():
        return None
    try:
        with safe_open(path, "pt", backend="pread") as file:
            notes = file.metadata() or {}
            if (version := int(notes["format_version"])) <= FORMAT:
                history = [Measurement(**each) for each in json.loads(notes["history"])]
                settings = Settings(**json.loads(notes["settings"]))
                return Checkpoint(settings, notes["text_sha256"], history, file.get_tensors())
    except (SafetensorError, KeyError, ValueError, TypeError):
        raise CourseError(
            f"{path} is damaged: restore it, choose another --out, or add --overwrite."
        ) from None
    raise CourseError(f"{path} has format {version}, from a later gptcourse: update the course.")


def write_checkpoint(folder: Path, run: Run, text_digest: str) -> None:
    """All that resuming needs, in one file, which is replaced in one step."""
    tensors = {f"weights.{name}": weight for name, weight in run.tensors.items()}
    for name, weight in run.tensors.items() if run.steps_done else ():
        tensors |= {f"{m}.{name}": run.optimizer.state[weight][m] for m in MOMENTS}
    notes = {
        "format_version": str(FORMAT),
        "settings": json.dumps(asdict(run.settings)),
        "text_sha256": text_digest,
        "history": json.dumps([asdict(each) for each in run.history]),
    }
    write_whole(folder / CHECKPOINT, save(tensors, notes))


def write_model(folder: Path, run: Run) -> None:
    """The weights as they are now, laid out as a published GPT-2 is."""
    write_whole(folder / "config.json", json.dumps(_stored_config(run.config), indent=1).encode())
    write_whole(folder / "vocab.json", json.dumps(BYTE_VOCABULARY).encode())
    notes = {"format": "pt", "format_version": str(FORMAT)}
    write_whole(folder / "model.safetensors", save(run.tensors, notes))


def _stored_config(config: GPTConfig) -> dict[str, object]:
    return {
        "model_type": "gpt2",
        "vocab_size": config.vocab_size,
        "n_positions": config.context_length,
        "n_embd": config.d_model,
        "n_head": config.n_heads,
        "n_layer": config.n_layers,
        **dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), config.dropout),
        **dict.fromkeys(("bos_token_id", "eos_token_id"), BYTE_VOCABULARY[END_OF_TEXT]),
    }


def write_report(folder: Path, history: list[Measurement]) -> None:
    """The loss plot, and the samples."""
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes, steps = figure.subplots(), [each.step for each in history]
    axes.plot(steps, [each.training_loss for each in history], ".--", label="training text")
    axes.plot(steps, [each.held_out_loss for each in history], ".-", label="held-out text")
    axes.set(xlabel="step", ylabel="loss, in nats a byte", ylim=(0, None))
    axes.legend()
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    write_whole(folder / "loss.png", picture.getvalue())
    samples = "".join(f"--- step {each.step}\n{each.sample}\n" for each in history)
    write_whole(folder / "samples.txt", samples.encode())
