"""The `train` command: a small GPT from scratch, on any text."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from gptcourse.models.generating import check_device
from gptcourse.models.training.gpt_trainer import GPTTrainer, TrainSettings
from gptcourse.models.training.loop import RunRequest, run_training
from gptcourse.models.training.output_files import LOSS_PLOT
from gptcourse.models.training.text_file import read_text
from gptref import CourseError, count_parameters

MAX_PARAMETERS = 130_000_000
# The limit on batch size x context length x d_model x layers. Each costs about 70 bytes of memory.
MAX_ACTIVATIONS = 120_000_000


def train(
    text_file: Path | None, out: Path, options: dict[str, Any], device: str, overwrite: bool
) -> None:
    """Start or resume a run in `out`. `options` holds the TrainSettings that the user typed."""
    check_device(device)
    request = RunRequest(out, overwrite, TrainSettings, options)
    checkpoint = request.find_checkpoint()
    defaults = checkpoint.settings if checkpoint else TrainSettings()
    settings = replace(defaults, **options)
    _require_fits_in_memory(settings)

    text = read_text(text_file, settings.context_length)
    data_digest = hashlib.sha256(text).hexdigest()
    run_training(request, lambda: GPTTrainer(settings, text, device), data_digest)
    click.echo(
        f'See {out / LOSS_PLOT}, and try: generate "The " --model "{out}" --max-new-tokens 200'
    )


def _require_fits_in_memory(settings: TrainSettings) -> None:
    n_parameters = count_parameters(settings.config)
    if n_parameters > MAX_PARAMETERS:
        raise CourseError(
            f"That is {n_parameters:,} parameters: choose sizes that give under 130 million."
        )
    n_tokens = settings.batch_size * settings.context_length
    if n_tokens * settings.d_model * settings.n_layers > MAX_ACTIVATIONS:
        raise CourseError("A step would take over 8 GB: lower --batch-size or --context-length.")
