"""The options and the help of `release`, `grade` and `mark`. Their work is done in grading/.

Each imports its module only when it runs, since those load torch, which takes seconds.
"""

import os
import sys
from pathlib import Path

import click

from gptcourse import errors
from gptcourse.jupyter import open_formgrader
from gptcourse.notebook.locations import chapter_names
from gptcourse.options import FILE, FOLDER, NEW_FILE, require_finite
from gptcourse.sandbox import warm_kernels, without_garbage_collection
from gptcourse.sandbox.job import Limits

course_option = click.option(
    "--course",
    type=FOLDER,
    required=True,
    help="Use this course folder, which is created if it is new.",
)


@click.command()
@course_option
@click.option("--chapters", help="Release these chapters, as in 02,03.")
@click.option("--assignment", help='Name the assignment that they make up, as in "Week 2".')
@click.option(
    "--due",
    metavar="TIME",
    help='Set the due date, in the course\'s time zone, as in "2026-03-01 23:59".',
)
@click.option(
    "--gradescope", is_flag=True, help="Also write an autograder to upload to Gradescope."
)
def release(
    course: Path, chapters: str | None, assignment: str | None, due: str | None, gradescope: bool
) -> None:
    """Make an nbgrader course, and a zip to hand out.

    With no chapters and no assignment, it refreshes what you have released, as after an edit. In a
    new course folder, it releases every chapter.
    """
    chapter_names(chapters)  # A mistyped one is refused at once.
    from gptcourse.grading.release import release_chapters

    click.echo("\n".join(release_chapters(course, chapters, assignment, due, gradescope)))


@click.command()
@click.argument("submissions", required=False, type=click.Path(exists=True, path_type=Path))
@course_option
@click.option("--assignment", help="Grade and export only this assignment.")
@click.option("--roster", type=FILE, help="Read the students, and any groups, from this CSV file.")
@click.option(
    "--lms-gradebook",
    type=FILE,
    help="Fill in the grades in a copy of this export of your LMS's gradebook.",
)
@click.option(
    "--overwrite",
    is_flag=True,
    help="Also replace the grades that you typed into the LMS's gradebook.",
)
@click.option(
    "--jobs",
    type=click.IntRange(1),
    help="Run this many submissions at once. The default keeps every core busy.",
)
@click.option(
    "--time-limit",
    type=click.FloatRange(1),
    callback=require_finite,
    help=f"Allow each statement or check this many seconds. The default is {Limits.seconds:g}.",
)
@click.option(
    "--memory-limit",
    type=click.IntRange(256),
    help=f"Allow each submission this many MB of memory. The default is {Limits.memory_mb}.",
)
@click.option("--regroup", is_flag=True, help="Replace the assignment's groups with the roster's.")
@click.option(
    "--no-isolation",
    is_flag=True,
    help="Where students' code cannot be isolated, run it anyway, with your own rights.",
)
def grade(
    submissions: Path | None,
    course: Path,
    assignment: str | None,
    roster: Path | None,
    lms_gradebook: Path | None,
    overwrite: bool,
    jobs: int | None,
    time_limit: float | None,
    memory_limit: int | None,
    regroup: bool,
    no_isolation: bool,
) -> None:
    """Grade the submissions of a class, and export the results.

    SUBMISSIONS is a download from Canvas, Moodle, Blackboard, Brightspace or Gradescope, or a
    folder with a sub-folder for each student. Leave it out to bring the results up to date after
    marking in formgrader.
    """
    if submissions:
        warm_kernels()  # They load torch while this process does.
    _skip_unused_import()
    with without_garbage_collection():
        from gptcourse.grading import command
        from gptcourse.grading.export.results import LmsFileError

    limits = None
    if time_limit or memory_limit:
        limits = Limits(
            seconds=time_limit or Limits.seconds, memory_mb=memory_limit or Limits.memory_mb
        )
    try:
        summary = command.grade(
            submissions,
            course,
            roster_file=roster,
            lms_file=lms_gradebook,
            limits=limits,
            jobs=jobs or _choose_job_count(),
            assignment=assignment,
            overwrite=overwrite,
            regroup=regroup,
            no_isolation=no_isolation,
        )
    except LmsFileError as error:  # All the rest was done, so its summary is still wanted.
        click.echo("\n".join(error.summary))
        raise
    click.echo("\n".join(summary))


def _choose_job_count() -> int:
    """Return how many submissions to run at once, where the instructor has not said."""
    if sys.platform == "linux":
        return _count_cores() + 1  # So that no core is idle between one kernel and the next.
    return _count_cores()


def _skip_unused_import() -> None:
    """Keep jsonschema from loading an optional parser of web addresses, which takes a second.

    nbgrader imports jsonschema to validate notebooks, and their schema has no use for that parser.
    """
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]


def _count_cores() -> int:
    """Return how many cores this process may use, which in a container may not be all of them."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@click.command()
@click.option(
    "--course",
    type=FOLDER,
    required=True,
    help="Mark the answers in this course folder, which must have been graded.",
)
@click.option(
    "--sheet", type=NEW_FILE, help="Write the unmarked answers to this .xlsx or .csv file."
)
@click.option(
    "--markers",
    help="Split the sheet among markers. Give their number, or their names, as in ann,bo.",
)
@click.option("--anonymous", is_flag=True, help="Leave the students' names out of the sheet.")
@click.option("--assignment", help="Put only this assignment into the sheet.")
@click.option(
    "--read",
    type=FILE,
    multiple=True,
    help="Read the marks from one or more sheets that have been filled in.",
)
@click.option(
    "--overwrite",
    is_flag=True,
    help="Let a mark in a sheet replace a different mark in the course.",
)
@click.argument("more_sheets", metavar="[SHEET]...", type=FILE, nargs=-1)
def mark(
    course: Path,
    sheet: Path | None,
    markers: str | None,
    anonymous: bool,
    assignment: str | None,
    read: tuple[Path, ...],
    overwrite: bool,
    more_sheets: tuple[Path, ...],
) -> None:
    """Mark the written answers, in nbgrader's formgrader or in spreadsheets.

    It opens formgrader, unless you give --sheet to write a spreadsheet, or --read to read it back.
    Further sheets to read may follow the first, as in --read marks-ann.xlsx marks-bo.xlsx.
    """
    if not (course / "nbgrader_config.py").exists():
        raise errors.CourseError(f"{course} is not a course folder: run `grade` first.")
    if sheet and read:
        raise click.UsageError("Give --sheet or --read, and not both.")
    if not sheet and (markers is not None or anonymous or assignment):
        raise click.UsageError("--markers, --anonymous and --assignment go with --sheet.")
    if not read and (overwrite or more_sheets):
        raise click.UsageError("To take the marks in a sheet, give it with --read.")

    if sheet:
        from gptcourse.grading.marking_sheets import command

        click.echo("\n".join(command.write(course, sheet, markers, assignment, anonymous)))
    elif read:
        from gptcourse.grading.marking_sheets import command

        summary, refusals = command.read(course, [*read, *more_sheets], overwrite)
        refusal_lines = [f"Refused {refusal}" for refusal in refusals]
        click.echo("\n".join(summary + refusal_lines))
        sys.exit(1 if refusals else 0)
    else:
        click.echo(
            "Choose a chapter in your browser. When done, press Ctrl+C here and run `grade` again."
        )
        sys.exit(open_formgrader(course))


ALL = [release, grade, mark]
