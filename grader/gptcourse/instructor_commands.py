"""The options of `release`, `grade` and `mark`. Each imports its work only when it is run."""

import os
import sys
from pathlib import Path

import click

from gptcourse import errors
from gptcourse.jupyter import open_lab
from gptcourse.notebook.locations import chapter_names
from gptcourse.options import FILE, FOLDER, NEW_FILE, a_number
from gptcourse.sandbox import warm_kernels, without_garbage_collection
from gptcourse.sandbox.job import Limits


@click.command()
@click.option("--course", type=FOLDER, required=True, help="The course folder, new or existing.")
@click.option("--chapters", help="Which to release, as in 02,03.")
@click.option("--assignment", help='Names them as one assignment, as in "Week 2".')
@click.option("--due", metavar="TIME", help='In the course\'s time zone, as in "2026-03-01 23:59".')
@click.option("--gradescope", is_flag=True, help="Also write an autograder, to upload there.")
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
@click.option("--course", type=FOLDER, required=True, help="The course folder, new or existing.")
@click.option("--assignment", help="Grade and export this assignment alone.")
@click.option("--roster", type=FILE, help="A CSV of the class, with its groups if it has any.")
@click.option("--lms-gradebook", type=FILE, help="Your LMS's gradebook export, to be filled in.")
@click.option("--overwrite", is_flag=True, help="Replace the numbers that you typed there, too.")
@click.option(
    "--jobs", type=click.IntRange(1), help="How many to run at once. One a core by default."
)
@click.option(
    "--time-limit",
    type=click.FloatRange(1),
    callback=a_number,
    help=f"Seconds for one statement or check. {Limits.seconds:g} by default.",
)
@click.option(
    "--memory-limit",
    type=click.IntRange(256),
    help=f"MB for a submission. {Limits.memory_mb} by default.",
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
    """Grade a class.

    SUBMISSIONS is a download from Canvas, Moodle, Blackboard, Brightspace or Gradescope, or a
    folder with a sub-folder for each student. Leave it out to bring the results up to date after
    marking in formgrader.
    """
    if submissions:
        warm_kernels()
    with without_garbage_collection():
        from gptcourse.grading import command
        from gptcourse.grading.export.results import LmsFileError

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = None
    if time_limit or memory_limit:
        limits = Limits(time_limit or Limits.seconds, memory_limit or Limits.memory_mb)
    try:
        summary = command.grade(
            submissions,
            course,
            roster_file=roster,
            lms_file=lms_gradebook,
            limits=limits,
            jobs=jobs or cores or 1,
            assignment=assignment,
            overwrite=overwrite,
            regroup=regroup,
            no_isolation=no_isolation,
        )
    except LmsFileError as refusal:
        click.echo("\n".join(refusal.summary))
        raise
    click.echo("\n".join(summary))


@click.command()
@click.option("--course", type=FOLDER, required=True, help="A course folder that has been graded.")
@click.option("--sheet", type=NEW_FILE, help="Write the unmarked answers to this .xlsx or .csv.")
@click.option("--markers", help="Split the sheet among this many, or these names, as in ann,bo.")
@click.option("--anonymous", is_flag=True, help="Leave the students' names out of the sheet.")
@click.option("--assignment", help="Put only this assignment into the sheet.")
@click.option("--read", type=FILE, multiple=True, help="Take the marks in this sheet, or these.")
@click.option("--overwrite", is_flag=True, help="Let what is read replace marks that differ.")
@click.argument("more", metavar="[MORE TO READ]...", type=FILE, nargs=-1)
def mark(
    course: Path,
    sheet: Path | None,
    markers: str | None,
    anonymous: bool,
    assignment: str | None,
    read: tuple[Path, ...],
    overwrite: bool,
    more: tuple[Path, ...],
) -> None:
    """Mark written answers: in nbgrader's formgrader, or with --sheet and --read."""
    if not (course / "nbgrader_config.py").exists():
        raise errors.CourseError(f"{course} is not a course folder: run `grade` first.")
    if sheet and read:
        raise click.UsageError("Give --sheet or --read, and not both.")
    if not sheet and (markers is not None or anonymous or assignment):
        raise click.UsageError("--markers, --anonymous and --assignment go with --sheet.")
    if not read and (overwrite or more):
        raise click.UsageError("To take the marks in a sheet, give it with --read.")
    if sheet or read:
        from gptcourse.grading.marking_sheets import command

        if sheet:
            click.echo("\n".join(command.write(course, sheet, markers, assignment, anonymous)))
            return
        summary, refusals = command.read(course, [*read, *more], overwrite)
        click.echo("\n".join([*summary, *(f"Refused {each}" for each in refusals)]))
        sys.exit(1 if refusals else 0)
    click.echo(
        "Choose a chapter in your browser. When done, press Ctrl+C here and run `grade` again."
    )
    sys.exit(open_lab(course, "/formgrader/gradebook"))


ALL = [release, grade, mark]
