"""`download`: fetching the course's models ahead of time, for a room with no network."""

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


def download_models(models: Sequence[str], to: Path | None) -> Iterator[str]:
    """Fetch models into the cache, and yield a line for each. With no names, fetch the course's.

    If `to` is given, they are also copied into a folder there, to carry to other machines.
    """
    for model in models:
        if model not in HUB_IDS:
            raise CourseError(f"There is no model {model!r}: choose from {', '.join(HUB_IDS)}.")
    for model in models or COURSE_MODELS:
        paths = find_model_files(model, download=True)
        folder = to / MODELS_FOLDER / model if to else paths[0].parent
        for path in paths:
            if folder.resolve() != path.parent.resolve():
                copy_whole(path, folder / path.name)
        megabytes = sum(path.stat().st_size for path in paths) / 1e6
        yield f"{model}: {megabytes:.0f} MB in {folder}"
    if to:
        copy = to / MODELS_FOLDER
        yield f"On each machine, put {copy} beside the notebooks, or in a folder above them."


def find_model_files(model: str, download: bool) -> list[Path]:
    """Return the files that the course would read for a model. Raise if one is absent or broken."""
    folder = local_folder(model)
    if folder:
        paths = [folder / name for name in needed_files(model)]
    else:
        paths = [hub_file(model, name, download) for name in needed_files(model)]
    for path in paths:
        _require_whole(path)
    return paths


def _require_whole(path: Path) -> None:
    if not path.is_file():
        raise CourseError(f"{path} is missing: copy it there, or delete {path.parent}.")
    if path.suffix == ".json":
        read_json(path)
        return
    try:
        with safe_open(path, "pt"):  # Opening it checks its header against its size.
            pass
    except SafetensorError:
        raise damaged_file_error(path.resolve()) from None
