"""A kernel's life: read the job, confine itself, run the cells and the tests, and exit."""

import base64
import gc
import os
import sys
import tempfile
from pathlib import Path
from typing import Any, NoReturn

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import gptviz
from gptcheck.evaluating import KnownFaults
from gptcourse.sandbox import protocol
from gptcourse.sandbox.isolation import unprivileged_user
from gptcourse.sandbox.isolation.confinement import confine
from gptcourse.sandbox.job import Job, checked_name
from gptcourse.sandbox.kernel.course_checks import CourseChecks
from gptcourse.sandbox.kernel.instructor_tests import InstructorTests
from gptcourse.sandbox.kernel.session import Session

OBJECTS_BETWEEN_COLLECTIONS = 10_000  # A diagnosis makes very many, and few are garbage.
IGNORED_LINE_MAGICS = (
    # Where nothing is isolated, these would change the next student's environment.
    "pip",
    "conda",
    "mamba",
    "micromamba",
    "uv",
    # In a notebook, the set-up cell is run again after these. Here it runs only once.
    "reset",
    "reset_selective",
    # There is no display.
    "matplotlib",
)


def create_shell() -> InteractiveShell:
    """Return an IPython shell that is safe to fork, and ignores `!commands` and some magics."""
    config = Config({"HistoryManager": {"enabled": False}})  # The history would start a thread.
    shell = InteractiveShell.instance(config=config, colors="nocolor")
    shell.register_magics(gptviz.DemoMagics)
    for name in IGNORED_LINE_MAGICS:
        shell.register_magic_function(_do_nothing, "line", name)
    shell.register_magic_function(_do_nothing, "line_cell", "timeit")  # It takes many seconds.
    shell.system = _do_nothing  # type: ignore[method-assign]
    shell.getoutput = _do_nothing  # type: ignore[method-assign]
    shell.user_ns.update(exit=sys.exit, quit=sys.exit)
    return shell


def _do_nothing(*args: Any, **kwargs: Any) -> None:
    pass


def run_kernel(folder: Path, shell: InteractiveShell) -> NoReturn:
    """Carry out the job in a folder, and end the process."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    job, progress = protocol.read_job(folder)
    send = protocol.EventWriter(folder).send
    send(protocol.KernelStarted(os.getpid()))

    scratch = folder / protocol.SCRATCH_FOLDER
    _enter_scratch_folder(scratch, job)
    if unprivileged_user.ENVIRONMENT_VARIABLE in os.environ:
        unprivileged_user.switch_user(folder, scratch)
    not_isolated = confine(scratch, [Path(path) for path in job.hidden], job.limits)
    send(protocol.Confined(not_isolated))
    if not_isolated and not job.allows_no_isolation:
        os._exit(1)

    try:
        session = Session(shell.user_ns, job, progress, send)
    except Exception as error:
        send(protocol.SetupFailed(f"{type(error).__name__}: {error}"))
    else:
        # Only after the set-up cell and the snapshot, so that neither can load a student's module.
        for note in session.modules.install(job, scratch):
            send(protocol.Note(note))
        _run_notebook(session)
        send(protocol.Finished())
    os._exit(0)


def _enter_scratch_folder(scratch: Path, job: Job) -> None:
    """Write the instructor's files there, and make it the working, home and temporary folder."""
    for name, content in job.files.items():
        path = scratch / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(base64.b64decode(content))
    os.chdir(scratch)
    if job.files or job.modules:  # As in a notebook, a module there can be imported.
        sys.path.append(str(scratch))
    tempfile.tempdir = str(scratch)
    for variable in ("HOME", "TMPDIR", "HF_HOME"):
        os.environ[variable] = str(scratch)


def _run_notebook(session: Session) -> None:
    """Run the student's cells, with positioned tests in their places, and then the other tests."""
    job = session.job
    course_checks = CourseChecks(session)
    instructor_tests = InstructorTests(session, course_checks)

    def run_tests(grade_ids: list[str]) -> None:
        session.undo_tampering()
        course_checks.known_faults = KnownFaults()
        for grade_id in grade_ids:
            exercise = checked_name(job.tests[grade_id])
            if not exercise:
                instructor_tests.run(grade_id)
                course_checks.known_faults = KnownFaults()
            elif not session.is_skipped(grade_id):
                course_checks.run(grade_id, exercise)

    cells = session.parse_cells()
    selected = session.select_statements()
    remaining_tests = list(job.tests)
    for index, cell in enumerate(cells):
        due_tests = [test for test in remaining_tests if job.positions.get(test) == index]
        if due_tests:
            run_tests(due_tests)
            remaining_tests = [test for test in remaining_tests if test not in due_tests]
        session.run_cell(index, [statement for statement in cell if statement in selected])
    session.restore_answers()
    run_tests(remaining_tests)
