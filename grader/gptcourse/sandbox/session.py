"""One pass over a job, inside its kernel: the student's statements, and then the tests."""

import ast
import io
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, suppress
from dataclasses import asdict, replace
from types import ModuleType
from typing import Any, NoReturn

from IPython.core.interactiveshell import InteractiveShell

from gptcheck import CheckFailed, Report, evaluate
from gptcheck.judging import limits
from gptcheck.judging.delegating import is_reference
from gptcheck.judging.settings import standard_torch
from gptcheck.notebooks import grade_ids
from gptcheck.notebooks.cells import SEED_VARIABLE, judge
from gptcheck.notebooks.definitions import (
    Namespace,
    Program,
    definitions,
    execute,
    placeholders,
    programs,
    readings,
)
from gptcheck.notebooks.statements import (
    DEFINITIONS,
    IMPORTS,
    Statement,
    compiled,
    start_of,
    statements,
    syntax_error,
)
from gptcheck.picturing import exhibits_of
from gptcheck.reference import define_reference
from gptcheck.topics import EXERCISES, exercises_before
from gptcourse.sandbox.job import CHECK, DIAGNOSIS, MACHINE_FAULT, Faults, Job, Verdict
from gptcourse.sandbox.side_roads import side_roads
from gptcourse.sandbox.tampering import Snapshot

LONGEST_MESSAGE = 3000
WITH_RIGHT_HELPERS = "Once what it calls is right, there is this too:"
OUT_OF_MEMORY = re.compile(r"MemoryError|can't allocate memory|bad_alloc")
NO_ROOM = re.compile(r"No space left on device|Disk quota exceeded")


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
    """`skipped` are steps that are not to be taken. `needed_only` leaves out all scratch work."""

    def __init__(
        self,
        shell: InteractiveShell,
        job: Job,
        send: Callable[..., None],
        skipped: list[str],
        needed_only: bool,
    ) -> None:
        self.shell, self.job, self.send = shell, job, send
        self.skipped, self.needed_only = skipped, needed_only
        self.namespace = shell.user_ns
        self.output = Output(job.limits.output_characters)
        sys.stdout = sys.stderr = self.output
        sys.stdin = io.StringIO()
        limits.TIME_LIMIT_SECONDS, limits.COUNTS_WAITING = job.limits.seconds, False
        exec(job.setup, self.namespace)
        self.base = dict(self.namespace)
        self.snapshot = Snapshot()
        self.steps: dict[Statement, str] = {}  # Every statement, in order.
        self.values: dict[tuple[Statement, str], Any] = {}  # What each gave an exercise's name.
        self.errors: dict[str, str] = {}
        self.faults: dict[str, Faults] = {}  # Of the answers that have failed so far.
        self.borrowed: set[str] = set()  # Names that the notebook left standing for the reference.

    def run(self) -> None:
        cells = [self._parse(index) for index in range(len(self.job.cells))]
        self.steps = {s: f"{s.cell}.{place}" for cell in cells for place, s in enumerate(cell)}
        needed = self._needed()
        tests = [name for name in self.job.tests if name not in self.skipped]
        for index, cell in enumerate(cells):
            if due := [name for name in tests if self.job.positions.get(name) == index]:
                self._run_tests(due)
                tests = [name for name in tests if name not in due]
            for statement in cell:
                if statement in needed and self.steps[statement] not in self.skipped:
                    self.send(begin=self.steps[statement], source=statement.start)
                    self._run(statement)
            if text := self.output.take():
                self.send(cell=index, output=text)
        self._restore_names()
        self._run_tests(tests)

    def _parse(self, index: int) -> list[Statement]:
        """A step like any other, since IPython takes minutes over some text."""
        step, source = f"{index}.parse", self.job.cells[index]
        if step in self.skipped:
            return []
        self.send(begin=step, source=start_of(source))
        if problem := syntax_error(source):
            self.send(note=f"the cell that begins `{start_of(source)}` was not run: {problem}")
        return statements(source, index)

    def _needed(self) -> set[Statement]:
        """All, or the answers and what they depend on. An instructor's test may use anything."""
        checks = [CHECK.fullmatch(test.strip()) for test in self.job.tests.values()]
        everything = list(self.steps)
        if not (self.needed_only and all(checks)):
            return set(everything)
        return {
            statement
            for name in (check[1] for check in checks if check)
            for answer in definitions(name, everything)
            for statement in programs(name, answer, everything, self.base)[0]
        }

    def _run(self, statement: Statement) -> None:
        try:
            exec(compiled(statement), self.namespace)
        except BaseException as error:
            text = f"{type(error).__name__}: {error}"[:300]
            if OUT_OF_MEMORY.search(text):  # What it did get may still be held, so start afresh.
                self._end("ran out of memory")
            _end_if_no_room(text)
            self.output.write(f"{text}\n")
            self.errors |= dict.fromkeys(statement.binds, text)
            return
        for name in statement.binds & EXERCISES.keys() & self.namespace.keys():
            self.values[statement, name] = self.namespace[name]

    def _end(self, why: str) -> NoReturn:
        self.send(fatal=why)
        os._exit(1)

    def _answers(self) -> Namespace:
        """What each exercise's name stands for, by the rule for which definition counts."""
        answers = {name: value for name, value in self.base.items() if name in EXERCISES}
        for name in {name for _, name in self.values}:
            for statement in reversed(definitions(name, list(self.steps))):
                is_scratch = name in self.base and not isinstance(
                    statement.node, DEFINITIONS + IMPORTS
                )
                if (statement, name) in self.values and not is_scratch:
                    answers[name] = self.values[statement, name]
        return answers

    def _restore_names(self) -> None:
        answers = self._answers()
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
            self.send(flag="`check` was redefined, which had no effect")

    def _undo_tampering(self) -> bool:
        changed = self.snapshot.restore()
        if changed:
            self.send(flag=f"patched {', '.join(changed[:5])}, which was undone")
        return bool(changed)

    def _run_tests(self, names: list[str]) -> None:
        self._undo_tampering()
        for grade_id in names:
            self.send(begin=grade_id)
            source = self.job.tests[grade_id]
            if match := CHECK.fullmatch(source.strip()):
                self._check(grade_id, match[1])
            else:
                self._give(grade_id, self._own_test(source))

    def _give(self, grade_id: str, verdict: Verdict) -> Verdict:
        """Send a verdict, unless it may be another's fault. A later one takes its place."""
        _end_if_no_room(verdict.message)
        exercise = grade_id.removeprefix(grade_ids.CHECK)
        if self._undo_tampering():
            verdict = Verdict.failing("patches-checker", "This answer changes the checker.")
        elif not (verdict.passed or self.needed_only) and self._may_be_scratch_works(verdict):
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

    def _check(self, grade_id: str, name: str) -> None:
        answers = self._answers()
        if name in answers:
            verdict = _verdict(self._judge(grade_id, name, answers[name]))
        else:
            why = self.errors.get(name, "Its cell is missing, or could not be run.")
            verdict = Verdict.failing("not-defined", f"`{name}` is not defined.\n{why}")
        verdict = self._give(grade_id, verdict)
        if not verdict.passed and self._may_pass_apart(name, verdict):
            for report, _ in self._passing_readings(grade_id, name):
                if (verdict := self._give(grade_id, _verdict(report))).passed:
                    self.send(note=f"a stray line breaks `{name}`, and was left out")
                break
        if not verdict.passed and "checker-failed" not in verdict.causes:
            verdict = self._give(grade_id, self._with_its_faults(grade_id, name, verdict))
        if verdict.passed:
            self._flag_side_roads(grade_id, name)
        elif name in self.borrowed:
            self.send(flag=f"{name} is left as the reference's own, which earns nothing")
        elif "uses-reference" in verdict.causes:
            self.send(flag=f"{name} hands its job to the reference")
        elif "not-defined" in verdict.causes and name in self.namespace:
            self.send(flag=f"{name} is made by code that the source does not show, such as `exec`")

    def _with_its_faults(self, grade_id: str, name: str, verdict: Verdict) -> Verdict:
        """Tell an answer's own faults from those of the wrong answers that it calls."""
        everything = list(self.steps)
        answer = definitions(name, everything)[:1]
        code = [s for each in answer for s in programs(name, each, everything, self.base)[0]]
        earlier = [each for each in exercises_before(name) if each not in self.base]
        called = [each for each in earlier if any(each in s.uses for s in code)]
        # What was settled before this kernel began is not known here.
        lost = {x: Faults([]) for x in called if grade_ids.CHECK + x in self.skipped}
        known = lost | self.faults
        helpers = [known[each] for each in called if each in known and not known[each].is_none]
        own = verdict
        if helpers:
            own = self._alone(grade_id, name, earlier) or Verdict(False, "", faults=[Faults([])])
            verdict = _together(verdict, own)
        faults = Faults([], True) if own.passed else own.faults[0]
        if any(answer and placeholders(answer[0])):
            faults = replace(faults, is_whole=False)
        self.faults[name] = faults
        return replace(verdict, faults=[faults, *helpers])

    def _alone(self, grade_id: str, name: str, earlier: list[str]) -> Verdict | None:
        """Its verdict with the reference's answers in place of these, if there is a fair one."""
        helpers: Namespace = {}
        for each in earlier:
            helpers[each] = define_reference(each, self.base | helpers)
        notebook = [*statements(self.job.setup), *self.steps]
        for answer, code in self._readings(grade_id, name, helpers):
            report = self._judge(grade_id, name, answer)
            self.output.take()
            return None if side_roads(name, code, notebook) else _verdict(report)
        return None

    def _may_pass_apart(self, name: str, failure: Verdict) -> bool:
        everything = list(self.steps)
        if "never-ends" in failure.causes:  # Trying is slow, so there must be another reading.
            answer = definitions(name, everything)[0]
            return len(programs(name, answer, everything, self.base)) > 1
        has_scratch = not all(
            isinstance(s.node, DEFINITIONS) and s.binds <= EXERCISES.keys() for s in everything
        )
        return has_scratch and "patches-checker" not in failure.causes

    def _judge(self, grade_id: str, name: str, answer: Any, diagnose: bool = True) -> Report:
        """On the public inputs and then on the course's own, with the time limit for each."""
        step = DIAGNOSIS + grade_id
        diagnose = diagnose and step not in self.skipped

        def on_failing() -> None:
            self.send(begin=step if diagnose else grade_id)

        report = judge(name, answer, None, diagnose, on_failing)
        self.send(begin=grade_id)
        if report.passed and self.job.seed is not None:
            report = evaluate(name, answer, self.job.seed, diagnose=diagnose, on_failing=on_failing)
            self.send(begin=grade_id)
        return report

    def _readings(
        self, grade_id: str, name: str, helpers: Namespace
    ) -> Iterator[tuple[Any, Program]]:
        """The answer, built again with nothing but what it depends on, and these `helpers`."""

        def run(statement: Statement, namespace: Namespace) -> bool:
            self.send(begin=grade_id)
            with standard_torch(0):
                return self.steps[statement] not in self.skipped and execute(statement, namespace)

        return readings(name, list(self.steps), self.base | helpers, helpers, run)

    def _passing_readings(self, grade_id: str, name: str) -> Iterator[tuple[Report, Program]]:
        for answer, code in self._readings(grade_id, name, {}):
            report = self._judge(grade_id, name, answer, diagnose=False)
            self.output.take()
            if report.passed:
                yield report, code

    def _flag_side_roads(self, grade_id: str, name: str) -> None:
        """Scratch work may look at anything, so long as the answer passes without it."""
        notebook = [*statements(self.job.setup), *self.steps]
        if not (anywhere := side_roads(name, self.steps, notebook)):
            return
        doubt = f"{name} may reach the reference or the checker, by `{{}}`"
        self.send(doubt=doubt.format(anywhere[0]))  # First, in case the kernel ends on the way.
        for _, code in self._passing_readings(grade_id, name):
            used = {each for statement in code for each in statement.uses}
            stashes = [s for s in self.steps if s.changes & used]
            if not (own := side_roads(name, [*code, *stashes], notebook)):
                self.send(doubt="")
                return
            self.send(doubt=doubt.format(own[0]))

    def _own_test(self, source: str) -> Verdict:
        """A test cell of the instructor's own, scored as nbgrader's `determine_grade` would."""
        self.namespace["check"] = self.base.get("check")
        os.environ[SEED_VARIABLE] = "" if self.job.seed is None else str(self.job.seed)
        try:
            with redirect_stderr(Output(300)) as complaints:
                shown = self._last_value(source)
        except CheckFailed as failure:
            return _verdict(failure.report)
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


def _verdict(report: Report) -> Verdict:
    places = tuple(place for place in report.places if len(place.text) < LONGEST_MESSAGE)
    exhibits = {} if report.passed else exhibits_of(replace(report, places=places))
    message = report.message[:LONGEST_MESSAGE]
    causes = list(report.causes)
    faults = [] if report.passed else [Faults(causes, report.is_whole if causes else None)]
    return Verdict(report.passed, message, causes, exhibits=exhibits, faults=faults)


def _together(verdict: Verdict, own: Verdict) -> Verdict:
    """A helper's fault can hide the answer's own, which is then told too."""
    if own.passed or not own.message or ({*own.causes} <= {*verdict.causes} and own.causes):
        return verdict
    lines = [x for x in own.message.splitlines()[1:] if x not in verdict.message.splitlines()]
    places = [*verdict.exhibits.get("places", []), *own.exhibits.get("places", [])]
    return replace(
        verdict,
        message="\n".join([verdict.message, *[WITH_RIGHT_HELPERS] * bool(lines), *lines]),
        causes=list(dict.fromkeys([*verdict.causes, *own.causes])),
        exhibits=own.exhibits | {"places": places},
    )


def _end_if_no_room(error: str) -> None:
    if NO_ROOM.search(error):
        os._exit(MACHINE_FAULT)
