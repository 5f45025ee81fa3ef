"""The class report, for the instructor alone: who needs a look, and what the class got wrong."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from gptcourse.files import write_if_changed
from gptcourse.grading.common.csv_files import read_csv
from gptcourse.grading.common.html_pages import PAGES
from gptcourse.grading.common.times import format_local_time
from gptcourse.grading.config import EARN_NOTHING, Settings, line_to_add
from gptcourse.grading.export.lesson import Summary
from gptcourse.grading.export.tables import NOT_GRADED
from gptcourse.grading.scoring.grade import Grade, answers_to_mark


def count_by_status(grades: list[Grade]) -> str:
    """A sentence such as "5 notebooks from 3 students: 4 graded, 1 missing."."""
    if not grades:
        return "No grades yet."
    statuses = Counter(each.status for each in grades).most_common()
    counts = ", ".join(f"{count} {status}" for status, count in statuses)
    students = len({each.person for each in grades})
    notebooks = "1 notebook" if len(grades) == 1 else f"{len(grades)} notebooks"
    return f"{notebooks} of {students} student{'' if students == 1 else 's'}: {counts}."


def _credit_line(cause: str) -> str:
    if cause in EARN_NOTHING:
        return ""
    return line_to_add("credit", cause, '{ share = 0.5, comment = "" }')


def write_report(
    course: Path,
    grades: list[Grade],
    summaries: list[Summary],
    settings: Settings,
    **news: Any,
) -> None:
    not_isolated = set()
    with_markers = defaultdict(list)
    for each in grades:
        if each.attempt and each.attempt.result:
            not_isolated.update(each.attempt.result.not_isolated)
            if each.attempt.summary and each.attempt.summary.has_solution_markers:
                with_markers[each.chapter].append(each.person.label)
    listing = course / NOT_GRADED
    report = PAGES.get_template("report.html").render(
        grades=grades,
        counts=count_by_status(grades),
        statuses={each.status for each in grades},
        unmarked=answers_to_mark(grades),
        summaries=summaries,
        not_isolated=sorted(not_isolated),
        not_graded=read_csv(listing).rows[1:] if listing.exists() else [],
        with_markers=dict(sorted(with_markers.items())),
        credit=settings.credit,
        credit_line=_credit_line,
        checked_line=lambda handle: line_to_add("checked", handle, '"why"'),
        clock=lambda time: format_local_time(time, settings.zone).replace("T", " ")[:16],
        **news,
    )
    write_if_changed(course / "report.html", report.encode(errors="replace"))
