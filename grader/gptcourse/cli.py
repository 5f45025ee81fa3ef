"""The command line. Each command imports what it needs, so that --help answers at once."""

import errno
import io
import sys
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from gptcourse import errors, instructor_commands
from gptcourse.jupyter import open_lab
from gptcourse.learner import commands as learner_commands
from gptcourse.learner.advice import TYPED_ARGUMENTS, course_command
from gptcourse.learner.arguments import resolve_target
from gptcourse.models import commands as model_commands
from gptcourse.notebook.locations import chapter_names, notebook_root
from gptcourse.options import FOLDER


class Commands(click.Group):
    """Turns the errors that a user can put right into one line."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[TYPED_ARGUMENTS] = list(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):  # A console may not know every character.
                stream.reconfigure(errors="replace")
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except click.ClickException as error:
            if "`doctor`" not in error.message:
                raise
            # The code that raised this cannot know how the user starts a command.
            message = error.message.replace("`doctor`", f"`{course_command('doctor')}`")
            raise click.ClickException(message) from None
        except ImportError as error:
            doctor_command = course_command("doctor")
            if isinstance(error, ModuleNotFoundError) and error.name == "nbgrader":
                sys.exit(
                    "Error: This command needs nbgrader, which an install for Colab leaves out. "
                    f"Run it on your own machine, or if this is that, run `{doctor_command}`."
                )
            sys.exit(f"Error: A package is broken ({error}): run `{doctor_command}`.")
        except OSError as error:
            if error.errno == errno.ENOSPC and not error.filename:
                raise errors.CourseError(
                    "The disk, or the temporary folder, is full. Make room, and run this again."
                ) from None
            raise errors.CourseError(
                f"Cannot use {error.filename or 'a file'}: {error.strerror or error}."
            ) from None


@click.group(cls=Commands)
def main() -> None:
    """Build GPT-2 from scratch, and run the real weights through your own code."""


@main.command()
@learner_commands.place_argument
@learner_commands.folder_argument
@click.option("--no-lab", is_flag=True, help="Only copy the chapters.")
@click.option("--solutions", is_flag=True, help="Open the solved chapters, in DIR/solutions.")
@click.option("--update", is_flag=True, help="Move your work into chapters that have changed.")
@click.option(
    "--handout",
    metavar="ZIP",
    type=click.Path(exists=True, path_type=Path),
    help="Take the chapters in your instructor's zip.",
)
def start(
    where: str | None,
    folder: Path | None,
    no_lab: bool,
    solutions: bool,
    update: bool,
    handout: Path | None,
) -> None:
    """Open your next chapter, or the one that you name, in JupyterLab.

    First copies the chapters that DIR (my-work by default) lacks. Your work is never overwritten.
    """
    here = resolve_target(where, folder, must_exist=False)
    folder = here.folder
    from gptcourse.learner import handouts, updates, workspace
    from gptcourse.learner.progress import first_unfinished

    handed_out, taken = handouts.take_handout(handout, folder) if handout else ([], [])
    for line in taken:
        click.echo(line)
    folder = folder / "solutions" if solutions else folder
    copied = workspace.copy_missing("solutions" if solutions else "chapters", folder)
    chapters = chapter_names()
    shown = folder if folder.name.strip(".") else folder.resolve()
    click.echo(f"{shown}: copied {len(copied)} chapters, kept {len(chapters) - len(copied)}.")
    changed = updates.changed_chapters(folder)
    if changed and not update:
        click.echo(f"The course has changed {', '.join(changed)} since you copied them.")
        options = ["--update", "--no-lab"] if no_lab else ["--update"]
        if solutions:
            options.append("--solutions")
        updating = course_command("start", here.folder, *options)
        click.echo(f"To move your work into the new versions, keeping backups, run `{updating}`.")
    for name in changed if update else ():
        old = (
            workspace.reset("solutions", folder, name)
            if solutions
            else updates.update_chapter(folder, name)
        )
        click.echo(f"Updated {name}. The old notebook is {old}.")
        if updates.has_an_outdated_answer(folder, name):
            click.echo(
                "  A question has changed since you answered it. See the note in your answer."
            )
    if not no_lab:
        from_the_top = solutions or chapters[0] in copied
        if here.notebook:
            chapter = workspace.chapter_in(here.notebook) if solutions else here.notebook.stem
        elif handed_out and not solutions:
            chapter = first_unfinished(folder, handed_out)
        else:
            chapter = chapters[0] if from_the_top else first_unfinished(folder)
        # Both editions are served from the work folder, so that no address can mean either one.
        page = f"solutions/{chapter}" if solutions else chapter
        click.echo(f"Opening {page}. Leave this window open, and press Ctrl+C here to stop.")
        sys.exit(open_lab(here.folder, f"/lab/tree/{quote(page)}.ipynb", True))


@main.command()
@click.argument("models", metavar="[MODEL]...", nargs=-1)
@click.option("--to", type=FOLDER, help="Also put them in a folder, gptcourse-models, in here.")
def download(models: tuple[str, ...], to: Path | None) -> None:
    """Fetch the course's models ahead: gpt2, bert, smollm2 and distilgpt2, or those you name."""
    from gptcourse.learner.download import download_models

    for line in download_models(models, to):
        click.echo(line)


@main.command()
def doctor() -> None:
    """Check that this machine can run the course, and say how to mend what cannot."""
    from gptcourse.learner.doctor import findings

    healthy = True
    for topic, finding in findings():
        click.echo(f"{finding.state:8}{topic}: {finding.text}")
        if finding.fix:
            click.echo(f"{'':8}{finding.fix}")
        healthy &= finding.state != "problem"
    sys.exit(0 if healthy else 1)


for command in [*learner_commands.ALL, *model_commands.ALL, *instructor_commands.ALL]:
    main.add_command(command)


@main.command()
def build() -> None:
    """Make solutions/, chapters/ and the manual's reference pages, and list any new ids."""
    from gptcourse.authoring.build import built_notebooks
    from gptcourse.authoring.id_lists import grown_lists
    from gptcourse.authoring.one_file import built_one_file
    from gptcourse.authoring.reference_pages import built_reference_pages
    from gptcourse.files import write_if_changed

    root = notebook_root()
    built = dict(built_notebooks(root))
    others = [*grown_lists(root, built), built_one_file(root), *built_reference_pages(root)]
    for path, content in [*built.items(), *others]:
        if write_if_changed(path, content):
            click.echo(f"Wrote {path.relative_to(root)}")


@main.command()
@click.option("--out", type=FOLDER, required=True, help="A new folder, or an earlier site's.")
@click.option("--chapters", help="Which to include, as in 02,03. All by default.")
def site(out: Path, chapters: str | None) -> None:
    """Build the course as a static website. The first time, this runs every chapter."""
    names = chapter_names(chapters)
    from gptcourse.authoring.site.command import build_site

    for line in build_site(out, names):
        click.echo(line)
