"""Streaming a model's text to the terminal."""

import click
import torch

from gptref import CourseError, decode_stream, encode_prompt, stream_ids
from gptref.fast import load_fast


def check_device(device: str) -> None:
    """Refuse a device that torch does not know, or that this machine lacks."""
    try:
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError):
        raise CourseError(f"torch cannot use the device {device!r} here: try cpu.") from None


def generate(
    prompt: str,
    model_name: str,
    max_new_tokens: int,
    seed: int | None,
    device: str,
    temperature: float,
    top_k: int | None,
    top_p: float | None,
) -> None:
    """Write the prompt and its continuation to stdout, and anything else to stderr."""
    check_device(device)
    model, tokenizer = load_fast(model_name, device)
    ids = encode_prompt(tokenizer, prompt).to(device)
    context = model.config.context_length
    if ids.shape[1] > context:
        click.echo(
            f"The prompt has {ids.shape[1]} tokens: the model sees the last {context}.", err=True
        )
    torch.manual_seed(torch.seed() if seed is None else seed)
    new_ids = stream_ids(
        model,
        ids,
        max_new_tokens,
        context,
        tokenizer.eot_token,
        temperature=temperature,
        top_k=top_k,
        top_p=None if top_p == 1 else top_p,
    )
    click.echo(prompt, nl=False)
    for text in decode_stream(tokenizer, new_ids):
        click.echo(text, nl=False)
    click.echo()
