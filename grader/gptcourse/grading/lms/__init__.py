"""The systems that hand-ins come from and grades go to, a file each."""

from pathlib import Path

from gptcourse.grading.common.csv_files import Table, read_csv
from gptcourse.grading.lms import blackboard, brightspace, canvas, folders, gradescope, moodle
from gptcourse.grading.lms.system import Known, Origin, Origins, Sheet, System
from gptcourse.notebook.archives import File
from gptref import CourseError

# A student may name a file anything, so those whose marks are outermost come first.
SYSTEMS = [gradescope.SYSTEM, moodle.SYSTEM, brightspace.SYSTEM, blackboard.SYSTEM, canvas.SYSTEM]


def recognise(files: list[File], known: Known) -> tuple[System, Origins]:
    """Decide what a whole download is, and whose each of its files is."""
    claims: list[tuple[System, Origins]] = []
    unclaimed = files
    for system in SYSTEMS:
        found = system.origins(unclaimed, known)
        if _submitters(found):
            claims.append((system, found))
            unclaimed = [file for file in unclaimed if file not in found]
    if not claims:
        return folders.SYSTEM, folders.origins(files, known)
    system, found = max(claims, key=lambda claim: len(_submitters(claim[1])))
    if system is canvas.SYSTEM and _are_students_own_names(found, files):
        return folders.SYSTEM, folders.origins(files, known)
    for other, foreign in claims:
        if other is not system:
            reason = f"it is named as {other.name} names files: grade it in a download of its own"
            found |= dict.fromkeys(foreign, reason)
    # Work that came by email, and was put into a folder beside the others.
    depth = min(len(f.parts) - len(o.inside) for f, o in found.items() if isinstance(o, Origin))
    depth -= system is gradescope.SYSTEM or _has_a_folder_each(found)
    beside = [file for file in unclaimed if len(file.parts) > depth]
    return system, folders.at_depth(beside, depth, known) | found


def _submitters(found: Origins) -> set[str]:
    return {origin.submitter.ref for origin in found.values() if isinstance(origin, Origin)}


def _has_a_folder_each(found: Origins) -> bool:
    return any(isinstance(o, Origin) and f.parts[-1] == o.inside[-1] for f, o in found.items())


def _are_students_own_names(found: Origins, files: list[File]) -> bool:
    """In a folder for each student, one or two files may still be named as Canvas would."""
    if any(len(file.parts) == 1 for file in found):
        return False
    others = {file.parts[:-1] for file in files if file not in found and ".ipynb" in file.parts[-1]}
    return len(others - {file.parts[:-1] for file in found}) > len(_submitters(found))


def sheet_in(table: Table) -> Sheet | None:
    return next(filter(None, (system.sheet(table) for system in SYSTEMS)), None)


def open_sheet(path: Path) -> Sheet:
    if sheet := sheet_in(read_csv(path)):
        return sheet
    raise CourseError(
        f"{path} is not a Canvas gradebook, a Moodle grading worksheet, or a Blackboard or "
        "Brightspace export. Export it again, with its columns as they come."
    )
