"""The process in which a student's code runs: an IPython shell, then the checks.

It reads job.json from its folder, and appends to events.jsonl there before and after each step,
so that if it hangs or dies, the supervisor knows where.
"""

import ast
import base64
import io
import json
import os
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stderr, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import gptviz
from gptcheck import CheckFailed, evaluate
from gptcheck.judging import guards
from gptcheck.notebooks.cells import SEED_VARIABLE, judge
from gptcheck.notebooks.statements import (
    DEFINITIONS,
    IMPORTS,
    Statement,
    compiled,
    definition,
    statements,
    syntax_error,
    with_helpers,
)
from gptcheck.topics import EXERCISES
from gptcourse.sandbox.confining import confine
from gptcourse.sandbox.job import CHECK, Job, Limits, Verdict
from gptcourse.sandbox.tampering import Snapshot

OUT_OF_MEMORY = re.compile(r"MemoryError|can't allocate memory|bad_alloc")


class Output(io.TextIOBase):
    """Keeps the start of what is written, and lets the rest go."""

    encoding = "utf-8"

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.text = ""

    def write(self, text: str) -> int:
        self.text += text[: self.limit + 1 - len(self.text)]
        return len(text)

    def take(self) -> str:
        text, self.text = self.text, ""
        return text if len(text) <= self.limit else f"{text[: self.limit]}\n[output cut]\n"


def warm_shell() -> InteractiveShell:
    """A shell with no history and no threads, ready to be forked."""
    config = Config({"HistoryManager": {"enabled": False}})
    shell = InteractiveShell.instance(config=config, colors="nocolor")
    shell.register_magics(gptviz.DemoMagics)
    # Where nothing is isolated, `%pip` or `!pip` would change the next student's environment.
    for name in ("pip", "conda", "mamba", "micromamba", "uv", "matplotlib"):
        shell.register_magic_function(lambda line: None, "line", name)
    shell.system = shell.getoutput = lambda *_, **__: None  # type: ignore[method-assign]
    shell.user_ns.update(exit=sys.exit, quit=sys.exit)
    return shell


def warm_up() -> None:
    """Do once what each check would otherwise do on its first call."""
    for name in ("LayerNorm", "MultiHeadAttention", "GPT", "sample_next_token"):
        evaluate(name, EXERCISES[name].reference)
    evaluate("softmax", lambda x, dim=-1: x)


class Session:
    """One pass over a job."""

    def __init__(self, shell: InteractiveShell, job: Job, send: Callable[..., None]) -> None:
        self.shell, self.job, self.send = shell, job, send
        self.namespace = shell.user_ns
        self.output = Output(job.limits.output_characters)
        sys.stdout = sys.stderr = self.output
        sys.stdin = io.StringIO()
        guards.TIME_LIMIT_SECONDS = 0.6 * job.limits.seconds  # So that it can name the line.
        exec(job.setup, self.namespace)
        # What each exercise's name stood for when it was last defined or imported.
        self.defined = {n: v for n, v in self.namespace.items() if n in EXERCISES or n == "check"}
        self.snapshot = Snapshot()
        self.errors: dict[str, str] = {}

    def run(self, skipped: list[str], needed_only: bool) -> None:
        cells = [self._parse(index, skipped) for index in range(len(self.job.cells))]
        everything = [statement for cell in cells for statement in cell]
        needed = self._needed(everything) if needed_only else set(everything)
        tests = [name for name in self.job.tests if name not in skipped]
        for index, cell in enumerate(cells):
            if due := [name for name in tests if self.job.positions.get(name) == index]:
                self._run_tests(due)
                tests = [name for name in tests if name not in due]
            for place, statement in enumerate(cell):
                step = f"{index}.{place}"
                if statement in needed and step not in skipped:
                    self.send(begin=step, source=_start_of(statement.source))
                    self._run(statement, everything)
            if text := self.output.take():
                self.send(cell=index, output=text)
        self._restore_names()
        self._run_tests(tests)

    def _parse(self, index: int, skipped: list[str]) -> list[Statement]:
        """A step like any other, since IPython takes minutes over some text."""
        step, source = f"{index}.parse", self.job.cells[index]
        if step in skipped:
            return []
        self.send(begin=step, source=_start_of(source))
        if problem := syntax_error(source):
            self.send(note=f"the cell that begins `{_start_of(source)}` was not run: {problem}")
            return []
        return statements(source)

    def _needed(self, everything: list[Statement]) -> set[Statement]:
        """The answers and what they depend on. An instructor's test may look at anything."""
        if not all(CHECK.fullmatch(test.strip()) for test in self.job.tests.values()):
            return set(everything)
        answers = filter(None, (definition(name, everything) for name in EXERCISES))
        return {s for a in answers for s in with_helpers(a, everything, (), EXERCISES)}

    def _restore_names(self) -> None:
        rebound = [n for n, v in self.defined.items() if self.namespace.get(n) is not v]
        for name in rebound:
            if name == "check":
                self.send(flag="`check` was redefined, which had no effect")
            else:
                self.send(note=f"the name `{name}` was reused; its last definition was graded")
        self.namespace.update(self.defined)

    def _run(self, statement: Statement, everything: list[Statement]) -> None:
        try:
            exec(compiled(statement), self.namespace)
        except BaseException as error:
            text = f"{type(error).__name__}: {error}"[:300]
            if OUT_OF_MEMORY.search(text):  # What it did get may still be held, so start afresh.
                self.send(fatal="ran out of memory")
                os._exit(1)
            self.output.write(f"{text}\n")
            self.errors |= dict.fromkeys(statement.binds, text)
            return
        for name in statement.binds & EXERCISES.keys():
            has_def = isinstance(getattr(definition(name, everything), "node", None), DEFINITIONS)
            is_import = isinstance(statement.node, IMPORTS) and not has_def
            if (isinstance(statement.node, DEFINITIONS) or is_import) and name in self.namespace:
                self.defined[name] = self.namespace[name]

    def _undo_tampering(self) -> bool:
        changed = self.snapshot.restore()
        if changed:
            self.send(flag=f"patched {', '.join(changed[:5])}, which was undone")
        return bool(changed)

    def _run_tests(self, names: list[str]) -> None:
        self._undo_tampering()
        for grade_id in names:
            self.send(begin=grade_id)
            verdict = self._verdict(self.job.tests[grade_id])
            if self._undo_tampering():
                verdict = Verdict(False, "This answer changes the checker.", ["patches-checker"])
            self.send(test=grade_id, verdict=asdict(verdict))

    def _verdict(self, source: str) -> Verdict:
        if match := CHECK.fullmatch(source.strip()):
            name = match[1]
            if name not in self.namespace:
                why = self.errors.get(name, "Its cell is missing, or could not be run.")
                return Verdict(False, f"`{name}` is not defined.\n{why}", ["not-defined"])
            report = judge(name, self.namespace[name], self.job.seed)
            if "never-ends" in report.causes:
                self.send(flag=f"{name} did not end, and was stopped")
            return Verdict(report.passed, report.message[:3000], list(report.causes))
        return self._own_test(source)

    def _own_test(self, source: str) -> Verdict:
        """A test cell of the instructor's own, scored as nbgrader's `determine_grade` would."""
        self.namespace["check"] = self.defined.get("check")
        os.environ[SEED_VARIABLE] = "" if self.job.seed is None else str(self.job.seed)
        try:
            with redirect_stderr(Output(300)) as complaints:
                shown = self._last_value(source)
        except CheckFailed as failure:
            return Verdict(False, failure.report.message[:3000], list(failure.report.causes))
        except BaseException as error:
            said = f": {error}"[:300] if str(error) else ""
            return Verdict(False, f"This test fails with {type(error).__name__}{said}.")
        finally:
            os.environ.pop(SEED_VARIABLE, None)
            self.output.take()  # What a hidden test prints is not for the student.
        if complaints.text:
            return Verdict(False, f"This test fails, for it wrote to stderr:\n{complaints.text}")
        with suppress(ValueError):
            if 0 <= (points := float(shown)) < float("inf"):
                return Verdict(True, f"This test gives {points:g} points.", points=points)
        return Verdict(True, "This test passes.")

    def _last_value(self, source: str) -> str:
        """Run a cell, and return what a notebook would show as its result."""
        tree = ast.parse(self.shell.transform_cell(source))
        last = tree.body[-1] if tree.body else None
        if not isinstance(last, ast.Expr) or source.rstrip().endswith(";"):
            exec(compile(tree, "<test>", "exec"), self.namespace)
            return ""
        exec(compile(ast.Module(tree.body[:-1], []), "<test>", "exec"), self.namespace)
        return repr(eval(compile(ast.Expression(last.value), "<test>", "eval"), self.namespace))


def _start_of(source: str) -> str:
    return source.strip()[:60].partition("\n")[0]


def run(folder: Path, shell: InteractiveShell) -> None:
    """Carry out the job in a folder, and end the process."""
    order = json.loads((folder / "job.json").read_text("utf-8"))
    job = Job(**order["job"] | {"limits": Limits(**order["job"]["limits"])})
    events = (folder / "events.jsonl").open("a", encoding="utf-8")
    write, flush, encode = events.write, events.flush, json.JSONEncoder().encode

    def send(**event: Any) -> None:
        write(encode(event) + "\n")
        flush()

    scratch = folder / "scratch"
    for name, content in job.files.items():
        (scratch / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch / name).write_bytes(base64.b64decode(content))
    os.chdir(scratch)
    sys.path += [str(scratch)] * bool(
        job.files
    )  # As in a notebook, a module there can be imported.
    tempfile.tempdir = str(scratch)
    os.environ.update(dict.fromkeys(("HOME", "TMPDIR", "HF_HOME"), str(scratch)))
    send(not_isolated=confine(scratch, [Path(path) for path in job.hidden], job.limits))
    try:
        session = Session(shell, job, send)
    except Exception as error:
        send(broken=f"{type(error).__name__}: {error}")
    else:
        session.run(order["skipped"], order["needed_only"])
        send(finished=True)
    os._exit(0)
