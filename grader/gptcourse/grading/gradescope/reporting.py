"""results.json, by Gradescope's specification. All of it is plain text, and never markup."""

import json
import re
import textwrap
from collections.abc import Iterator
from typing import Any

from gptcheck.judging.findings import Place, Sample
from gptcheck.notebooks import grade_ids
from gptcourse.grading.common.csv_files import format_number, rounded
from gptcourse.grading.gradescope.grading import SUBMISSION, Marked
from gptcourse.grading.gradescope.plan import Plan
from gptcourse.grading.public.chapter_views import public_verdict
from gptcourse.grading.scoring import credit
from gptcourse.grading.scoring.grade import Grade
from gptcourse.grading.scoring.layout import Question
from gptcourse.sandbox.isolation.confinement import FILE_DETAILS, FILES
from gptcourse.sandbox.job import Verdict

Results = dict[str, Any]
WIDTH = 100  # Gradescope shows a test's output as preformatted text.
MOST_FILES = 20
UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")
FAULT = (
    "This is a fault of the autograder or its machine, and not a mark for your work. "
    "Submit again, and if it happens again, tell your instructor."
)
HAND_IN = "Save the notebook in JupyterLab, and submit the .ipynb file itself."


def dumps(results: Results) -> bytes:
    return json.dumps(results, indent=1, allow_nan=False).encode()


def not_graded(plan: Plan) -> Results:
    """What stands if the grader never finishes."""
    tests = [_unscored(chapter, question) for chapter, question in _exercises(plan)]
    return _whole(tests, [])


def results(marked: Marked) -> Results:
    tests = [_test(marked, chapter, question) for chapter, question in _exercises(marked.plan)]
    return _whole(tests, list(_overview(marked)))


def for_the_instructor(marked: Marked, obstacle: str) -> Iterator[str]:
    """What students are not shown. `obstacle` is why their code could not be another user's."""
    for chapter, grade in marked.grades.items():
        result = grade.attempt and grade.attempt.result
        for name, verdict in result.verdicts.items() if result else ():
            if verdict.private_message:
                yield _text([f"{chapter}, {name}: {verdict.private_message}"])
        for note in grade.notes:
            if note not in grade.public_notes:
                yield _text([f"{chapter}: {_own(note)}."])
    user = f"the grader's own user, since {obstacle}" if obstacle else "the user nobody"
    yield f"Students' code runs as {user}."
    for gap in marked.not_isolated:
        is_closed = gap in (FILES, FILE_DETAILS) and not obstacle
        yield "Only their modes guard files here." if is_closed else f"NOT ISOLATED here: {gap}."


def _whole(tests: list[Results], overview: list[str]) -> Results:
    unscored = sum("score" not in test for test in tests)
    warning = [f"NOT GRADED: {unscored} of {len(tests)} exercises have no score. {FAULT}"]
    return {
        "score": rounded(sum(test.get("score", 0) for test in tests)),
        "output": _text(warning * bool(unscored) + overview),
        "output_format": "text",  # Its default is a kind of HTML.
        "test_output_format": "text",
        "test_name_format": "text",
        "visibility": "visible",
        "stdout_visibility": "hidden",
        "extra_data": {"not_graded": unscored},
        "tests": tests,
    }


def _exercises(plan: Plan) -> list[tuple[str, Question]]:
    return [(c, q) for c, questions in plan.questions.items() for q in questions if not q.is_manual]


def _title(chapter: str, question: Question) -> str:
    return f"{chapter}: {question.name.removeprefix(grade_ids.CHECK)}"


def _unscored(chapter: str, question: Question) -> Results:
    name = f"{_title(chapter, question)} (NOT GRADED)"
    return {"name": name, "status": "failed", "output": _text([FAULT])}


def _test(marked: Marked, chapter: str, question: Question) -> Results:
    grade = marked.grades.get(chapter)
    if not (grade and grade.attempt and grade.attempt.result):
        score, has_passed, said = 0.0, False, [_why_absent(chapter, grade)]
    else:
        line = next(each for each in grade.question_scores if each.question == question)
        if line.auto_score is None:
            return _unscored(chapter, question)
        verdict = grade.attempt.result.verdicts[question.name]
        score = line.auto_score
        has_passed = score >= question.points if question.points else verdict.passed
        said = credit.comments(verdict, marked.settings.credit)
        said += [""] * bool(said)
        master = marked.plan.masters[chapter]
        said += _diagnosis(public_verdict(grade.attempt, question.name, master))
    return {
        "name": _title(chapter, question),
        "score": score,
        "max_score": question.points,
        "status": "passed" if has_passed else "failed",
        "output": _text(said),
    }


def _why_absent(chapter: str, grade: Grade | None) -> str:
    if attempt := grade and grade.attempt:
        return f"{_own(attempt.file)} could not be graded: {attempt.unreadable_reason}. {HAND_IN}"
    return f"No notebook of {chapter} was submitted. Submit all the assignment's notebooks at once."


def _diagnosis(verdict: Verdict) -> Iterator[str]:
    places = {str(p): p for p in (Place(**each) for each in verdict.exhibits.get("places", []))}
    for line in verdict.message.splitlines():
        yield from _marked(places[line]) if line in places and places[line].text else [line]
    if sample := verdict.exhibits.get("sample"):
        yield from _compared(Sample(**sample))


def _marked(place: Place) -> Iterator[str]:
    indent = len(place.text) - len(place.text.lstrip())
    yield f"In `{place.function}`, line {place.line}:"
    yield f"    {place.text.strip()}"
    if place.end > place.start:
        yield " " * (4 + place.start - indent) + "^" * (
            min(place.end, len(place.text)) - place.start
        )


def _compared(sample: Sample) -> Iterator[str]:
    width = max(len(text) for row in [*sample.got, *sample.expected] for text in row)
    yield from ("", sample.caption)
    for title, rows in [("You gave (* is wrong):", sample.got), ("Expected:", sample.expected)]:
        yield title
        for row, flags in zip(rows, sample.wrong, strict=True):
            stars = ["*" if is_wrong and rows is sample.got else " " for is_wrong in flags]
            yield "    " + " ".join(t.rjust(width) + s for t, s in zip(row, stars, strict=True))


def _overview(marked: Marked) -> Iterator[str]:
    for chapter in marked.plan.masters:
        grade = marked.grades.get(chapter)
        if not (grade and grade.attempt and grade.attempt.summary and grade.layout):
            yield f"{chapter}: {_why_absent(chapter, grade)}"
            continue
        score, most = grade.score(is_manual=False), grade.layout.maximum(False)
        got = (
            "not fully graded"
            if score is None
            else f"{format_number(score)} of {format_number(most)} points"
        )
        yield f"{chapter}: {got}, from {_own(grade.attempt.file)}."
        yield from (f"- Note: {_own(note)}." for note in grade.public_notes)
        for line in grade.question_scores:
            if line.question.is_manual and line.auto_score == 0:
                yield f"- No answer was found to {line.question.name}."
    for file, reason in marked.left_out[:MOST_FILES]:
        yield f"Not used: {_own(file)}: {_own(reason)}."
    if more := len(marked.left_out[MOST_FILES:]):
        yield f"Not used: {more} more files."
    if written := marked.plan.points(is_manual=True):
        yield f"A person marks the written answers, for up to {format_number(written)} more points."


def _own(text: str) -> str:
    """With files named as the student named them."""
    return text.replace(f"{SUBMISSION}/", "")


def _text(lines: list[str]) -> str:
    """Prose is wrapped. What is indented, as code and numbers are, is not."""
    clean = UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", "\n".join(lines))
    return "\n".join(
        line.rstrip() if line[:1] == " " else textwrap.fill(line, WIDTH, break_on_hyphens=False)
        for line in clean.split("\n")
    )
