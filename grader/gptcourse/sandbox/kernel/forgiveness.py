"""Deciding whether an instructor's test has lost points only because a helper is wrong.

If the student's `twice` calls their wrong `gelu`, a test of `twice` fails though `twice` is right.
`instructor_tests.py` runs such a test again with the reference's `gelu`, and records the outcome in
the verdict. Whether that earns points is decided later, by the course's `forgive_helpers`.
"""

import math
from dataclasses import replace

from gptcheck.notebooks import grade_ids
from gptcheck.notebooks.definitions import find_dependencies
from gptcheck.notebooks.statements import Statement
from gptcheck.topics import EXERCISES
from gptcourse.sandbox.job import Faults, Verdict
from gptcourse.sandbox.kernel.session import Session


def may_be_forgiven(verdict: Verdict) -> bool:
    """Return whether a test may have lost points, in a way that right helpers could change."""
    if "checker-failed" in verdict.causes or "patches-checker" in verdict.causes:
        return False
    return not verdict.passed or verdict.points is not None


def find_forgivable_helpers(session: Session, test: list[Statement]) -> list[str]:
    """Return the chapter's exercises that a test reaches only through the student's other code.

    An exercise that the instructor's code names may be the very thing under test. With the
    reference's answer in its place, a blank answer would earn the points.
    """
    used_by_test = {name for statement in test for name in statement.uses}
    reached = find_dependencies(used_by_test, session.history)
    named_by_instructor: set[str] = set()
    for statement in [*test, *reached]:
        if session.is_instructors(statement):
            named_by_instructor |= statement.uses | statement.binds
    helpers = session.find_used_names(reached) - named_by_instructor
    return [
        name
        for name in EXERCISES
        if name in helpers and grade_ids.CHECK + name in session.job.tests
    ]


def forgive(verdict: Verdict, with_right_helpers: Verdict) -> Verdict | None:
    """Return the verdict marked as right in itself, or None if right helpers earn no more."""
    if _count_points(with_right_helpers) <= _count_points(verdict):
        return None
    no_fault = Faults(causes=[], is_whole=True)
    # The helper's causes are not named, so no partial credit for a cause applies to this test.
    helper_fault = Faults(causes=[])
    return replace(
        verdict,
        faults=[no_fault, helper_fault],
        points_with_right_helpers=with_right_helpers.points,
    )


def _count_points(verdict: Verdict) -> float:
    """Return a verdict's points. Full marks count as infinity, as a test's worth is unknown."""
    if not verdict.passed:
        return 0
    return math.inf if verdict.points is None else verdict.points
