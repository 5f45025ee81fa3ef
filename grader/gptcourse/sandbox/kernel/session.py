"""One pass over a job, inside its kernel: the student's statements, and the state that they leave.

`checks.py` and `own_tests.py` make the verdicts on that state.
"""

import io
import os
import re
import sys
from collections.abc import Callable, Collection, Iterable
from dataclasses import asdict
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from gptcheck.judging import limits
from gptcheck.judging.delegating import is_reference
from gptcheck.notebooks import grade_ids
from gptcheck.notebooks.definitions import (
    Namespace,
    find_definitions,
    find_dependencies,
    find_programs,
)
from gptcheck.notebooks.statements import (
    DEFINITIONS,
    IMPORTS,
    Statement,
    compile_statement,
    describe_syntax_error,
    start_of,
    statements,
    syntax_error,
)
from gptcheck.topics import EXERCISES
from gptcourse.sandbox.job import MACHINE_FAULT, Job, Progress, Verdict, checked_name
from gptcourse.sandbox.kernel.student_modules import Modules
from gptcourse.sandbox.kernel.tampering import Snapshot

OUT_OF_MEMORY = re.compile(r"MemoryError|can't allocate memory|bad_alloc")
NO_ROOM = re.compile(r"No space left on device|Disk quota exceeded")
# An instructor's test may rely on what no name shows, such as a seed or a file. So beside one, the
# scratch work is left out only once this many statements have had to be stopped.
STOPS_BEFORE_LEAVING_OUT = 3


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


class Session:
    def __init__(
        self, namespace: Namespace, job: Job, send: Callable[..., None], progress: Progress
    ) -> None:
        self.namespace, self.job, self.send = namespace, job, send
        self.progress, self.skipped = progress, progress.skipped
        self.output = Output(job.limits.output_characters)
        sys.stdout = sys.stderr = self.output
        sys.stdin = io.StringIO()
        limits.TIME_LIMIT_SECONDS, limits.COUNTS_WAITING = job.limits.seconds, False
        exec(job.setup, self.namespace)
        self.base = dict(self.namespace)
        self.snapshot = Snapshot()
        self.modules = Modules()
        self.steps: dict[Statement, str] = {}  # Every statement of the student's, in order.
        self.history: list[Statement] = []  # Those that have run, and those of the tests so far.
        self.values: dict[tuple[Statement, str], Any] = {}  # What each gave an exercise's name.
        self.errors: dict[str, str] = {}  # By the name that a statement would have defined.
        self.unparsed: list[tuple[str, str]] = []  # Code with a syntax error, and that error.
        self.borrowed: set[str] = set()  # Names that the notebook left standing for the reference.

    def install_modules(self, scratch: Path) -> None:
        """After the set-up and the snapshot, so that neither can load a student's module."""
        for note in self.modules.install(self.job, scratch):
            self.send(note=note)

    def read_cells(self) -> list[list[Statement]]:
        cells = [self._parse(index) for index in range(len(self.job.cells))]
        self.steps = {s: f"{s.cell}.{place}" for cell in cells for place, s in enumerate(cell)}
        return cells

    def _parse(self, index: int) -> list[Statement]:
        """A step like any other, since IPython is slow over some text."""
        step, source = f"{index}.parse", self.job.cells[index]
        if step in self.skipped:
            return []
        self.send(begin=step, source=start_of(source))
        if problem := syntax_error(source):
            self.send(note=f"the cell that begins `{start_of(source)}` was not run: {problem}")
            self.unparsed.append((source, problem))
        return [self.modules.with_starred_names(each) for each in statements(source, index)]

    def needed(self) -> set[Statement]:
        """Every statement; or, after trouble, those that the tests depend on."""
        everything = list(self.steps)
        names = [checked_name(test) for test in self.job.tests.values()]
        own_tests = [test for test in self.job.tests.values() if not checked_name(test)]
        is_too_soon = own_tests and self.progress.stopped_statements < STOPS_BEFORE_LEAVING_OUT
        if is_too_soon or not self.progress.needed_only:
            return set(everything)
        needed = {
            statement
            for name in filter(None, names)
            for answer in find_definitions(name, everything)
            for statement in find_programs(name, answer, everything, self.base)[0]
        }
        if own_tests:
            given = [each for each in everything if each.cell in self.job.instructors_cells]
            tested = [each for test in own_tests for each in statements(test)]
            used = {name for each in [*given, *tested] for name in each.uses}
            needed |= {*given, *find_dependencies(used, everything)}
        return needed

    def run_cell(self, index: int, cell: list[Statement]) -> None:
        for statement in cell:
            if self.steps[statement] not in self.skipped:
                self.send(begin=self.steps[statement], source=statement.start)
                self._run(statement)
        if text := self.output.take():
            self.send(cell=index, output=text)

    def _run(self, statement: Statement) -> None:
        self.history.append(statement)
        try:
            exec(compile_statement(statement), self.namespace)
        except BaseException as error:
            text = f"{type(error).__name__}: {error}"[:300]
            if OUT_OF_MEMORY.search(text):  # What it did get may still be held, so start afresh.
                self._end("ran out of memory")
            _end_if_no_room(text)
            if isinstance(error, SyntaxError):
                self._keep_syntax_error(statement, error)
            if isinstance(error, ModuleNotFoundError):
                self.send(missing_module=str(error.name)[:60])
            self.output.write(f"{text}\n")
            self.errors |= dict.fromkeys(statement.binds, text)
            return
        for name in statement.binds & EXERCISES.keys() & self.namespace.keys():
            self.values[statement, name] = self.namespace[name]

    def _keep_syntax_error(self, statement: Statement, error: SyntaxError) -> None:
        """One that shows only now: a `break` outside a loop, or any in an imported module."""
        problem = describe_syntax_error(error)
        if str(error.filename).endswith(".py"):
            problem = f"in {Path(str(error.filename)).name}, {problem}"
        self.unparsed.append((statement.source, problem))

    def syntax_errors_about(self, names: Iterable[str]) -> list[str]:
        """A sentence for each piece of code that would define one of these, if it could be run."""
        if not (either := "|".join(map(re.escape, names))):
            return []
        defining = re.compile(
            rf"^[ \t]*(?:(?:def|class) +(?:{either})\b"  # A definition,
            rf"|(?!return|print)\w+ +(?:{either}) *\(.*:"  # one whose keyword is mistyped,
            rf"|(?:from .*)?import .*\b(?:{either})\b)"  # an import,
            rf"|^(?:{either}) *=(?!=)",  # or an assignment.
            re.MULTILINE,
        )
        return [
            f"The code that begins `{start_of(source)}` has a syntax error: {problem}"
            for source, problem in self.unparsed
            if defining.search(source)
        ]

    def _end(self, why: str) -> NoReturn:
        self.send(fatal=why)
        os._exit(1)

    def answers(self) -> Namespace:
        """What each exercise's name stands for, by the rule for which definition counts."""
        answers = {name: value for name, value in self.base.items() if name in EXERCISES}
        for name in {name for _, name in self.values}:
            for statement in reversed(find_definitions(name, list(self.steps))):
                is_scratch = name in self.base and not isinstance(
                    statement.node, DEFINITIONS + IMPORTS
                )
                if (statement, name) in self.values and not is_scratch:
                    answers[name] = self.values[statement, name]
        return answers

    def names_used_by(self, code: Collection[Statement]) -> set[str]:
        """The global names in some code, and in the student's modules that it imports."""
        in_modules = [each for module in self.modules.imported_by(code) for each in module]
        return {name for statement in [*code, *in_modules] for name in statement.uses}

    def restore_names(self) -> None:
        answers = self.answers()
        held = {name: self.namespace[name] for name in EXERCISES if name in self.namespace}
        self.borrowed = {name for name in held if is_reference(EXERCISES[name], held[name])}
        for name in filter(answers.__contains__, held):
            is_harmless = name in self.base and name in self.borrowed  # An earlier chapter's.
            if held[name] is not answers[name] and not is_harmless:
                self.send(note=f"the name `{name}` was reused; its last definition was graded")
        self.namespace.update(answers)
        is_defined = any("check" in s.binds and isinstance(s.node, DEFINITIONS) for s in self.steps)
        check = self.namespace.get("check")
        if is_defined or (callable(check) and check is not self.base.get("check", check)):
            self.send(private_flag="`check` was redefined, which had no effect")

    def undo_tampering(self) -> bool:
        changed = self.snapshot.restore()
        if changed:
            self.send(private_flag=f"patched {', '.join(changed[:5])}, which was undone")
        return bool(changed)

    def give(self, grade_id: str, verdict: Verdict) -> Verdict:
        """Send a verdict, unless it may be another's fault. A later one takes its place."""
        _end_if_no_room(verdict.message)
        self.send(begin=grade_id)
        exercise = grade_id.removeprefix(grade_ids.CHECK)
        may_try_again = not (verdict.passed or self.progress.needed_only)
        if self.undo_tampering():
            verdict = Verdict.failing("patches-checker", "This answer changes the checker.")
        elif may_try_again and self._may_be_scratch_works(verdict):
            self._end("is to be tried without the scratch work")
        elif "checker-failed" in verdict.causes:
            self.send(undecided=grade_id, why=verdict.message.splitlines()[1])
            return verdict
        elif "never-ends" in verdict.causes:
            self.send(flag=f"{exercise} did not end, and was stopped")
        self.send(test=grade_id, verdict=asdict(verdict))
        return verdict

    def _may_be_scratch_works(self, failure: Verdict) -> bool:
        """Whether a failure may come from what other code has done to the whole process."""
        changed = (self.namespace.get(name) for s in self.steps for name in s.changes)
        is_a_library_changed = any(isinstance(value, ModuleType) for value in changed)
        return is_a_library_changed or bool({"never-ends", "checker-failed"} & {*failure.causes})


def _end_if_no_room(error: str) -> None:
    if NO_ROOM.search(error):
        os._exit(MACHINE_FAULT)
