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
from gptcourse.sandbox import demoting
from gptcourse.sandbox.confining import confine
from gptcourse.sandbox.job import MACHINE_FAULT, Job, Limits
from gptcourse.sandbox.session import Session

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

    scratch = folder / "scratch"
    for name, content in job.files.items():
        (scratch / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch / name).write_bytes(base64.b64decode(content))
    os.chdir(scratch)
    if job.files:  # As in a notebook, a module there can be imported.
        sys.path.append(str(scratch))
    tempfile.tempdir = str(scratch)
    os.environ.update(dict.fromkeys(("HOME", "TMPDIR", "HF_HOME"), str(scratch)))
    if demoting.VARIABLE in os.environ:
        demoting.demote(folder, scratch)
    send(not_isolated=confine(scratch, [Path(path) for path in job.hidden], job.limits))
    try:
        session = Session(shell, job, send, order["skipped"], order["needed_only"])
    except Exception as error:
        send(broken=f"{type(error).__name__}: {error}")
    else:
        session.run()
        send(finished=True)
    os._exit(0)
