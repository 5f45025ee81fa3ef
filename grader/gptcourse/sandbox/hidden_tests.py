"""Keeping the hidden lines of an instructor's tests from the student.

Once a hidden line has run, anything in that process may reveal it: a later cell can print its
variables, and an answer can keep its inputs and raise them in another test. So a job with hidden
tests is run twice. All that the student is shown comes from the *public* run, which never holds the
hidden lines. The *private* run gives only the scores of the instructor's tests.
"""

from dataclasses import replace

from gptcheck.notebooks.statements import syntax_error
from gptcourse.sandbox.job import PASSES, WITHHELD, Job, Result, Verdict, checked_name

# nbgrader's markers.
BEGIN_MARKER = "BEGIN HIDDEN TESTS"
END_MARKER = "END HIDDEN TESTS"

POINTS_ONLY = "Some of this test is hidden, so only its score is shown."
UNDECIDED = "a test with hidden lines could not be decided"


def make_public_job(job: Job) -> Job:
    """Return the job without its hidden lines, as the student's own notebook has it."""
    tests = dict(job.tests)
    for grade_id, source in job.tests.items():
        if grade_id in job.hidden_tests:
            tests[grade_id] = _remove_hidden_lines(source)
    # What is left of a test may be one of the course's checks, and those always run last.
    positions = {
        grade_id: position
        for grade_id, position in job.positions.items()
        if not checked_name(tests.get(grade_id, ""))
    }
    return replace(job, tests=tests, positions=positions, hidden_tests=[])


def _remove_hidden_lines(source: str) -> str:
    """Return the public lines of a test that has hidden ones.

    The result is "" if the markers are missing, since then no line is known to be public. It is
    also "" if the public lines do not parse by themselves.
    """
    if BEGIN_MARKER not in source:
        return ""
    public_lines = []
    is_hidden = False
    for line in source.split("\n"):
        if BEGIN_MARKER in line:
            is_hidden = True
        elif END_MARKER in line:
            is_hidden = False
        elif not is_hidden:
            public_lines.append(line)
    public_source = "\n".join(public_lines)
    return "" if syntax_error(public_source) else public_source


def find_public_checks(job: Job) -> list[str]:
    """Return the grade ids of the course's checks, which the public run alone decides.

    They need nothing that a hidden line defines, so the private run leaves them out.
    """
    return [
        grade_id
        for grade_id, source in job.tests.items()
        if checked_name(source) and grade_id not in job.hidden_tests
    ]


def merge_results(job: Job, public: Result, private: Result) -> Result:
    """Return the public run's result, with the private run's scores."""
    public_checks = find_public_checks(job)
    verdicts = {}
    for grade_id in job.tests:
        public_verdict = public.verdicts.get(grade_id)
        private_verdict = private.verdicts.get(grade_id)
        if grade_id in public_checks and public_verdict:
            verdicts[grade_id] = public_verdict
        elif private_verdict:
            verdicts[grade_id] = _redact(private_verdict, public_verdict)

    # The private run's flags and its fault may quote a hidden line, so they become private flags.
    private_flags = [*public.private_flags, *private.private_flags]
    private_flags += [flag for flag in private.flags if flag not in public.flags]
    fault = ""
    if verdicts.keys() != job.tests.keys():
        fault = public.fault or UNDECIDED
        if private.fault and private.fault != public.fault:
            private_flags.append(f"{UNDECIDED}: {private.fault}")
    private_flags = list(dict.fromkeys(private_flags))
    return replace(public, verdicts=verdicts, fault=fault, private_flags=private_flags)


def _redact(private: Verdict, public: Verdict | None) -> Verdict:
    """Return the private verdict with an explanation that the student may see.

    That is the public run's explanation if the two runs agree, and otherwise a fixed sentence.
    """
    if public and _have_same_outcome(private, public):
        redacted = replace(
            private, message=public.message, causes=public.causes, exhibits=public.exhibits
        )
    else:
        redacted = replace(private, message=_choose_fixed_message(private), causes=[], exhibits={})

    has_full_marks = private.passed and private.points is None
    if redacted.message != private.message and not has_full_marks:
        redacted.private_message = private.message
    return redacted


def _have_same_outcome(private: Verdict, public: Verdict) -> bool:
    """Return whether the scores are equal, and the hidden lines found no further cause."""
    return (
        private.passed == public.passed
        and private.points == public.points
        and set(private.causes) <= set(public.causes)
    )


def _choose_fixed_message(verdict: Verdict) -> str:
    if not verdict.passed:
        return WITHHELD
    if verdict.points is None:
        return PASSES
    return POINTS_ONLY
