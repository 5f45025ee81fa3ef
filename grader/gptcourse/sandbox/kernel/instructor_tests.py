"""Running the tests that an instructor has written, inside a kernel.

A test runs in the notebook's namespace, a statement at a time. As in nbgrader, it fails if it
raises or writes to stderr, and otherwise its last value may give its points. Unlike in nbgrader, a
warning costs nothing, and nor does what the student's own code writes to stderr.
"""

import ast
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr, suppress
from dataclasses import dataclass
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
    Statement,
    compile_statement,
    statements,
    syntax_error,
)
from gptcourse.sandbox import protocol
from gptcourse.sandbox.job import Verdict
from gptcourse.sandbox.kernel import forgiveness
from gptcourse.sandbox.kernel.course_checks import CourseChecks
from gptcourse.sandbox.kernel.last_value import NotAScore, ends_in_semicolon, score_last_value
from gptcourse.sandbox.kernel.output import StderrOfTest
from gptcourse.sandbox.kernel.session import MAX_ERROR_LENGTH, Session
from gptcourse.sandbox.kernel.verdicts import make_verdict, send_verdict

# Each call of `check` restarts the clock, so an endless loop of them would never be stopped.
MAX_CHECKS_PER_TEST = 100


@dataclass
class Outcome:
    """What came of running a test once."""

    verdict: Verdict
    completed_count: int = 0  # How many statements ran to their end.
    private_flag: str = ""


class InstructorTests:
    """Runs an instructor's tests.

    Several methods take the `step` under which the code runs. That is the grade id when the test is
    being scored, and one of its optional steps when it is replayed or tried with right helpers.
    """

    def __init__(self, session: Session, course_checks: CourseChecks) -> None:
        self.session = session
        self.course_checks = course_checks
        self.send = session.send

    def run(self, grade_id: str) -> None:
        """Score a test. If an earlier kernel has done that, only define again what it defined."""
        session = self.session
        code = statements(session.job.tests[grade_id])
        replay_step = protocol.REPLAY + grade_id
        if session.is_skipped(grade_id):
            completed_count = session.progress.completed_statements.get(grade_id, 0)
            self._replay(replay_step, code[:completed_count], session.namespace)
        else:
            completed_count = self._score(grade_id, code)

        # Later tests may rely on what this one imports or defines below the statement that failed.
        later_definitions = [
            statement
            for statement in code[completed_count + 1 :]
            if isinstance(statement.node, DEFINITIONS + IMPORTS)
        ]
        self._replay(replay_step, later_definitions, session.namespace)
        session.history += [*code[:completed_count], *later_definitions]

    def _score(self, grade_id: str, code: list[Statement]) -> int:
        """Send a test's verdict, and return how many of its statements ran to their end."""
        session = self.session
        outcome = self._run_once(grade_id, grade_id, code, session.namespace)
        verdict = send_verdict(session, grade_id, outcome.verdict)
        if outcome.private_flag:
            self.send(protocol.PrivateFlag(outcome.private_flag))
        if "stopped" in verdict.causes:
            name = grade_id.removeprefix(grade_ids.CHECK)
            seconds = session.job.limits.seconds
            self.send(protocol.PublicFlag(f"{name} ran for more than {seconds:g} s"))
        if forgiveness.may_be_forgiven(verdict):
            self._try_with_right_helpers(grade_id, code, verdict)
        return outcome.completed_count

    def _run_once(
        self, step: str, grade_id: str, code: list[Statement], namespace: Namespace
    ) -> Outcome:
        """Run a test's statements until one raises, and return the outcome without sending it."""
        source = self.session.job.tests[grade_id]
        self.send(protocol.StepStarted(step))
        if problem := syntax_error(source):
            return Outcome(Verdict(False, f"This test has a syntax error: {problem}"))

        completed_count = 0
        last_value = None
        stderr = StderrOfTest(code, MAX_ERROR_LENGTH)
        try:
            with self._test_environment(step, namespace), redirect_stderr(stderr):
                self.send(protocol.StatementsCompleted(completed_count))
                for statement in code:
                    last_value = self._execute(step, statement, namespace)
                    completed_count += 1
                    self.send(protocol.StatementsCompleted(completed_count))
            if stderr.text:
                message = f"This test fails, for it wrote to stderr:\n{stderr.text}"
                return Outcome(Verdict(False, message), completed_count)
            if ends_in_semicolon(source):
                last_value = None
            return Outcome(score_last_value(last_value), completed_count)
        except NotAScore as value:
            verdict = Verdict(False, f"This test ends in {value}, which is not a score.")
            flag = f"the test {grade_id} ended in {value}, which is not a score, and earned 0"
            return Outcome(verdict, completed_count, flag)
        except BaseException as error:
            return Outcome(self._explain_error(error), completed_count)

    def _explain_error(self, error: BaseException) -> Verdict:
        """Return the verdict of a test that raised this."""
        if isinstance(error, CheckFailed):
            return make_verdict(error.report)
        if isinstance(error, TooSlow):
            seconds = self.session.job.limits.seconds
            return Verdict.failing("stopped", f"This answer ran for more than {seconds:g} s.")
        if isinstance(error, NameError) and error.name:
            syntax_errors = self.session.syntax_errors.describe_errors_defining([error.name])
            if syntax_errors:
                lines = [f"`{error.name}` could not be run.", *syntax_errors]
                return Verdict(False, "\n".join(lines))
        detail = ""
        with suppress(Exception):  # The student's own exception may fail to describe itself.
            if str(error):
                detail = f": {error}"[:MAX_ERROR_LENGTH]
        return Verdict(False, f"This test fails with {type(error).__name__}{detail}.")

    def _execute(self, step: str, statement: Statement, namespace: Namespace) -> Any:
        """Run a statement within the time limit, and return its value if it is an expression."""
        self.send(protocol.StepStarted(step))
        # A check has limits of its own, which together are longer than a statement's.
        limit = nullcontext() if self._calls_check(statement) else time_limit()
        with limit:
            if isinstance(statement.node, ast.Expr):
                return eval(compile(statement.source, "<test>", "eval"), namespace)
            exec(compile_statement(statement), namespace)
        return None

    def _calls_check(self, statement: Statement) -> bool:
        """Return whether a statement uses `check`, itself or through an instructor's function."""
        reached = [statement, *find_dependencies(statement.uses, self._instructors_definitions)]
        return any("check" in code.uses for code in reached)

    @cached_property
    def _instructors_definitions(self) -> list[Statement]:
        """The functions and classes in the instructor's cells and tests."""
        session = self.session
        code = [statement for statement in session.statements if session.is_instructors(statement)]
        for test in session.job.tests.values():
            code += statements(test)
        return [statement for statement in code if isinstance(statement.node, DEFINITIONS)]

    @contextmanager
    def _test_environment(self, step: str, namespace: Namespace) -> Iterator[None]:
        """Meanwhile, make `check` the grader's own, and discard warnings and printed text."""
        session = self.session
        check_count = 0

        def check(name: str, answer: Any) -> None:
            nonlocal check_count
            check_count += 1
            if check_count > MAX_CHECKS_PER_TEST:
                raise TooSlow
            self._check(step, name, answer)

        namespace["check"] = check
        # A test that imports `check` itself gets gptcheck's, which reads the seed from here.
        os.environ[SEED_VARIABLE] = "" if session.job.seed is None else str(session.job.seed)
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        finally:
            namespace["check"] = session.setup_namespace.get("check")
            os.environ.pop(SEED_VARIABLE, None)
            session.output.clear()

    def _check(self, step: str, name: str, answer: Any) -> None:
        """Do what `check` does in a test: judge an answer, and raise CheckFailed if it is wrong."""
        is_scored = step in self.session.job.tests
        report = self.course_checks.judge(step, name, answer, diagnose=is_scored)
        if not step.startswith(protocol.REPLAY):
            self.course_checks.flag_skipped_cases(report)
        if report.passed:
            return
        if is_scored:  # A later answer that calls this one can then be forgiven.
            self.course_checks.faults[name] = make_verdict(report).faults[0]
        raise CheckFailed(report)

    def _replay(self, step: str, code: list[Statement], namespace: Namespace) -> None:
        """Run statements only for what they define, and ignore their errors."""
        if self.session.is_skipped(step) or not code:
            return
        with self._test_environment(step, namespace):
            for statement in code:
                with suppress(BaseException):
                    self._execute(step, statement, namespace)

    def _try_with_right_helpers(
        self, grade_id: str, code: list[Statement], verdict: Verdict
    ) -> None:
        """Run the notebook so far and the test on the reference's helpers, and send any gain."""
        session = self.session
        step = protocol.FORGIVING + grade_id
        if session.is_skipped(step):
            return
        helper_names = forgiveness.find_forgivable_helpers(session, code)
        with torch.random.fork_rng(devices=[]):  # Later tests may rely on torch's seed.
            # Otherwise a test that passes only now and then would get a free second try.
            if not any(self._is_wrong(step, name) for name in helper_names):
                return
            helpers = self.course_checks.define_references(helper_names)
            namespace = session.setup_namespace | helpers
            with session.modules.substitute(helpers):
                for statement in session.history:
                    self._replay(step, [statement], namespace)
                    namespace.update(helpers)  # The statement may have defined the student's own.
                with_right_helpers = self._run_once(step, grade_id, code, namespace).verdict
        if forgiven := forgiveness.forgive(verdict, with_right_helpers):
            send_verdict(session, grade_id, forgiven)

    def _is_wrong(self, step: str, name: str) -> bool:
        """Return whether the student's answer to an exercise is missing or fails its check."""
        answers = self.session.find_answers()
        if name not in answers:
            return True
        report = self.course_checks.judge(step, name, answers[name], diagnose=False)
        self.session.output.clear()
        return not report.passed
