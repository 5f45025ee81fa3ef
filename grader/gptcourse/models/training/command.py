"""The `train` command: start or resume a run, and see it through."""

import hashlib
import math
import sys
from dataclasses import replace
from pathlib import Path

import click
from tqdm import tqdm

from gptcourse.files import exclusive
from gptcourse.models.generating import check_device
from gptcourse.models.training import folder
from gptcourse.models.training.run import Run, Settings
from gptcourse.models.training.text import read_text
from gptref import CourseError, count_parameters

MEASURE_EVERY = 100
MAX_PARAMETERS = 130_000_000
MAX_ACTIVATIONS = 120_000_000  # Numbers in the streams of one step. Each costs about 70 bytes.
ELSEWHERE = "choose another --out, or add --overwrite to replace it."


def train(
    text_file: Path | None, out: Path, chosen: dict[str, int], device: str, overwrite: bool
) -> None:
    """Train in `out`. `chosen` holds the settings that the user gave."""
    check_device(device)
    checkpoint = None if overwrite else folder.read_checkpoint(out)
    settings = replace(checkpoint.settings if checkpoint else Settings(), **chosen)
    if (size := count_parameters(settings.config)) > MAX_PARAMETERS:
        raise CourseError(f"That is {size:,} parameters: choose sizes that give under 130 million.")
    if (
        settings.batch_size * settings.context_length * settings.d_model * settings.n_layers
        > MAX_ACTIVATIONS
    ):
        raise CourseError("A step would take over 8 GB: lower --batch-size or --context-length.")
    text = read_text(text_file, settings.context_length)
    digest = hashlib.sha256(text).hexdigest()
    with exclusive(out / ".training.lock", f"{out} is in use by another run: wait for it."):
        if checkpoint:
            _check_same_run(out, checkpoint, digest, chosen)
        else:
            _clear(out, overwrite)
        run = Run(settings, text, device)
        if checkpoint:
            checkpoint.restore(run)
        if run.steps_done >= settings.steps:
            raise CourseError(
                f"{out} holds a finished model, of {run.steps_done} steps: give more --steps to "
                f"go on, {ELSEWHERE}"
            )
        start = f"Resuming at step {run.steps_done}" if checkpoint else "Starting"
        click.echo(f"{start}: {size:,} parameters, {len(text):,} bytes of text.")
        try:
            _see_through(run, out, digest)
        except KeyboardInterrupt:
            raise CourseError("Stopped. Run it again, without --overwrite, to resume.") from None
    best = min(run.history, key=lambda each: each.held_out_loss)
    click.echo(f"Kept the model of step {best.step}, with held-out loss {best.held_out_loss:.3f}.")
    click.echo(
        f'See {out / "loss.png"}, and try: generate "The " --model "{out}" --max-new-tokens 200'
    )


def _check_same_run(
    out: Path, checkpoint: folder.Checkpoint, digest: str, chosen: dict[str, int]
) -> None:
    if checkpoint.text_digest != digest:
        raise CourseError(f"{out} holds a model of another text: {ELSEWHERE}")
    for name, value in chosen.items():
        if name != "steps" and (old := getattr(checkpoint.settings, name)) != value:
            raise CourseError(
                f"{out} holds a model with --{name.replace('_', '-')} {old}: {ELSEWHERE}"
            )


def _clear(out: Path, overwrite: bool) -> None:
    for name in folder.FILES:
        if (out / name).exists() and not overwrite:
            raise CourseError(f"{out} already holds a {name}: {ELSEWHERE}")
        (out / name).unlink(missing_ok=True)


def _see_through(run: Run, out: Path, digest: str) -> None:
    steps = run.settings.steps
    if not run.history:
        run.measure()
        folder.write_checkpoint(out, run, digest)
        folder.write_model(out, run)
    with tqdm(total=steps, initial=run.steps_done, unit="step") as bar:
        while run.steps_done < steps:
            if not math.isfinite(loss := run.step()):
                raise CourseError(
                    "The loss is no longer a number: try smaller sizes or another --seed."
                )
            bar.set_postfix_str(f"loss {loss:.2f}", refresh=False)
            bar.update()
            if run.steps_done % MEASURE_EVERY == 0 or run.steps_done == steps:
                bar.write(_keep(run, out, digest), sys.stdout)


def _keep(run: Run, out: Path, digest: str) -> str:
    """Measure and save, and return a line that says how it goes."""
    now = run.measure()
    if now.held_out_loss <= min(each.held_out_loss for each in run.history):
        folder.write_model(out, run)
    folder.write_report(out, run.history)
    folder.write_checkpoint(out, run, digest)  # Last: what a kill cuts short is then done again.
    losses = f"training {now.training_loss:.3f}, held-out {now.held_out_loss:.3f}"
    return f"step {now.step}: {losses}  {now.sample!r}"
