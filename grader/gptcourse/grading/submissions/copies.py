"""What to do when one submitter has several copies of a chapter.

Backups and solved notebooks are set aside here. Copies that may each be the student's work all
become attempts, and `scoring/attempts.py` chooses among them.
"""

import re
from collections import defaultdict
from enum import IntEnum
from pathlib import Path

from gptcourse.grading.lms.system import Known
from gptcourse.grading.submissions.submitted_file import CopyKind, NotGraded, SubmittedFile
from gptref import CourseError

# What Jupyter, browsers and Windows add to the name of a second copy.
COPY_SUFFIX = re.compile(r"(-Copy\d+| ?\(\d+\)| - Copy)$", re.IGNORECASE)


class Rank(IntEnum):
    """How likely a copy is to hold the student's work, from the least likely to the most."""

    SOLVED = 0
    BLANK = 1
    BACKUP = 2  # Above a blank copy, because after a `reset` the work is in the backup.
    WORKED = 3


def drop_spare_copies(bundle: list[SubmittedFile], not_graded: NotGraded) -> list[SubmittedFile]:
    """Return one submitter's files, without any backup or solved notebook that is outranked."""
    copies_by_chapter = defaultdict(list)
    for submitted in bundle:
        if submitted.is_notebook:
            copies_by_chapter[submitted.attempt.chapter].append(submitted)

    kept = []
    for submitted in bundle:
        if submitted.is_notebook and submitted.copy_kind is not CopyKind.WORKING:
            best = max(copies_by_chapter[submitted.attempt.chapter], key=_rank)
            if _rank(submitted) < _rank(best):
                is_backup = submitted.copy_kind is CopyKind.BACKUP
                kind = "a backup" if is_backup else "the solved notebook"
                reason = f"it is {kind}, and {best.attempt.file} is the student's"
                not_graded.append((submitted.attempt.file, reason))
                continue
        kept.append(submitted)
    return kept


def _rank(notebook: SubmittedFile) -> Rank:
    if notebook.is_blank:
        return Rank.BLANK
    if notebook.copy_kind is CopyKind.SOLVED:
        return Rank.SOLVED
    if notebook.copy_kind is CopyKind.BACKUP:
        return Rank.BACKUP
    return Rank.WORKED


def refuse_a_class_in_one_folder(source: Path, files: list[SubmittedFile], known: Known) -> None:
    """Stop if the download's only "student" may be a folder that holds the whole class.

    week2/ann.ipynb and week2/bo.ipynb would otherwise be two attempts by a student called week2.
    """
    notebooks = [submitted for submitted in files if submitted.is_notebook]
    if len({notebook.attempt.submitter.ref for notebook in notebooks}) != 1:
        return
    submitter = notebooks[0].attempt.submitter
    if submitter.source != "folder":
        return
    for identity in known.people:
        if submitter.label == identity.label or submitter.ids["any"] in identity.ids.values():
            return  # The folder is named after a student whom the course knows.

    stems_by_chapter = defaultdict(set)
    for notebook in notebooks:
        stem = notebook.filename.partition(".ipynb")[0]
        stems_by_chapter[notebook.attempt.chapter].add(COPY_SUFFIX.sub("", stem))
    for chapter, stems in stems_by_chapter.items():
        if len(stems - {chapter}) > 1:
            raise CourseError(
                f"{source} holds one folder, {submitter.label}, with {len(stems)} copies of "
                f"{chapter}. If each is a student's, grade that folder itself, with each notebook "
                "named after its student. If all are one student's, leave only the one to count."
            )
