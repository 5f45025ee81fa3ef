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
