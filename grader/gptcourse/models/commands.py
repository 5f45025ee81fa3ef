"""The options of the commands that run models. Each imports torch only once it is called."""

import sys
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import click

from gptcourse.options import FILE, FOLDER, require_finite

MODELS = "gpt2, smollm2, smollm2-instruct, a hub id or a folder."
STEPS, SEED = click.IntRange(1, 10**8), click.IntRange(0, 2**31)
RATE = click.FloatRange(0, 10, min_open=True)


def _together(*options: Callable) -> Callable:
    return lambda command: reduce(lambda wrapped, option: option(wrapped), options[::-1], command)


def _writing(model: str, most: int) -> Callable:
    return _together(
        click.option("--model", "model_name", default=model, help=MODELS),
        click.option(
            "--max-new-tokens", type=click.IntRange(0), default=most, help="How many to add."
        ),
        click.option(
            "--temperature",
            type=click.FloatRange(0),
            default=0.8,
            callback=require_finite,
            help="0 is greedy.",
        ),
        click.option("--top-k", type=click.IntRange(1), help="Draw from the k likeliest tokens."),
        click.option(
            "--top-p",
            type=click.FloatRange(0, 1, min_open=True),
            callback=require_finite,
            help="Draw from the fewest tokens whose probability reaches p.",
        ),
        click.option("--seed", type=click.IntRange(0, 2**63), help="Makes the draws repeatable."),
        click.option("--device", default="cpu", help="cpu, cuda or mps."),
        click.option(
            "--precision",
            type=click.Choice(["float32", "float16", "int8"]),
            default="float32",
            help="Of the weights. The lower, the faster.",
        ),
    )


_a_run = _together(
    click.option("--out", type=FOLDER, required=True, help="The folder for the model."),
    click.option("--seed", type=SEED, help="0 by default."),
    click.option("--device", default="cpu", help="cpu (the default), cuda or mps."),
    click.option(
        "--overwrite", is_flag=True, help="Start again, replacing the model in the folder."
    ),
)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    """What is left out may come from a checkpoint."""
    return {name: value for name, value in options.items() if value is not None}


@click.command(context_settings={"show_default": True})
@click.argument("prompt")
@_writing("gpt2", 20)
def generate(prompt: str, **options: Any) -> None:
    """Continue PROMPT with GPT-2, SmolLM2 or a model that you trained."""
    from gptcourse.models import generating

    generating.generate(prompt, generating.Writer(**options))


@click.command(context_settings={"show_default": True})
@_writing("smollm2-instruct", 256)
@click.option("--system", help="A system message, to open the conversation with.")
def chat(system: str | None, **options: Any) -> None:
    """Talk to a model. Each line that you type, or pipe in, is a turn."""
    from gptcourse.models import chatting, generating

    sys.exit(0 if chatting.chat(generating.Writer(**options), system) else 1)


@click.command()
@click.argument("text_file", required=False, type=FILE)
@_a_run
@click.option("--steps", type=STEPS, help="How many in all. 1500 by default.")
@click.option("--d-model", type=click.IntRange(1, 2048), help="The width. 128 by default.")
@click.option("--n-heads", type=click.IntRange(1, 64), help="Heads in a block. 4 by default.")
@click.option("--n-layers", type=click.IntRange(1, 48), help="Blocks. 4 by default.")
@click.option("--context-length", type=click.IntRange(2, 2048), help="In bytes. 64 by default.")
@click.option("--batch-size", type=click.IntRange(1, 1024), help="32 by default.")
@click.option(
    "--learning-rate",
    "--lr",
    type=RATE,
    callback=require_finite,
    help="At its peak. 0.003 by default.",
)
def train(text_file: Path | None, out: Path, device: str, overwrite: bool, **chosen: Any) -> None:
    """Train a small GPT on TEXT_FILE, or on Python's own help pages.

    Run the same command again to resume. `generate --model` runs the result.
    """
    from gptcourse.models.training import command

    command.train(text_file, out, _given(chosen), device, overwrite)


@click.command()
@click.argument("data", type=FILE)
@click.option("--model", help=f"{MODELS} By default smollm2-instruct, or smollm2 for a text.")
@_a_run
@click.option("--steps", type=STEPS, help="How many in all. By default four passes, in 40 to 200.")
@click.option("--rank", type=click.IntRange(1, 256), help="Of each LoRA branch. 8 by default.")
@click.option(
    "--context-length",
    type=click.IntRange(2, 2048),
    help="The tokens in a window of text (128), or the most in a conversation (512).",
)
@click.option("--batch-size", type=click.IntRange(1, 1024), help="4 by default.")
@click.option(
    "--learning-rate",
    "--lr",
    type=RATE,
    callback=require_finite,
    help="At its peak. 0.001 by default.",
)
def finetune(data: Path, out: Path, device: str, overwrite: bool, **chosen: Any) -> None:
    """Tune a model with LoRA on DATA: a text, or conversations in JSON Lines.

    Run the same command again to resume. `chat --model` and `generate --model` run the result.
    """
    from gptcourse.models.training import finetune

    finetune.finetune(data, out, _given(chosen), device, overwrite)


ALL = [generate, chat, train, finetune]
