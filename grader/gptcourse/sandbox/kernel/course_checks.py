"""Judging the student's answers to the course's exercises, inside a kernel.

An answer is first judged as the notebook left it. It may then be *rebuilt*: run again in a fresh
namespace, with only the statements that it depends on. Rebuilding shows whether it passes without
the scratch work, and whether it passes when the helpers that it calls are right.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from gptcheck.evaluating import KnownFaults
from gptcheck.judging.findings import Report
from gptcheck.judging.settings import standard_torch
from gptcheck.notebooks import grade_ids
from gptcheck.notebooks.cells import judge
from gptcheck.notebooks.definitions import (
    Namespace,
    Program,
    build_candidates,
    execute,
    find_definitions,
    find_programs,
    placeholders,
)
from gptcheck.notebooks.statements import DEFINITIONS, Statement, statements
from gptcheck.reference import define_reference
from gptcheck.topics import EXERCISES, exercises_before
from gptcourse.sandbox import protocol
from gptcourse.sandbox.job import Faults, Verdict
from gptcourse.sandbox.kernel.reference_access import find_reference_access
from gptcourse.sandbox.kernel.session import Session
from gptcourse.sandbox.kernel.verdicts import MAX_MESSAGE_LENGTH, make_verdict, send_verdict

WITH_RIGHT_HELPERS = "Once the code that it calls is right, this will still be wrong:"


class CourseChecks:
    """Runs the course's checks. Throughout, `name` is the name of an exercise."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.send = session.send
        self.faults: dict[str, Faults] = {}  # By name, for the answers that have failed so far.
        # It holds only while no other code runs between two checks, which could change an answer.
        self.known_faults = KnownFaults()

    def run(self, grade_id: str, name: str) -> None:
        """Check one exercise, and send its verdict and any flags.

        A verdict is sent after each stage, so that it stands if the kernel ends in the next.
        """
        session = self.session
        self.send(protocol.StepStarted(grade_id))
        answers = session.find_answers()
        report = None
        if name in answers:
            report = self.judge(grade_id, name, answers[name], known_faults=self.known_faults)
            verdict = send_verdict(session, grade_id, make_verdict(report))
        else:
            verdict = send_verdict(session, grade_id, self._explain_missing_answer(name))

        if not verdict.passed and self._is_worth_rebuilding(name, verdict):
            passing_rebuild = next(self._find_passing_rebuilds(grade_id, name), None)
            if passing_rebuild:
                report, _code = passing_rebuild
                verdict = send_verdict(session, grade_id, make_verdict(report))
                if verdict.passed:
                    self.send(protocol.Note(f"a stray line breaks `{name}`, and was left out"))

        if not verdict.passed and "checker-failed" not in verdict.causes:
            verdict = self._add_faults(grade_id, name, verdict)
            verdict = send_verdict(session, grade_id, self._add_syntax_errors(name, verdict))

        if verdict.passed and report:
            self.flag_skipped_cases(report)
            self._flag_reference_access(grade_id, name)
        else:
            self._flag_suspicious_failure(name, verdict)

    def judge(
        self,
        step: str,
        name: str,
        answer: Any,
        diagnose: bool = True,
        known_faults: KnownFaults | None = None,
    ) -> Report:
        """Judge an answer on the public inputs, and then on those of the course's secret seed.

        Each stage is announced, so that it gets a time limit of its own. The diagnosis is an
        optional step, which is left out if it has ended an earlier kernel.
        """
        diagnosis_step = protocol.DIAGNOSIS + step
        if self.session.is_skipped(diagnosis_step):
            diagnose = False

        def on_failing() -> None:
            self.send(protocol.StepStarted(diagnosis_step if diagnose else step))

        def on_stage(seconds: float) -> None:
            self.send(protocol.StepStarted(step, seconds=seconds))

        report = judge(
            name, answer, self.session.job.seed, diagnose, on_failing, on_stage, known_faults
        )
        self.send(protocol.StepStarted(step))
        return report

    def flag_skipped_cases(self, report: Report) -> None:
        """Flag each large case that a passing answer was too slow for."""
        for case in report.skipped:
            flag = f"{report.exercise} passes, but was too slow to be checked {case}"
            self.send(protocol.PublicFlag(flag))

    def define_references(self, names: Iterable[str]) -> Namespace:
        """Return the reference's answers to these exercises, each calling those before it."""
        answers: Namespace = {}
        for name in names:
            answers[name] = define_reference(name, self.session.setup_namespace | answers)
        return answers

    # Explaining a failure.

    def _explain_missing_answer(self, name: str) -> Verdict:
        if syntax_errors := self.session.syntax_errors.describe_errors_defining([name]):
            lines = [f"`{name}` could not be run.", *syntax_errors]
        else:
            reason = self.session.errors.get(name, "Its cell is missing, or could not be run.")
            lines = [f"`{name}` is not defined.", reason]
        return Verdict.failing("not-defined", "\n".join(lines)[:MAX_MESSAGE_LENGTH])

    def _add_syntax_errors(self, name: str, failure: Verdict) -> Verdict:
        """Return the failure with any relevant syntax errors added, just below its title.

        A broken cell may hold a later version of the answer, or a helper that it needs.
        """
        missing_names = sorted(self._find_names_used_by(name) - self.session.namespace.keys())
        errors = self.session.syntax_errors.describe_errors_defining([name, *missing_names])
        new_errors = [error for error in errors if error not in failure.message]
        title, *lines = failure.message.split("\n")
        message = "\n".join([title, *new_errors, *lines])
        return replace(failure, message=message[: 2 * MAX_MESSAGE_LENGTH])

    def _add_faults(self, grade_id: str, name: str, failure: Verdict) -> Verdict:
        """Return the failure with the answer's own faults first, and then its wrong helpers'."""
        session = self.session
        # The set-up cell provides earlier chapters' exercises, so these are this chapter's.
        helpers = [
            helper for helper in exercises_before(name) if helper not in session.setup_namespace
        ]
        helper_faults = self._find_helper_faults(name, helpers)

        with_right_helpers: Verdict | None = failure
        if helper_faults:
            with_right_helpers = self._judge_with_right_helpers(grade_id, name, helpers)
            if with_right_helpers:
                failure = _merge_explanations(failure, with_right_helpers)

        if with_right_helpers is None:
            faults = Faults(causes=[], is_whole=None)
        elif with_right_helpers.passed:
            faults = Faults(causes=[], is_whole=True)
        else:
            faults = with_right_helpers.faults[0]
        definitions = find_definitions(name, session.statements)
        if definitions and any(placeholders(definitions[0])):  # Part of it is still unwritten.
            faults = replace(faults, is_whole=False)
        self.faults[name] = faults
        return replace(failure, faults=[faults, *helper_faults])

    def _find_helper_faults(self, name: str, helpers: list[str]) -> list[Faults]:
        """Return the faults of each of these helpers that the answer calls and that is wrong."""
        used_names = self._find_names_used_by(name)
        helper_faults = []
        for helper in helpers:
            if helper not in used_names:
                continue
            if helper in self.faults:
                if not self.faults[helper].is_none:
                    helper_faults.append(self.faults[helper])
            elif self.session.is_skipped(grade_ids.CHECK + helper):
                # An earlier kernel settled it, and this one does not know how. It may be wrong.
                helper_faults.append(Faults(causes=[]))
        return helper_faults

    def _find_names_used_by(self, name: str) -> set[str]:
        """Return the global names that an answer uses, or the statements that it depends on."""
        programs = self._find_programs(name)
        return self.session.find_used_names(programs[0]) if programs else set()

    def _find_programs(self, name: str) -> list[Program]:
        """Return each way of reading the answer's last definition with what it depends on."""
        session = self.session
        definitions = find_definitions(name, session.statements)
        if not definitions:
            return []
        return find_programs(name, definitions[0], session.statements, session.setup_namespace)

    # Rebuilding an answer.

    def _is_worth_rebuilding(self, name: str, failure: Verdict) -> bool:
        """Return whether a failing answer might pass without the notebook's other statements."""
        if "never-ends" in failure.causes:  # Another try is slow, so it must run different code.
            return len(self._find_programs(name)) > 1
        if "patches-checker" in failure.causes:
            return False
        return not all(_defines_exercise(statement) for statement in self.session.statements)

    def _rebuild(
        self, grade_id: str, name: str, helpers: Namespace
    ) -> Iterator[tuple[Any, Program]]:
        """Yield each way of building the answer on these helpers, with the code that was run."""
        session = self.session

        def run(statement: Statement, namespace: Namespace) -> bool:
            if session.is_skipped(session.step_names[statement]):
                return False
            self.send(protocol.StepStarted(grade_id))
            with standard_torch(0):
                return execute(statement, namespace)

        base = session.setup_namespace | helpers
        return build_candidates(name, session.statements, base, helpers, run)

    def _find_passing_rebuilds(self, grade_id: str, name: str) -> Iterator[tuple[Report, Program]]:
        """Yield the report and the code of each rebuilt answer that passes."""
        for answer, code in self._rebuild(grade_id, name, helpers={}):
            report = self.judge(grade_id, name, answer, diagnose=False)
            self.session.output.clear()
            if report.passed:
                yield report, code

    def _judge_with_right_helpers(
        self, grade_id: str, name: str, helper_names: list[str]
    ) -> Verdict | None:
        """Return the answer's verdict with the reference's answers in place of these helpers.

        Returns None if it cannot be rebuilt, or if it may reach the reference.
        """
        helpers = self.define_references(helper_names)
        with self.session.modules.substitute(helpers):
            for answer, code in self._rebuild(grade_id, name, helpers):
                report = self.judge(grade_id, name, answer)
                self.session.output.clear()
                if self._find_reference_access(name, code):
                    return None
                self.flag_skipped_cases(report)
                return make_verdict(report)
        return None

    # Flags for the instructor.

    def _flag_suspicious_failure(self, name: str, failure: Verdict) -> None:
        if name in self.session.names_bound_to_reference:
            flag = f"{name} is left as the reference's own, which earns nothing"
        elif "uses-reference" in failure.causes:
            flag = f"{name} hands its job to the reference"
        elif "not-defined" in failure.causes and name in self.session.namespace:
            flag = f"{name} is made by code that the source does not show, such as `exec`"
        else:
            return
        self.send(protocol.PrivateFlag(flag))

    def _flag_reference_access(self, grade_id: str, name: str) -> None:
        """Flag a passing answer that may reach the reference or the checker.

        Scratch work may look at anything, so long as the answer passes without it.
        """
        notebook = self.session.statements
        accesses = self._find_reference_access(name, notebook)
        if not accesses:
            return
        suspicion = f"{name} may reach the reference or the checker, by `{{}}`"
        # Sent before rebuilding, so that it stands if the kernel ends on the way.
        self.send(protocol.Suspicion(suspicion.format(accesses[0])))
        for _, code in self._find_passing_rebuilds(grade_id, name):
            # Other statements may have put the reference into an object that this code uses.
            used_names = {used for statement in code for used in statement.uses}
            mutations = [statement for statement in notebook if statement.changes & used_names]
            accesses = self._find_reference_access(name, [*code, *mutations])
            if not accesses:
                self.send(protocol.Suspicion(""))
                return
            self.send(protocol.Suspicion(suspicion.format(accesses[0])))

    def _find_reference_access(self, name: str, code: Iterable[Statement]) -> list[str]:
        notebook = [*statements(self.session.job.setup), *self.session.statements]
        return find_reference_access(name, list(code), notebook, self.session.modules)


def _defines_exercise(statement: Statement) -> bool:
    return isinstance(statement.node, DEFINITIONS) and statement.binds <= EXERCISES.keys()


def _merge_explanations(failure: Verdict, with_right_helpers: Verdict) -> Verdict:
    """Return the failure with whatever else is wrong, which a helper's fault was hiding."""
    further = with_right_helpers
    if further.passed or not further.message:
        return failure
    if further.causes and set(further.causes) <= set(failure.causes):
        return failure
    _title, *lines = further.message.splitlines()
    new_lines = [line for line in lines if line not in failure.message.splitlines()]
    message = failure.message
    if new_lines:
        message = "\n".join([message, WITH_RIGHT_HELPERS, *new_lines])
    places = [*failure.exhibits.get("places", []), *further.exhibits.get("places", [])]
    return replace(
        failure,
        message=message,
        causes=list(dict.fromkeys([*failure.causes, *further.causes])),
        exhibits=further.exhibits | {"places": places},
    )
