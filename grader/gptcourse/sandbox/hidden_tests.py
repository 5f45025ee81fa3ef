"""Keeping the hidden lines of an instructor's tests from the student.

Once a hidden line has run, anything in that process may tell of it: a later cell can print its
variables, and an answer can keep its inputs and raise them in another test. So a job with hidden
tests is run twice. All that the student is shown comes from the public run, which never holds the
hidden lines. The private run gives only the scores of the instructor's tests.
"""

from dataclasses import replace

from gptcheck.notebooks.statements import syntax_error
from gptcourse.sandbox.job import PASSES, WITHHELD, Job, Result, Verdict, checked_name

BEGIN, END = "BEGIN HIDDEN TESTS", "END HIDDEN TESTS"  # nbgrader's markers.
POINTS_ONLY = "Some of this test is hidden, so only its score is shown."
UNDECIDED = "a test with hidden lines could not be decided"


def public_part(test: str) -> str:
    """The lines of a test that are known to be public. Without nbgrader's markers, none is."""
    if BEGIN not in test:
        return ""
    lines, is_hidden = [], False
    for line in test.split("\n"):
        if BEGIN in line:
            is_hidden = True
        elif END in line:
            is_hidden = False
        elif not is_hidden:
            lines.append(line)
    public = "\n".join(lines)
    return "" if syntax_error(public) else public


def public_job(job: Job) -> Job:
    """The job as the student's own copy of the notebook has it."""
    tests = {
        name: public_part(source) if name in job.hidden_tests else source
        for name, source in job.tests.items()
    }
    # What is left may be one of the course's own checks, and those run last.
    positions = {
        name: at for name, at in job.positions.items() if not checked_name(tests.get(name, ""))
    }
    return replace(job, tests=tests, positions=positions, hidden_tests=[])


def settled_in_public(job: Job) -> list[str]:
    """The course's own checks, which need nothing that a hidden line defines."""
    return [
        name
        for name, source in job.tests.items()
        if checked_name(source) and name not in job.hidden_tests
    ]


def combined(job: Job, public: Result, private: Result) -> Result:
    """The public run's result, with the private run's scores."""
    verdicts, course_checks = {}, settled_in_public(job)
    for name in job.tests:
        shown, scored = public.verdicts.get(name), private.verdicts.get(name)
        if name in course_checks and shown:
            verdicts[name] = shown
        elif scored:
            verdicts[name] = _as_shown(scored, shown)
    suspicions = [*public.private_flags, *private.private_flags]
    suspicions += [flag for flag in private.flags if flag not in public.flags]
    fault = ""
    if verdicts.keys() != job.tests.keys():
        fault = public.fault or UNDECIDED
        if private.fault and private.fault != public.fault:
            suspicions.append(f"{UNDECIDED}: {private.fault}")
    suspicions = list(dict.fromkeys(suspicions))
    return replace(public, verdicts=verdicts, fault=fault, private_flags=suspicions)


def _come_to_the_same(scored: Verdict, public: Verdict) -> bool:
    is_the_same_score = (public.passed, public.points) == (scored.passed, scored.points)
    return is_the_same_score and set(scored.causes) <= set(public.causes)


def _as_shown(scored: Verdict, public: Verdict | None) -> Verdict:
    """A private verdict in the public run's words, if that came to the same, or else in none."""
    if public and _come_to_the_same(scored, public):
        message, causes, exhibits = public.message, public.causes, public.exhibits
    elif not scored.passed:
        message, causes, exhibits = WITHHELD, [], {}
    else:
        message, causes, exhibits = PASSES if scored.points is None else POINTS_ONLY, [], {}
    is_all_told = scored.message == message or (scored.passed and scored.points is None)
    return replace(
        scored,
        message=message,
        causes=causes,
        exhibits=exhibits,
        private_message="" if is_all_told else scored.message,
    )
