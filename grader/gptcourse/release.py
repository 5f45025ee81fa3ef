"""nbgrader's settings for a course folder. Every nbgrader command loads this, so it is light."""

import os
import sysconfig
from contextlib import suppress
from functools import partial
from pathlib import Path

from nbgrader.converters import GenerateFeedback
from sqlalchemy import URL
from traitlets.config import Config

from gptcourse.authoring.preprocessors import StampEdition, WithholdPoints, release_preprocessors
from gptcourse.grading.config import read_settings
from gptcourse.grading.nbgrader_config import (
    grading_seed,
)
from gptcourse.grading.public.notebooks import KeepPublicParts


def configure(config: Config, config_file: str) -> None:
    """Set nbgrader up for a course folder. Its nbgrader_config.py calls this."""
    course = Path(config_file).resolve().parent
    config.CourseDirectory.root = str(course)
    config.CourseDirectory.setdefault("course_id", "gptcourse")
    # nbgrader would put the path into the address as it is, where ? and % have meanings.
    database = URL.create("sqlite", database=str(course / "gradebook.db"))
    config.CourseDirectory.setdefault("db_url", database.render_as_string())
    steps = [WithholdPoints, *release_preprocessors(), KeepPublicParts, StampEdition]
    config.GenerateAssignment.preprocessors = steps
    config.GenerateAssignment.pre_convert_hook = partial(_before_generating, course)
    config.GenerateAssignment.post_convert_hook = partial(_after_generating, course)
    config.GenerateFeedback.preprocessors = [
        WithholdPoints,
        *GenerateFeedback.preprocessors.default(),
    ]
    with suppress(ValueError):  # `grade` and `release` say what is wrong with it.
        config.NbGraderAPI.timezone = str(read_settings(course).zone)
    # The default, 30 s, is short for a first import of torch on a busy machine.
    config.Execute.timeout = 120
    # Kernels inherit this. `check` reads it only under autograde.
    os.environ["GPTCOURSE_GRADING_SEED"] = str(grading_seed(course))
    # nbgrader runs a bare `alembic` when it creates a gradebook.
    scripts, path = sysconfig.get_path("scripts"), os.environ.get("PATH", "")
    if scripts not in path.split(os.pathsep):
        os.environ["PATH"] = scripts + os.pathsep + path


def _has_grades(course: Path) -> bool:
    return any(course.glob("records/*/*.json"))


def _before_generating(course: Path, **_: object) -> None:
    """Keeps marks in step with changed points. It loads the grader only if need be."""
    if _has_grades(course):
        from gptcourse.grading.nbgrader_hooks import before_generating

        before_generating(course)


def _after_generating(course: Path, notebooks: list[str], **_: object) -> None:
    """nbgrader has copied every file beside the source into release/. Take the private ones out."""
    from gptcourse.grading.public.files import withdraw_private_files

    withdraw_private_files(course, Path(notebooks[0]).parent.name)
    if _has_grades(course):
        from gptcourse.grading.nbgrader_hooks import after_generating

        after_generating(course)
