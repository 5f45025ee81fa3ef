"""The verdicts of the course's own checks, inside a kernel."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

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
from gptcheck.picturing import exhibits_of
from gptcheck.reference import define_reference
from gptcheck.topics import EXERCISES, exercises_before
from gptcourse.sandbox.job import DIAGNOSIS, Faults, Verdict
from gptcourse.sandbox.kernel.reference_access import side_roads
from gptcourse.sandbox.kernel.session import Session

LONGEST_MESSAGE = 3000
WITH_RIGHT_HELPERS = "Once what it calls is right, there is this too:"


class Checks:
    def __init__(self, session: Session) -> None:
        self.session, self.send = session, session.send
        self.faults: dict[str, Faults] = {}  # Of the answers that have failed so far.

    def run(self, grade_id: str, name: str) -> None:
        session = self.session
        self.send(begin=grade_id)
        answers = session.answers()
        report = self.judge(grade_id, name, answers[name]) if name in answers else None
        verdict = session.give(grade_id, verdict_of(report) if report else self._undefined(name))
        if not verdict.passed and self._may_pass_apart(name, verdict):
            for report, _ in self._passing_readings(grade_id, name):
                verdict = session.give(grade_id, verdict_of(report))
                if verdict.passed:
                    self.send(note=f"a stray line breaks `{name}`, and was left out")
                break
        if not verdict.passed and "checker-failed" not in verdict.causes:
            verdict = self._with_its_faults(grade_id, name, verdict)
            verdict = session.give(grade_id, self._with_syntax_errors(name, verdict))
        if verdict.passed and report:
            self.flag_skipped_cases(report)
            self._flag_side_roads(grade_id, name)
        elif name in session.borrowed:
            self.send(private_flag=f"{name} is left as the reference's own, which earns nothing")
        elif "uses-reference" in verdict.causes:
            self.send(private_flag=f"{name} hands its job to the reference")
        elif "not-defined" in verdict.causes and name in session.namespace:
            suspicion = f"{name} is made by code that the source does not show, such as `exec`"
            self.send(private_flag=suspicion)

    def judge(self, step: str, name: str, answer: Any, diagnose: bool = True) -> Report:
        """On the public inputs and then on the course's own. Each stage has its own time limit."""
        diagnosis = DIAGNOSIS + step
        diagnose = diagnose and diagnosis not in self.session.skipped

        def on_failing() -> None:
            self.send(begin=diagnosis if diagnose else step)

        def on_stage(seconds: float) -> None:
            self.send(begin=step, seconds=seconds)

        report = judge(name, answer, self.session.job.seed, diagnose, on_failing, on_stage)
        self.send(begin=step)
        return report

    def flag_skipped_cases(self, report: Report) -> None:
        for when in report.skipped:
            self.send(flag=f"{report.exercise} passes, but was too slow to be checked {when}")

    def references(self, names: Iterable[str]) -> Namespace:
        """The reference's answers to these exercises, each calling those before it."""
        answers: Namespace = {}
        for name in names:
            answers[name] = define_reference(name, self.session.base | answers)
        return answers

    def _undefined(self, name: str) -> Verdict:
        if syntax_errors := self.session.syntax_errors_about([name]):
            lines = [f"`{name}` could not be run.", *syntax_errors]
        else:
            why = self.session.errors.get(name, "Its cell is missing, or could not be run.")
            lines = [f"`{name}` is not defined.", why]
        return Verdict.failing("not-defined", "\n".join(lines)[:LONGEST_MESSAGE])

    def _with_syntax_errors(self, name: str, failure: Verdict) -> Verdict:
        """A broken cell may hold a later version of the answer, or a helper that it needs."""
        used = self.session.names_used_by(self._code_of(name))
        missing = sorted(used - self.session.namespace.keys())
        errors = self.session.syntax_errors_about([name, *missing])
        untold = [error for error in errors if error not in failure.message]
        title, *lines = failure.message.split("\n")
        return replace(failure, message="\n".join([title, *untold, *lines])[: 2 * LONGEST_MESSAGE])

    def _code_of(self, name: str) -> Program:
        """The answer that counts, with the statements that it depends on."""
        everything = list(self.session.steps)
        answers = find_definitions(name, everything)
        return find_programs(name, answers[0], everything, self.session.base)[0] if answers else ()

    def _with_its_faults(self, grade_id: str, name: str, verdict: Verdict) -> Verdict:
        """Tell an answer's own faults from those of the wrong answers that it calls."""
        session = self.session
        used = session.names_used_by(self._code_of(name))
        earlier = [each for each in exercises_before(name) if each not in session.base]
        called = [each for each in earlier if each in used]
        # What was settled before this kernel began is not known here.
        lost = {each: Faults([]) for each in called if grade_ids.CHECK + each in session.skipped}
        known = lost | self.faults
        helpers = [known[each] for each in called if each in known and not known[each].is_none]
        own = verdict
        if helpers:
            own = self._alone(grade_id, name, earlier) or Verdict(False, "", faults=[Faults([])])
            verdict = _together(verdict, own)
        faults = Faults([], True) if own.passed else own.faults[0]
        answers = find_definitions(name, list(session.steps))
        if answers and any(placeholders(answers[0])):
            faults = replace(faults, is_whole=False)
        self.faults[name] = faults
        return replace(verdict, faults=[faults, *helpers])

    def _alone(self, grade_id: str, name: str, earlier: list[str]) -> Verdict | None:
        """Its verdict with the reference's answers in place of these, if there is a fair one."""
        helpers = self.references(earlier)
        with self.session.modules.using(helpers):
            for answer, code in self._readings(grade_id, name, helpers):
                report = self.judge(grade_id, name, answer)
                self.session.output.take()
                if self._side_roads(name, code):
                    return None
                self.flag_skipped_cases(report)
                return verdict_of(report)
        return None

    def _may_pass_apart(self, name: str, failure: Verdict) -> bool:
        everything = list(self.session.steps)
        if "never-ends" in failure.causes:  # Trying is slow, so there must be another reading.
            answer = find_definitions(name, everything)[0]
            return len(find_programs(name, answer, everything, self.session.base)) > 1
        has_scratch = not all(
            isinstance(s.node, DEFINITIONS) and s.binds <= EXERCISES.keys() for s in everything
        )
        return has_scratch and "patches-checker" not in failure.causes

    def _readings(
        self, grade_id: str, name: str, helpers: Namespace
    ) -> Iterator[tuple[Any, Program]]:
        """The answer, built again with nothing but what it depends on, and these `helpers`."""
        session = self.session

        def run(statement: Statement, namespace: Namespace) -> bool:
            if session.steps[statement] in session.skipped:
                return False
            self.send(begin=grade_id)
            with standard_torch(0):
                return execute(statement, namespace)

        return build_candidates(name, list(session.steps), session.base | helpers, helpers, run)

    def _passing_readings(self, grade_id: str, name: str) -> Iterator[tuple[Report, Program]]:
        for answer, code in self._readings(grade_id, name, {}):
            report = self.judge(grade_id, name, answer, diagnose=False)
            self.session.output.take()
            if report.passed:
                yield report, code

    def _side_roads(self, name: str, code: Iterable[Statement]) -> list[str]:
        notebook = [*statements(self.session.job.setup), *self.session.steps]
        return side_roads(name, code, notebook, self.session.modules)

    def _flag_side_roads(self, grade_id: str, name: str) -> None:
        """Scratch work may look at anything, so long as the answer passes without it."""
        if not (anywhere := self._side_roads(name, self.session.steps)):
            return
        doubt = f"{name} may reach the reference or the checker, by `{{}}`"
        self.send(doubt=doubt.format(anywhere[0]))  # First, in case the kernel ends on the way.
        for _, code in self._passing_readings(grade_id, name):
            used = {each for statement in code for each in statement.uses}
            stashes = [s for s in self.session.steps if s.changes & used]
            if not (own := self._side_roads(name, [*code, *stashes])):
                self.send(doubt="")
                return
            self.send(doubt=doubt.format(own[0]))


def verdict_of(report: Report) -> Verdict:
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
