"""The learning management systems that submissions come from and grades go to, a file for each.

To add an LMS, copy `brightspace.py`, which is the shortest with both a download and a gradebook:

1. Write `origins(files, known)`. It returns an `Origin` for each file that is named as this LMS
   names them, and leaves out the rest. The submitter's `source` is the LMS's name in lower case.
2. If it takes grades back, subclass `Sheet`, and write `sheet(table)` to recognise its export.
3. If it takes a zip of feedback, write `feedback_address`, as `canvas.py` does.
4. Put these into a `System`, and add that to `SYSTEMS` below.

If its users have ids of a new kind, add that kind to `STRONG_IDS` in `students/clusters.py`.
"""

from dataclasses import dataclass
from pathlib import Path

from gptcourse.grading.common.csv_files import Table, read_csv
from gptcourse.grading.lms import blackboard, brightspace, canvas, folders, gradescope, moodle
from gptcourse.grading.lms.system import Known, Origin, Origins, Sheet, System
from gptcourse.notebook.archives import File
from gptref import CourseError

# A student may give a file any name, even one in another LMS's style. So the systems that name the
# outer folders come before those that name only the files.
SYSTEMS = [gradescope.SYSTEM, moodle.SYSTEM, brightspace.SYSTEM, blackboard.SYSTEM, canvas.SYSTEM]


@dataclass
class Claim:
    """The files in a download that one system recognises."""

    system: System
    origins: Origins

    @property
    def submitted_files(self) -> dict[File, Origin]:
        """Those that are somebody's work, and not a receipt or an index."""
        return {file: origin for file, origin in self.origins.items() if isinstance(origin, Origin)}

    @property
    def submitter_count(self) -> int:
        return len({origin.submitter.ref for origin in self.submitted_files.values()})


def recognise(files: list[File], known: Known) -> tuple[System, Origins]:
    """Return the system that a download comes from, and whose each of its files is."""
    claims = []
    unclaimed = files
    for system in SYSTEMS:
        claim = Claim(system, system.origins(unclaimed, known))
        if claim.submitter_count > 0:
            claims.append(claim)
            unclaimed = [file for file in unclaimed if file not in claim.origins]

    best = max(claims, key=lambda claim: claim.submitter_count, default=None)
    if best is None or _only_resembles_canvas(best, files):
        return folders.SYSTEM, folders.origins(files, known)

    # Work that came by email may have been put into a folder beside the others.
    depth = _depth_of_submissions(best)
    added_by_hand = [file for file in unclaimed if len(file.parts) > depth]
    origins = folders.at_depth(added_by_hand, depth, known) | best.origins
    for claim in claims:
        if claim is not best:
            name = claim.system.name
            reason = f"it is named as {name} names files: grade it in a download of its own"
            origins |= dict.fromkeys(claim.origins, reason)
    return best.system, origins


def _depth_of_submissions(claim: Claim) -> int:
    """Return how many folders are around the files, or the folders, that the LMS has named."""
    files = claim.submitted_files
    depth = min(len(file.parts) - len(origin.inside) for file, origin in files.items())
    # Where a file still has the student's own name, it is a folder that the LMS has named.
    has_kept_a_name = any(file.parts[-1] == origin.inside[-1] for file, origin in files.items())
    if has_kept_a_name or claim.system is gradescope.SYSTEM:
        return depth - 1
    return depth


def _only_resembles_canvas(claim: Claim, files: list[File]) -> bool:
    """Return whether this is a folder for each student, a few of whom name files as Canvas does."""
    if claim.system is not canvas.SYSTEM:
        return False
    if any(len(file.parts) == 1 for file in claim.origins):
        return False  # It is in no student's folder.
    claimed_folders = {file.parts[:-1] for file in claim.origins}
    notebook_folders = {file.parts[:-1] for file in files if ".ipynb" in file.parts[-1]}
    return len(notebook_folders - claimed_folders) > claim.submitter_count


def sheet_in(table: Table) -> Sheet | None:
    """Return a table as the gradebook of the first LMS that recognises it, or None."""
    for system in SYSTEMS:
        if sheet := system.sheet(table):
            return sheet
    return None


def open_sheet(path: Path) -> Sheet:
    """Read an LMS's export of its gradebook. Any other file is refused."""
    if sheet := sheet_in(read_csv(path)):
        return sheet
    raise CourseError(
        f"{path} is not a Canvas gradebook, a Moodle grading worksheet, or a Blackboard or "
        "Brightspace export. Export it again, with its columns as they come."
    )
