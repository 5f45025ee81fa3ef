"""The types and checks of the options that several commands take."""

import math
from pathlib import Path

import click

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


def require_finite(
    _ctx: click.Context, _param: click.Parameter, value: float | None
) -> float | None:
    """Refuse "nan" and "inf", which click accepts as floats. This is an option's callback."""
    if value is not None and not math.isfinite(value):
        raise click.BadParameter("give an ordinary number.")
    return value


def restore_typed_text(
    _ctx: click.Context, _param: click.Parameter, text: str | None
) -> str | None:
    """Read as UTF-8 any bytes of an argument that the terminal's locale could not read.

    Python hands those over as lone surrogates, which a model would see as question marks.
    """
    if text is None:
        return None
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "replace")
