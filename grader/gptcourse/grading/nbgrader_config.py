"""A course's nbgrader_config.py, and its grading seed."""

import secrets
from pathlib import Path

from traitlets.config import Config
from traitlets.config.loader import PyFileConfigLoader

from gptcourse import errors
from gptcourse.files import decoded, write_if_absent

SEED_FILE = "grading_seed.txt"


CONFIG_LINES = "from gptcourse.release import configure\n\nconfigure(c, __file__)\n"


CONFIG = f"c = get_config()\n\n{CONFIG_LINES}\n# Add your own nbgrader settings below.\n"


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
