"""The first lines that `grade` prints, on what it read and ran, and the file not-graded.csv.

The lines about the grades themselves come from export/.
"""

from dataclasses import dataclass
from pathlib import Path

from gptcourse.grading.common.csv_files import escape_formula, write_csv
from gptcourse.grading.export.tables import NOT_GRADED
from gptcourse.grading.ledger.records import Attempt
from gptcourse.grading.scoring.grade import Grade
from gptcourse.grading.submissions.download import Download
from gptcourse.wording import count_of, list_some


@dataclass(frozen=True)
class PassedOver:
    """A readable notebook in the download whose work does not count."""

    attempt: Attempt
    reason: str
    is_older_than_graded_work: bool = False  # Newer work came in another download.


def report_download(
    folder: Path, download: Download | None, grades: list[Grade], run_count: int
) -> list[str]:
    """Write not-graded.csv into the course folder, and return the lines about the download."""
    if download is None:
        return []
    passed_over = _find_passed_over(download, grades)
    not_graded = download.not_graded + [(file.attempt.file, file.reason) for file in passed_over]
    rows = [[escape_formula(file), escape_formula(reason)] for file, reason in sorted(not_graded)]
    write_csv(folder / NOT_GRADED, [["file", "reason"], *rows])

    submitters = {submitted.attempt.submitter.ref for submitted in download.files_to_grade}
    summary = [
        _describe_run(run_count, len(download.files_to_grade), len(not_graded)),
        f"Read the download as {download.system}, with {count_of(len(submitters), 'submitter')}. "
        f"Its id is {download.id}.",
    ]
    with_newer_work = {
        file.attempt.submitter.label for file in passed_over if file.is_older_than_graded_work
    }
    if with_newer_work:
        names = list_some(sorted(with_newer_work))
        summary.append(f"Newer work has been graded already, and stays: {names}.")
    if download.off_topic:
        names = list_some(download.off_topic)
        summary.append(f"Handed in only chapters that do not count here: {names}.")
    return summary


def _describe_run(run_count: int, submission_count: int, not_graded_count: int) -> str:
    """Return a line such as "Ran 5 of 6 submissions.", with more if any was left out."""
    sentences = [f"Ran {run_count} of {count_of(submission_count, 'submission')}."]
    if run_count < submission_count:
        sentences.append("The rest had been run before, or cannot be read.")
    if not_graded_count:
        sentences.append(f"{NOT_GRADED} lists {count_of(not_graded_count, 'file')} left out.")
    return " ".join(sentences)


def describe_reruns(count: int) -> list[str]:
    """Return a line on the stored attempts that were run again, if there were any."""
    if not count:
        return []
    return [
        f"Ran {count_of(count, 'earlier submission')} again: their tests or the course's checks "
        "had changed, or they had not run."
    ]


def describe_isolation(gaps: set[str]) -> list[str]:
    """Return a line for each way in which students' code was not isolated."""
    return [f"NOT ISOLATED, as you asked: {gap}." for gap in sorted(gaps)]


def _find_passed_over(download: Download, grades: list[Grade]) -> list[PassedOver]:
    """Return the download's readable notebooks that are ignored, or that other work replaces."""
    counting_by_attempt = {
        attempt.id: grade.attempt for grade in grades for attempt in grade.attempts
    }
    passed_over = []
    for submitted in download.files_to_grade:
        attempt = submitted.attempt
        if attempt.unreadable_reason:
            continue
        counting = counting_by_attempt.get(attempt.id)
        if counting is None:
            passed_over.append(PassedOver(attempt, "it is under [ignore] in course.toml"))
        elif counting.id != attempt.id and counting.work_id != attempt.work_id:
            passed_over.append(_explain_replacement(attempt, counting, download))
    return passed_over


def _explain_replacement(attempt: Attempt, counting: Attempt, download: Download) -> PassedOver:
    """Say why another of the student's attempts counts in place of this one."""
    if attempt.summary and attempt.summary.is_blank:
        return PassedOver(attempt, f"it is blank, and {counting.file} is not")
    is_in_this_download = download.id in counting.downloads
    if is_in_this_download and counting.time == attempt.time:
        return PassedOver(attempt, f"another copy came with it, and was graded: {counting.file}")
    return PassedOver(
        attempt, f"{counting.file} is newer", is_older_than_graded_work=not is_in_this_download
    )
