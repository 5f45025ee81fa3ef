"""The process in which a student's code runs: a confined IPython shell.

It reads job.json from its folder, and appends to events.jsonl there before and after each step,
so that if it hangs or dies, the supervisor knows where.
"""

import base64
import errno
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import gptviz
from gptcheck import evaluate
from gptcheck.topics import EXERCISES
from gptcourse.sandbox.isolation import unprivileged_user
from gptcourse.sandbox.isolation.confinement import confine
from gptcourse.sandbox.job import MACHINE_FAULT, Job, Limits, Progress, checked_name
from gptcourse.sandbox.kernel.course_checks import Checks
from gptcourse.sandbox.kernel.instructor_tests import OwnTests
from gptcourse.sandbox.kernel.session import Session

# Where nothing is isolated, `%pip` or `!pip` would change the next student's environment.
INSTALLING = ("pip", "conda", "mamba", "micromamba", "uv")
# In a notebook the set-up cell is run again after these. Here it has had its turn.
FORGETTING = ("reset", "reset_selective")


def warm_shell() -> InteractiveShell:
    """A shell with no history and no threads, ready to be forked."""
    config = Config({"HistoryManager": {"enabled": False}})
    shell = InteractiveShell.instance(config=config, colors="nocolor")
    shell.register_magics(gptviz.DemoMagics)
    for name in (*INSTALLING, *FORGETTING, "matplotlib"):
        shell.register_magic_function(lambda line: None, "line", name)
    shell.register_magic_function(lambda *_: None, "line_cell", "timeit")  # It takes many seconds.
    shell.system = shell.getoutput = lambda *_, **__: None  # type: ignore[method-assign]
    shell.user_ns.update(exit=sys.exit, quit=sys.exit)
    return shell


def warm_up() -> None:
    """Do once what each check would otherwise do on its first call."""
    for name in ("LayerNorm", "MultiHeadAttention", "GPT", "sample_next_token"):
        evaluate(name, EXERCISES[name].reference)
    evaluate("softmax", lambda x, dim=-1: x)


def run(folder: Path, shell: InteractiveShell) -> None:
    """Carry out the job in a folder, and end the process."""
    order = json.loads((folder / "job.json").read_text("utf-8"))
    job = Job(**order["job"] | {"limits": Limits(**order["job"]["limits"])})
    events = (folder / "events.jsonl").open("a", encoding="utf-8")
    write, flush, encode = events.write, events.flush, json.JSONEncoder().encode

    def send(**event: Any) -> None:
        try:
            write(encode(event) + "\n")
            flush()
        except OSError as error:  # Only the student's code would have closed the file.
            os._exit(1 if error.errno == errno.EBADF else MACHINE_FAULT)

    send(pid=os.getpid())  # On Windows, a virtual environment's Python only starts the real one.
    scratch = folder / "scratch"
    for name, content in job.files.items():
        (scratch / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch / name).write_bytes(base64.b64decode(content))
    os.chdir(scratch)
    if job.files or job.modules:  # As in a notebook, a module there can be imported.
        sys.path.append(str(scratch))
    tempfile.tempdir = str(scratch)
    os.environ.update(dict.fromkeys(("HOME", "TMPDIR", "HF_HOME"), str(scratch)))
    if unprivileged_user.VARIABLE in os.environ:
        unprivileged_user.demote(folder, scratch)
    gaps = confine(scratch, [Path(path) for path in job.hidden], job.limits)
    send(not_isolated=gaps)
    if gaps and not job.allows_no_isolation:
        os._exit(1)
    try:
        session = Session(shell.user_ns, job, send, Progress(**order["progress"]))
    except Exception as error:
        send(broken=f"{type(error).__name__}: {error}")
    else:
        session.install_modules(scratch)
        _run_in_order(session)
        send(finished=True)
    os._exit(0)


def _run_in_order(session: Session) -> None:
    """The student's cells with the instructor's tests in their places, and then the other tests."""
    checks = Checks(session)
    own_tests = OwnTests(session, checks)
    job = session.job

    def run_tests(grade_ids: list[str]) -> None:
        session.undo_tampering()
        for grade_id in grade_ids:
            name = checked_name(job.tests[grade_id])
            if not name:
                own_tests.run(grade_id)
            elif grade_id not in session.skipped:
                checks.run(grade_id, name)

    cells = session.read_cells()
    needed = session.needed()
    waiting = list(job.tests)
    for index, cell in enumerate(cells):
        if due := [name for name in waiting if job.positions.get(name) == index]:
            run_tests(due)
            waiting = [name for name in waiting if name not in due]
        session.run_cell(index, [statement for statement in cell if statement in needed])
    session.restore_names()
    run_tests(waiting)
