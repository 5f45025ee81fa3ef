"""Fetching the course's models ahead of time, for a room with no network."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from safetensors import SafetensorError, safe_open

from gptcourse.files import copy_whole
from gptref import CourseError
from gptref.io.hub import (
    HUB_IDS,
    MODELS_FOLDER,
    damaged_file_error,
    hub_file,
    local_folder,
    needed_files,
    read_json,
)

COURSE_MODELS = ("gpt2", "bert", "smollm2", "distilgpt2")


def checked_files(model: str, download: bool) -> list[Path]:
    """The files that the course would read for a model, if they are there and whole."""
    folder = local_folder(model)
    paths = [folder / n if folder else hub_file(model, n, download) for n in needed_files(model)]
    for path in paths:
        if not path.is_file():
            raise CourseError(f"{path} is missing: copy it there, or delete {path.parent}.")
        if path.suffix == ".json":
            read_json(path)
            continue
        try:
            with safe_open(path, "pt"):
                pass
        except SafetensorError:
            raise damaged_file_error(path.resolve()) from None
    return paths


def download_models(models: Sequence[str], to: Path | None) -> Iterator[str]:
    """Fetch into the cache, and copy to a shelf inside `to` if that is given. Yields progress."""
    for model in models:
        if model not in HUB_IDS:
            raise CourseError(f"There is no model {model!r}: choose from {', '.join(HUB_IDS)}.")
    for model in models or COURSE_MODELS:
        paths = checked_files(model, download=True)
        folder = to / MODELS_FOLDER / model if to else paths[0].parent
        for path in paths:
            if folder.resolve() != path.parent.resolve():
                copy_whole(path, folder / path.name)
        yield f"{model}: {sum(path.stat().st_size for path in paths) / 1e6:.0f} MB in {folder}"
    if to:
        copied = to / MODELS_FOLDER
        yield f"On each machine, put {copied} beside the notebooks, or in a folder above them."
