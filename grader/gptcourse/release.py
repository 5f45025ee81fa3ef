"""nbgrader's settings for a course folder. Every nbgrader command loads this, so it is light."""

import os
import secrets
import sysconfig
from contextlib import suppress
from functools import partial
from pathlib import Path

from nbgrader.converters import GenerateFeedback
from sqlalchemy import URL
from traitlets.config import Config
from traitlets.config.loader import PyFileConfigLoader

from gptcourse import errors
from gptcourse.authoring.preprocessors import StampEdition, WithholdPoints, release_preprocessors
from gptcourse.files import decoded, write_if_absent
from gptcourse.grading.gate.notebooks import KeepPublicParts
from gptcourse.grading.settings import read_settings

SEED_FILE = "grading_seed.txt"
CONFIG_LINES = "from gptcourse.release import configure\n\nconfigure(c, __file__)\n"
CONFIG = f"c = get_config()\n\n{CONFIG_LINES}\n# Add your own nbgrader settings below.\n"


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
        from gptcourse.grading.deriving import before_generating

        before_generating(course)


def _after_generating(course: Path, notebooks: list[str], **_: object) -> None:
    """nbgrader has copied every file beside the source into release/. Take the private ones out."""
    from gptcourse.grading.gate.files import withdraw_private_files

    withdraw_private_files(course, Path(notebooks[0]).parent.name)
    if _has_grades(course):
        from gptcourse.grading.deriving import after_generating

        after_generating(course)


def grading_seed(course: Path) -> int:
    """The course's own seed, which is made once, so that a regrade gives the same marks."""
    path = course / SEED_FILE
    write_if_absent(path, f"{secrets.randbits(48)}\n".encode())
    text = decoded(path.read_bytes()).strip()
    if not text.isdecimal() or len(text) > 18:
        raise errors.CourseError(f"{path} must hold one whole number. Restore it from a backup.")
    return int(text)


def course_config(course: Path) -> Config:
    """The course's nbgrader settings. A new course gets its config file here."""
    path = course / "nbgrader_config.py"
    write_if_absent(path, CONFIG.encode())
    if b"gptcourse.release" not in path.read_bytes():
        raise errors.CourseError(f"{path} is your own. Add these lines to its end:\n{CONFIG_LINES}")
    try:
        return PyFileConfigLoader(path.name, path=str(course.resolve())).load_config()
    except errors.CourseError:
        raise
    except Exception as error:
        raise errors.CourseError(f"{path} fails with {error!r}. Mend it and run again.") from None
