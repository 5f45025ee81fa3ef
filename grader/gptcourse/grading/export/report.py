"""The class report, for the instructor alone: who needs a look, and what the class got wrong."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from gptcourse.files import write_if_changed
from gptcourse.grading.common.csv_files import read_sheet
from gptcourse.grading.common.html_pages import PAGES
from gptcourse.grading.common.times import by_the_clock
from gptcourse.grading.config import EARN_NOTHING, Settings, line_to_add
from gptcourse.grading.export.lesson import Summary
from gptcourse.grading.export.tables import NOT_GRADED
from gptcourse.grading.scoring.grade import Standing, answers_to_mark


def count_by_status(standings: list[Standing]) -> str:
    """A sentence such as "5 notebooks from 3 students: 4 graded, 1 missing."."""
    if not standings:
        return "No grades yet."
    statuses = Counter(each.status for each in standings).most_common()
    counts = ", ".join(f"{count} {status}" for status, count in statuses)
    students = len({each.person for each in standings})
    notebooks = "1 notebook" if len(standings) == 1 else f"{len(standings)} notebooks"
    return f"{notebooks} of {students} student{'' if students == 1 else 's'}: {counts}."


def _credit_line(cause: str) -> str:
    if cause in EARN_NOTHING:
        return ""
    return line_to_add("credit", cause, '{ share = 0.5, comment = "" }')


def write_report(
    course: Path,
    standings: list[Standing],
    summaries: list[Summary],
    settings: Settings,
    **news: Any,
) -> None:
    not_isolated = set()
    with_markers = defaultdict(list)
    for each in standings:
        if each.attempt and each.attempt.result:
            not_isolated.update(each.attempt.result.not_isolated)
            if each.attempt.reading and each.attempt.reading.has_solution_markers:
                with_markers[each.chapter].append(each.person.label)
    listing = course / NOT_GRADED
    report = PAGES.get_template("report.html").render(
        standings=standings,
        counts=count_by_status(standings),
        statuses={each.status for each in standings},
        unmarked=answers_to_mark(standings),
        summaries=summaries,
        not_isolated=sorted(not_isolated),
        not_graded=read_sheet(listing).rows[1:] if listing.exists() else [],
        with_markers=dict(sorted(with_markers.items())),
        credit=settings.credit,
        credit_line=_credit_line,
        checked_line=lambda handle: line_to_add("checked", handle, '"why"'),
        clock=lambda time: by_the_clock(time, settings.zone).replace("T", " ")[:16],
        **news,
    )
    write_if_changed(course / "report.html", report.encode(errors="replace"))
