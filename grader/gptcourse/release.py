"""nbgrader's settings for a course folder.

Every course's nbgrader_config.py calls `gptcourse.release.configure`, so that name cannot change.
The command `gptcourse release` is in grading/release.py.

Each nbgrader command loads this module, so what only the hooks need is imported when they run.
"""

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
from gptcourse.grading.nbgrader_config import grading_seed
from gptcourse.grading.public.notebooks import KeepPublicParts

# nbgrader's default of 30 is short for a first import of torch on a busy machine.
CELL_TIMEOUT_SECONDS = 120


def configure(config: Config, config_file: str) -> None:
    """Set nbgrader up for the course folder that `config_file` is in."""
    course = Path(config_file).resolve().parent
    config.CourseDirectory.root = str(course)
    config.CourseDirectory.setdefault("course_id", "gptcourse")
    # nbgrader would put the path into the address as it is, where ? and % have meanings.
    database = URL.create("sqlite", database=str(course / "gradebook.db"))
    config.CourseDirectory.setdefault("db_url", database.render_as_string())

    config.GenerateAssignment.preprocessors = [
        WithholdPoints,
        *release_preprocessors(),
        KeepPublicParts,
        StampEdition,
    ]
    config.GenerateAssignment.pre_convert_hook = partial(_before_generating, course)
    config.GenerateAssignment.post_convert_hook = partial(_after_generating, course)
    config.GenerateFeedback.preprocessors = [
        WithholdPoints,
        *GenerateFeedback.preprocessors.default(),
    ]
    config.Execute.timeout = CELL_TIMEOUT_SECONDS
    # A mistake in course.toml must not stop nbgrader. `grade` and `release` report it.
    with suppress(ValueError):
        config.NbGraderAPI.timezone = str(read_settings(course).zone)

    # Kernels inherit this. `check` reads it only under `nbgrader autograde`.
    os.environ["GPTCOURSE_GRADING_SEED"] = str(grading_seed(course))
    _put_scripts_on_path()


def _put_scripts_on_path() -> None:
    """Let nbgrader find `alembic`, which it runs by its bare name when it creates a gradebook."""
    scripts = sysconfig.get_path("scripts")
    path = os.environ.get("PATH", "")
    if scripts not in path.split(os.pathsep):
        os.environ["PATH"] = scripts + os.pathsep + path


def _has_grades(course: Path) -> bool:
    return any(course.glob("records/*/*.json"))


def _before_generating(course: Path, **_: object) -> None:
    """Take in any marks, before nbgrader can change the points that they are out of."""
    if _has_grades(course):
        from gptcourse.grading.nbgrader_hooks import before_generating

        before_generating(course)


def _after_generating(course: Path, notebooks: list[str], **_: object) -> None:
    """Take the private files out of release/, and show any marks out of the new points.

    nbgrader has just copied every file that lies beside the source into release/.
    """
    from gptcourse.grading.public.files import withdraw_private_files

    chapter = Path(notebooks[0]).parent.name
    withdraw_private_files(course, chapter)
    if _has_grades(course):
        from gptcourse.grading.nbgrader_hooks import after_generating

        after_generating(course)
