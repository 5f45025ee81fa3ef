"""Writing an autograder's zip, and keeping those that have been written up to date."""

import io
import json
import tomllib
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

import tomlkit

from gptcourse.files import decoded, write_if_changed
from gptcourse.grading.common.csv_files import format_number
from gptcourse.grading.config import SETTINGS, Assignment
from gptcourse.grading.course import Course
from gptcourse.grading.gradescope import reporting
from gptcourse.grading.gradescope.plan import PLAN, PRIVATE, Plan
from gptcourse.notebook.locations import notebook_root, notebooks

FOLDER = "gradescope-private"
PACKAGES = ("gptref", "gptcheck", "gptviz", "gptcourse")
SCRIPTS = ("setup.sh", "run_autograder")
WARNING = "The autograder holds hidden tests, solutions and the grading seed: keep it private."


def write_autograders(
    course: Course, name: str | None, chapters: list[str], is_wanted: bool
) -> list[str]:
    """Write this release's zip if it is wanted, and refresh the others. Returns what to do."""
    numbers = ",".join(chapter[:2] for chapter in chapters)
    own = Assignment(name or f"chapter{'s' * (len(chapters) > 1)} {numbers}", chapters)
    wanted = course.folder / FOLDER / f"{own.filename} autograder.zip" if is_wanted else None
    said = []
    for path in sorted({*course.folder.glob(f"{FOLDER}/*autograder.zip")} - {wanted}):
        if not (assignment := _assignment_in(path, course)):
            said.append(f"{path} cannot be brought up to date: delete it, and add --gradescope.")
        elif write_if_changed(path, _zipped(course, plan := _plan(course, assignment))):
            said.append(_upload_again(path, plan))
    if wanted:
        was_there, plan = wanted.exists(), _plan(course, own)
        if write_if_changed(wanted, _zipped(course, plan)) and was_there:
            said.append(_upload_again(wanted, plan))
        else:
            said += _first_steps(wanted, plan)
        said.append(WARNING)
    return said


def find_zips_with_old_credit(course: Path) -> Iterator[Path]:
    """The autograders that were written before the last change to [credit]."""
    for path in sorted(course.glob(f"{FOLDER}/*autograder.zip")):
        with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(path) as archive:
            if archive.read(f"{PRIVATE}/{SETTINGS}").decode() != _credit(course):
                yield path


def _plan(course: Course, assignment: Assignment) -> Plan:
    return Plan.of(course, assignment.name, assignment.chapters)


def _first_steps(path: Path, plan: Plan) -> list[str]:
    written = plan.points(is_manual=True)
    return [
        f"In Gradescope, make a programming assignment with {format_number(plan.points(False))} "
        "autograder points"
        + f", and {format_number(written)} more by manual grading if you mark there" * bool(written)
        + ".",
        f"Upload {path} under Configure Autograder. In its settings, allow 3 GB and 20 minutes.",
    ]


def _upload_again(path: Path, plan: Plan) -> str:
    return (
        f"{path} has changed: upload it to Gradescope again, with {format_number(plan.points(False))} "
        "autograder points, and regrade all submissions there."
    )


def _assignment_in(path: Path, course: Course) -> Assignment | None:
    """What an earlier zip was for, as the course now declares it."""
    try:
        with zipfile.ZipFile(path) as archive:
            stored = json.loads(archive.read(PLAN))
        found = course.settings.find(stored["name"]) or Assignment(
            stored["name"], list(stored["masters"])
        )
    except Exception:  # Damage shows as whatever error the decoder that meets it has.
        return None
    return found if {*found.chapters} <= {*course.masters} else None


def _zipped(course: Course, plan: Plan) -> bytes:
    """The same bytes for the same course, so that a change is a reason to upload."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in _contents(course, plan):
            member = zipfile.ZipInfo(name)
            member.create_system = 3  # Unix, or the mode would be ignored.
            member.external_attr = (0o100755 if name in SCRIPTS else 0o100644) << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _contents(course: Course, plan: Plan) -> Iterator[tuple[str, bytes]]:
    for name in SCRIPTS:
        yield name, Path(__file__).with_name(name).read_text("utf-8").encode()  # With LF endings.
    yield "NOT-FOR-STUDENTS.txt", f"This is the autograder of {plan.name}.\n{WARNING}\n".encode()
    yield "requirements.txt", _requirements().encode()
    yield PLAN, plan.dumps()
    yield f"{PRIVATE}/{SETTINGS}", _credit(course.folder).encode()
    yield f"{PRIVATE}/not-graded.json", reporting.dumps(reporting.not_graded(plan))
    yield from ((f"lib/{name}", path.read_bytes()) for name, path in sorted(_library()))


def _requirements() -> str:
    """The tested versions. A bare image has no time zones, which a plain install brings."""
    lines = (notebook_root() / "requirements.txt").read_text("utf-8").splitlines()
    return "\n".join([*(line for line in lines if not line.startswith(("-e", "#"))), "tzdata\n"])


def _credit(course: Path) -> str:
    """Of course.toml, the one table that bears on automatic marks. The others name students."""
    data = tomllib.loads(decoded((course / SETTINGS).read_bytes()).replace("\r\n", "\n"))
    table = tomlkit.dumps({"credit": data["credit"]} if data.get("credit") else {})
    return f"# Copied from the course's {SETTINGS} by `release`.\n{table}"


def _library() -> Iterator[tuple[str, Path]]:
    """The four packages and the notebooks, laid out as a wheel has them."""
    for package in PACKAGES:
        top = Path(str(files(package)))
        for path in top.rglob("*"):
            parts = path.relative_to(top).parts
            is_clutter = any(part.startswith(".") or part == "__pycache__" for part in parts)
            is_a_notebook = package == "gptcourse" and parts[0] == "notebooks"
            if path.is_file() and not (is_clutter or is_a_notebook or path.name in SCRIPTS):
                yield "/".join([package, *parts]), path
    for path in [*notebooks("chapters").values(), *notebooks("solutions").values()]:
        yield f"gptcourse/notebooks/{path.parent.name}/{path.name}", path
