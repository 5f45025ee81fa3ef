"""The verdicts of an instructor's own tests, inside a kernel.

A test runs in the notebook's namespace, a statement at a time. As in nbgrader, it fails if it
raises or writes to stderr, and otherwise its last value may give its points. Unlike in nbgrader, a
warning costs nothing, and nor does what the student's own code writes to stderr.
"""

import ast
import inspect
import io
import math
import os
import tokenize
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch

from gptcheck.judging.limits import TooSlow, time_limit
from gptcheck.notebooks import grade_ids
from gptcheck.notebooks.cells import SEED_VARIABLE, CheckFailed
from gptcheck.notebooks.definitions import Namespace, find_dependencies
from gptcheck.notebooks.statements import (
    DEFINITIONS,
    IMPORTS,
    NOTEBOOK_CODE,
    Statement,
    compile_statement,
    filename_of,
    statements,
    syntax_error,
)
from gptcheck.topics import EXERCISES
from gptcourse.sandbox.job import FORGIVING, REPLAY, Faults, Verdict
from gptcourse.sandbox.kernel.course_checks import Checks, verdict_of
from gptcourse.sandbox.kernel.last_value import NotAScore, verdict_on
from gptcourse.sandbox.kernel.session import Output, Session

LONGEST_ERROR = 300
MOST_CHECKS = 100  # In one test. Each restarts the clock, so a loop of them would have no limit.


@dataclass
class Outcome:
    verdict: Verdict
    completed: int = 0  # How many statements ran to their end.
    suspicion: str = ""


class Complaints(Output):
    """What a test itself writes to stderr, and not a progress bar or a log in the code it calls."""

    def __init__(self, test: list[Statement]) -> None:
        super().__init__(LONGEST_ERROR)
        self.own_files = set(map(filename_of, test))

    def write(self, text: str) -> int:
        stack = traceback.walk_stack(inspect.currentframe())
        files = {frame.f_code.co_filename for frame, _ in stack}
        if any(file.startswith(NOTEBOOK_CODE) for file in files - self.own_files):
            return len(text)
        return super().write(text)


class OwnTests:
    def __init__(self, session: Session, checks: Checks) -> None:
        self.session, self.checks, self.send = session, checks, session.send

    def run(self, grade_id: str) -> None:
        """Score a test. If an earlier kernel did that, only define again what it defined."""
        session = self.session
        code = statements(session.job.tests[grade_id])
        if grade_id in session.skipped:
            completed = session.progress.completed.get(grade_id, 0)
            self._replay(REPLAY + grade_id, code[:completed], session.namespace)
        else:
            completed = self._score(grade_id, code)
        # Later tests may rely on what this one imports or defines below the line that failed.
        rest = [s for s in code[completed + 1 :] if isinstance(s.node, DEFINITIONS + IMPORTS)]
        self._replay(REPLAY + grade_id, rest, session.namespace)
        session.history += [*code[:completed], *rest]

    def _score(self, grade_id: str, code: list[Statement]) -> int:
        """Give a test its verdict. Returns how many of its statements ran to their end."""
        outcome = self._attempt(grade_id, grade_id, code, self.session.namespace)
        verdict = self.session.give(grade_id, outcome.verdict)
        if outcome.suspicion:
            self.send(private_flag=outcome.suspicion)
        if "stopped" in verdict.causes:
            name = grade_id.removeprefix(grade_ids.CHECK)
            self.send(flag=f"{name} ran for more than {self.session.job.limits.seconds:g} s")
        may_have_lost_marks = not verdict.passed or verdict.points is not None
        is_fair = not {"checker-failed", "patches-checker"} & set(verdict.causes)
        if may_have_lost_marks and is_fair and FORGIVING + grade_id not in self.session.skipped:
            self._try_with_right_helpers(grade_id, code, verdict)
        return outcome.completed

    def _attempt(
        self, step: str, grade_id: str, code: list[Statement], namespace: Namespace
    ) -> Outcome:
        source = self.session.job.tests[grade_id]
        self.send(begin=step)
        if problem := syntax_error(source):
            return Outcome(Verdict(False, f"This test has a syntax error: {problem}"))
        completed, value, complaints = 0, None, Complaints(code)
        try:
            with self._as_a_test(step, namespace), redirect_stderr(complaints):
                self.send(completed=0)
                for statement in code:
                    value = self._execute(step, statement, namespace)
                    completed += 1
                    self.send(completed=completed)
            if complaints.text:
                message = f"This test fails, for it wrote to stderr:\n{complaints.text}"
                return Outcome(Verdict(False, message), completed)
            return Outcome(verdict_on(None if _ends_in_a_semicolon(source) else value), completed)
        except NotAScore as what:
            verdict = Verdict(False, f"This test ends in {what}, which is not a score.")
            suspicion = f"the test {grade_id} ended in {what}, which is not a score, and earned 0"
            return Outcome(verdict, completed, suspicion)
        except BaseException as error:
            return Outcome(self._failure(error), completed)

    def _failure(self, error: BaseException) -> Verdict:
        if isinstance(error, CheckFailed):
            return verdict_of(error.report)
        if isinstance(error, TooSlow):
            seconds = self.session.job.limits.seconds
            return Verdict.failing("stopped", f"This answer ran for more than {seconds:g} s.")
        if isinstance(error, NameError) and error.name:
            syntax_errors = self.session.syntax_errors_about([error.name])
            if syntax_errors:
                return Verdict(
                    False, "\n".join([f"`{error.name}` could not be run.", *syntax_errors])
                )
        said = ""
        with suppress(Exception):  # The student's own exception may fail to describe itself.
            said = f": {error}"[:LONGEST_ERROR] if str(error) else ""
        return Verdict(False, f"This test fails with {type(error).__name__}{said}.")

    def _execute(self, step: str, statement: Statement, namespace: Namespace) -> Any:
        """Run a statement within the time limit, and return its value if it is an expression."""
        self.send(begin=step)
        # A check has limits of its own, which together are longer than a statement's.
        with nullcontext() if self._calls_check(statement) else time_limit():
            if isinstance(statement.node, ast.Expr):
                return eval(compile(statement.source, "<test>", "eval"), namespace)
            exec(compile_statement(statement), namespace)
        return None

    def _calls_check(self, statement: Statement) -> bool:
        """Directly, or through a function that the instructor has written."""
        reached = [statement, *find_dependencies(statement.uses, self._instructors_functions)]
        return any("check" in each.uses for each in reached)

    @cached_property
    def _instructors_functions(self) -> list[Statement]:
        session = self.session
        tests = [each for test in session.job.tests.values() for each in statements(test)]
        given = [each for each in session.steps if each.cell in session.job.instructors_cells]
        return [each for each in [*given, *tests] if isinstance(each.node, DEFINITIONS)]

    @contextmanager
    def _as_a_test(self, step: str, namespace: Namespace) -> Iterator[None]:
        """Meanwhile `check` is the grader's own, and what is printed is thrown away."""
        session, is_scored = self.session, step in self.session.job.tests
        checks_made = 0

        def check(name: str, answer: Any) -> None:
            nonlocal checks_made
            checks_made += 1
            if checks_made > MOST_CHECKS:
                raise TooSlow
            report = self.checks.judge(step, name, answer, diagnose=is_scored)
            if not step.startswith(REPLAY):
                self.checks.flag_skipped_cases(report)
            if not report.passed:
                if is_scored:  # A later answer that calls this one can then be forgiven.
                    self.checks.faults[name] = verdict_of(report).faults[0]
                raise CheckFailed(report)

        namespace["check"] = check
        # This is for a test that imports `check` itself.
        os.environ[SEED_VARIABLE] = "" if session.job.seed is None else str(session.job.seed)
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        finally:
            namespace["check"] = session.base.get("check")
            os.environ.pop(SEED_VARIABLE, None)
            session.output.take()

    def _replay(self, step: str, code: list[Statement], namespace: Namespace) -> None:
        """Run statements only for what they define."""
        if step in self.session.skipped or not code:
            return
        with self._as_a_test(step, namespace):
            for statement in code:
                with suppress(BaseException):
                    self._execute(step, statement, namespace)

    def _try_with_right_helpers(
        self, grade_id: str, code: list[Statement], verdict: Verdict
    ) -> None:
        """If a test does better with the reference's answers, say so in its verdict."""
        session, step = self.session, FORGIVING + grade_id
        names = self._helpers_of(code)
        with torch.random.fork_rng(devices=[]):  # Later tests may rely on torch's seed.
            if not any(self._is_wrong(step, name) for name in names):
                return
            helpers = self.checks.references(names)
            namespace = session.base | helpers
            with session.modules.using(helpers):
                for statement in session.history:
                    self._replay(step, [statement], namespace)
                    namespace.update(helpers)
                alone = self._attempt(step, grade_id, code, namespace).verdict
        if _most_points(alone) > _most_points(verdict):
            # The helpers' causes are not named, so only `forgive_helpers` gives marks for this.
            faults = [Faults([], is_whole=True), Faults([])]
            forgiven = replace(verdict, faults=faults, points_with_right_helpers=alone.points)
            session.give(grade_id, forgiven)

    def _helpers_of(self, code: list[Statement]) -> list[str]:
        """The chapter's exercises that a test reaches only through the student's other code.

        One that the instructor's code names may be the very thing under test. With the reference's
        in its place, a blank answer would earn the marks.
        """
        session = self.session
        used = {name for statement in code for name in statement.uses}
        reached = find_dependencies(used, session.history)
        instructors = [
            statement
            for statement in [*code, *reached]
            if statement not in session.steps or statement.cell in session.job.instructors_cells
        ]
        named = {name for statement in instructors for name in statement.uses | statement.binds}
        helpers = session.names_used_by(reached) - named
        return [
            name
            for name in EXERCISES
            if name in helpers and grade_ids.CHECK + name in session.job.tests
        ]

    def _is_wrong(self, step: str, name: str) -> bool:
        answers = self.session.answers()
        if name not in answers:
            return True
        report = self.checks.judge(step, name, answers[name], diagnose=False)
        self.session.output.take()
        return not report.passed


def _most_points(verdict: Verdict) -> float:
    """A kernel does not know what a test is worth, so full marks count as infinite."""
    if not verdict.passed:
        return 0
    return math.inf if verdict.points is None else verdict.points


def _ends_in_a_semicolon(source: str) -> bool:
    """Then a notebook shows no value. Comments, such as nbgrader's markers, may follow it."""
    last = ""
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(source).readline):
            if token.string.strip() and token.type != tokenize.COMMENT:
                last = token.string
    return last == ";"
