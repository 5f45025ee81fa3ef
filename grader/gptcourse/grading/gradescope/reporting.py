"""Making results.json, by Gradescope's specification. The student sees all of it.

It is all plain text, and asks for no markup, since it quotes the student's own code.
"""

import json
from typing import Any

from gptcheck.notebooks.grade_ids import CHECK
from gptcourse.grading.common.csv_files import format_number, rounded
from gptcourse.grading.gradescope.grading import SUBMISSION_FOLDER, GradedSubmission
from gptcourse.grading.gradescope.plain_text import describe_failure, join_lines
from gptcourse.grading.gradescope.plan import Plan
from gptcourse.grading.public.chapter_views import public_verdict
from gptcourse.grading.scoring import credit
from gptcourse.grading.scoring.grade import Grade
from gptcourse.grading.scoring.layout import Question
from gptcourse.sandbox.isolation.confinement import FILE_DETAILS, FILES

Json = dict[str, Any]

MOST_UNUSED_FILES = 20  # That are listed. The rest are counted.
NOT_YOUR_FAULT = (
    "This is a fault of the autograder or its machine, and not a mark for your work. "
    "Submit again, and if it happens again, tell your instructor."
)
HOW_TO_SUBMIT = "Save the notebook in JupyterLab, and submit the .ipynb file itself."


def make_results(graded: GradedSubmission) -> Json:
    """Return the content of results.json: an overview, and an entry for each test."""
    tests = [
        _make_test_entry(graded, chapter, question)
        for chapter, question in _list_tests(graded.plan)
    ]
    return _assemble(tests, _make_overview(graded))


def make_fallback_results(plan: Plan) -> Json:
    """Return the results that stand if the grader never finishes. No test has a score in them."""
    tests = [_make_unscored_entry(chapter, question) for chapter, question in _list_tests(plan)]
    return _assemble(tests, overview=[])


def encode_results(results: Json) -> bytes:
    return json.dumps(results, indent=1, allow_nan=False).encode()


def list_private_notes(graded: GradedSubmission, obstacle: str) -> list[str]:
    """Return the lines for the instructor, which students are not shown.

    `obstacle` is why students' code could not be run as another user, or "" if it was.
    """
    lines = []
    for chapter, grade in graded.grades.items():
        if grade.attempt and grade.attempt.result:
            for test, verdict in grade.attempt.result.verdicts.items():
                if verdict.private_message:
                    lines.append(join_lines([f"{chapter}, {test}: {verdict.private_message}"]))
        for note in grade.notes:
            if note not in grade.public_notes:
                lines.append(join_lines([f"{chapter}: {_shorten_paths(note)}."]))

    if obstacle:
        lines.append(f"Students' code runs as the grader's own user, since {obstacle}.")
    else:
        lines.append("Students' code runs as the user nobody.")
    for gap in graded.isolation_gaps:
        if gap in (FILES, FILE_DETAILS) and not obstacle:  # run_autograder has closed them.
            lines.append("Only their modes guard files here.")
        else:
            lines.append(f"NOT ISOLATED here: {gap}.")
    return lines


def _assemble(tests: list[Json], overview: list[str]) -> Json:
    """Return the whole of results.json, which begins with a warning if a test has no score."""
    unscored = [test for test in tests if "score" not in test]
    if unscored:
        warning = f"NOT GRADED: {len(unscored)} of {len(tests)} exercises have no score."
        overview = [f"{warning} {NOT_YOUR_FAULT}", *overview]
    return {
        "score": rounded(sum(test.get("score", 0) for test in tests)),
        "output": join_lines(overview),
        "output_format": "text",  # Its default is a kind of HTML.
        "test_output_format": "text",
        "test_name_format": "text",
        "visibility": "visible",
        "stdout_visibility": "hidden",
        "extra_data": {"not_graded": len(unscored)},
        "tests": tests,
    }


def _list_tests(plan: Plan) -> list[tuple[str, Question]]:
    """Return each question that is scored automatically, after its chapter."""
    tests = []
    for chapter, questions in plan.questions.items():
        tests += [(chapter, question) for question in questions if not question.is_manual]
    return tests


def _make_test_entry(graded: GradedSubmission, chapter: str, question: Question) -> Json:
    grade = graded.grades.get(chapter)
    if not (grade and grade.attempt and grade.attempt.result):
        reason = _explain_no_notebook(chapter, grade)
        return _make_scored_entry(chapter, question, 0.0, has_passed=False, lines=[reason])

    scores = {score.question.name: score.auto_score for score in grade.question_scores}
    score = scores[question.name]
    if score is None:  # The checker itself has failed.
        return _make_unscored_entry(chapter, question)

    verdict = grade.attempt.result.verdicts[question.name]
    # A score of 0 out of 0 says nothing, so for a test with no points the verdict must.
    has_passed = score >= question.points if question.points else verdict.passed
    lines = describe_failure(
        public_verdict(grade.attempt, question.name, graded.plan.masters[chapter])
    )
    if comments := credit.comments(verdict, graded.settings.credit):
        lines = [*comments, "", *lines]
    return _make_scored_entry(chapter, question, score, has_passed, lines)


def _make_scored_entry(
    chapter: str, question: Question, score: float, has_passed: bool, lines: list[str]
) -> Json:
    return {
        "name": _name_test(chapter, question),
        "score": score,
        "max_score": question.points,
        "status": "passed" if has_passed else "failed",
        "output": join_lines(lines),
    }


def _make_unscored_entry(chapter: str, question: Question) -> Json:
    """Return the entry of a test that we failed to run. A score of 0 would look like a mark."""
    return {
        "name": f"{_name_test(chapter, question)} (NOT GRADED)",
        "status": "failed",
        "output": join_lines([NOT_YOUR_FAULT]),
    }


def _name_test(chapter: str, question: Question) -> str:
    return f"{chapter}: {question.name.removeprefix(CHECK)}"


def _make_overview(graded: GradedSubmission) -> list[str]:
    """Return the lines above the tests, which say what became of each file that was submitted."""
    lines = []
    for chapter in graded.plan.masters:
        lines += _describe_chapter(chapter, graded.grades.get(chapter))

    for file, reason in graded.unused_files[:MOST_UNUSED_FILES]:
        lines.append(_shorten_paths(f"Not used: {file}: {reason}."))
    if len(graded.unused_files) > MOST_UNUSED_FILES:
        lines.append(f"Not used: {len(graded.unused_files) - MOST_UNUSED_FILES} more files.")

    if manual_points := graded.plan.points(is_manual=True):
        points = format_number(manual_points)
        lines.append(f"A person marks the written answers, for up to {points} more points.")
    return lines


def _describe_chapter(chapter: str, grade: Grade | None) -> list[str]:
    """Return a chapter's score, with the file that it came from and the public notes on it."""
    if not (grade and grade.attempt and grade.attempt.summary and grade.layout):
        return [f"{chapter}: {_explain_no_notebook(chapter, grade)}"]
    score = grade.score(is_manual=False)
    if score is None:
        result = "not fully graded"
    else:
        maximum = grade.layout.maximum(is_manual=False)
        result = f"{format_number(score)} of {format_number(maximum)} points"
    lines = [f"{chapter}: {result}, from {_shorten_paths(grade.attempt.file)}."]
    lines += [f"- Note: {_shorten_paths(note)}." for note in grade.public_notes]
    for question_score in grade.question_scores:
        # A written answer has an automatic score only if it is blank, and then that is 0.
        if question_score.question.is_manual and question_score.auto_score == 0:
            lines.append(f"- No answer was found to {question_score.question.name}.")
    return lines


def _explain_no_notebook(chapter: str, grade: Grade | None) -> str:
    """Return why a chapter has no result: its file could not be read, or there was none."""
    if grade and grade.attempt:
        file = _shorten_paths(grade.attempt.file)
        return f"{file} could not be graded: {grade.attempt.unreadable_reason}. {HOW_TO_SUBMIT}"
    return f"No notebook of {chapter} was submitted. Submit all the assignment's notebooks at once."


def _shorten_paths(text: str) -> str:
    """Return text with its files named as the student named them, without our made-up folder."""
    return text.replace(f"{SUBMISSION_FOLDER}/", "")
