"""From a folder or a download to attempts: who handed in which chapter, and when."""

import base64
import hashlib
import json
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from gptcourse.files import decoded
from gptcourse.grading import lms
from gptcourse.grading.common.names import normalize
from gptcourse.grading.config import toml_string
from gptcourse.grading.ledger.records import Attempt, Flag
from gptcourse.grading.lms import folders
from gptcourse.grading.lms.system import Known, Origin
from gptcourse.grading.submissions.assignment import only_assignment
from gptcourse.grading.submissions.expectations import Expectations
from gptcourse.hashing import digest
from gptcourse.notebook import archives
from gptcourse.notebook.archives import File, Unreadable
from gptcourse.notebook.imports import modules_needed
from gptcourse.notebook.master import packaged_masters
from gptcourse.notebook.opening import CLUTTER, Export, Opened, essentials, open_notebook, unpacked
from gptcourse.notebook.recognition import chapter_of
from gptcourse.notebook.student_work import extract_work
from gptref import CourseError

LOOKS_LIKE_WORK = re.compile(r"\.(ipynb(\.\w+)?|zip|pdf|html?|py|docx?)$", re.IGNORECASE)
DOCUMENT = re.compile(
    r"(?i)(?<!readme)(?<!requirements)\.(txt|md|rtf|pdf|docx?|odt|png|jpe?g|heic)$"
)
WHAT_TO_GIVE = "Give the LMS's own download, or a folder with a sub-folder for each student."
LEARNERS, BACKUP, SOLUTIONS = 2, 1, 0  # Whose copy of a chapter a notebook is.
LARGEST_MODULE = 1_000_000


@dataclass(eq=False)
class SubmittedFile:
    attempt: Attempt
    filename: str
    packed: bytes = b""  # The notebook's essentials, compressed: a class is held at once.
    is_blank: bool = False
    copy: int = LEARNERS
    folder: str = ""  # Where the student put it: "" or a path that ends in a slash.
    module: str | None = None  # Its text, if it is a .py file.

    @property
    def content(self) -> bytes:
        return zlib.decompress(self.packed)


@dataclass
class Download:
    system: str
    id: str = ""
    files_to_grade: list[SubmittedFile] = field(default_factory=list)
    not_graded: list[tuple[str, str]] = field(default_factory=list)  # A file, and the reason.
    off_topic: list[str] = field(default_factory=list)  # Who handed in only other chapters.

    def leave_out(self, submitted: SubmittedFile, reason: str) -> None:
        self.not_graded.append((submitted.attempt.file, reason))


def download_files(source: Path, course: Path) -> list[File]:
    try:
        if source.is_dir():
            return list(archives.folder_files(source, leave_out=course.resolve()))
        return archives.zip_files(source, archives.DOWNLOAD)
    except Unreadable as reason:
        raise CourseError(f"Cannot grade {source}: {reason}. {WHAT_TO_GIVE}") from None


def read_download(source: Path, files: list[File], known: Known, wanted: Expectations) -> Download:
    """Sort every file into a hand-in to grade, or the list of files that are not graded."""
    files = folders.without_our_timestamps(files)
    system, origins = lms.recognise([file for file in files if not file.is_clutter], known)
    download = Download(system.name)
    by_submitter: dict[str, list[SubmittedFile]] = defaultdict(list)
    for file in files:
        origin = origins.get(file, "whose it is cannot be told from its name")
        if isinstance(origin, Origin):
            by_submitter[origin.submitter.ref] += _examine(file, origin, wanted, download)
        else:
            download.not_graded.append((file.label, CLUTTER if file.is_clutter else origin))
    if not by_submitter:
        raise CourseError(f"Found no student's work in {source}. {WHAT_TO_GIVE}")
    for own in by_submitter.values():
        _attach_modules(own, wanted, download)
        bundle = digest(sorted(submitted.attempt.content_id for submitted in own))
        documents = _documents(own)
        for submitted in own:
            submitted.attempt.bundle_id, submitted.attempt.documents = bundle, documents
    classes = [_learners_copies(own, download) for own in by_submitter.values()]
    _refuse_a_class_in_one_folder(source, classes, known)
    _select(source, classes, wanted, download)
    name = wanted.assignment.name if wanted.assignment else ""
    download.id = digest(
        name, sorted((h.attempt.file, h.attempt.content_id) for h in download.files_to_grade)
    )[:8]
    for submitted in download.files_to_grade:
        submitted.attempt.downloads = {download.id: name}
    return download


def _examine(
    file: File, origin: Origin, wanted: Expectations, download: Download
) -> Iterator[SubmittedFile]:
    has_yielded, clutter = False, []
    for opened in unpacked(file, origin.inside):
        attempt = Attempt(
            "",
            origin.submitter,
            _named_chapter(opened),
            opened.file.label,
            time=origin.time,
            upload=origin.upload,
            late=origin.late,
            modified=file.modified,
            saved=opened.file.modified,
            members=origin.members,
            is_provisional=origin.is_guessed,
            flags=list(origin.flags),
            secret=origin.secret,
        )
        submitted = SubmittedFile(attempt, opened.inside[-1])
        submitted.folder = "".join(f"{part}/" for part in opened.inside[:-1])
        if submitted.filename.endswith(".py") and len(opened.content) <= LARGEST_MODULE:
            submitted.module = None if opened.problem else decoded(opened.content)
        try:
            if origin.unreadable or opened.problem:
                raise opened.problem or Export(origin.unreadable)
            if own := _read(opened, submitted, wanted):
                reason = f"it is your own assignment {own}, which `nbgrader autograde` grades"
                download.leave_out(submitted, reason)
                continue
        except Unreadable as problem:
            attempt.unreadable_reason = str(problem)
            attempt.is_broken = ".ipynb" in submitted.filename and not isinstance(problem, Export)
            attempt.content_id = hashlib.sha256(opened.content).hexdigest()[:16]
            download.leave_out(submitted, attempt.unreadable_reason)
        if opened.file.is_clutter:
            clutter.append(replace(submitted, attempt=replace(attempt, chapter="")))
        else:
            has_yielded = True
            yield submitted
    yield from clutter[: not has_yielded]  # Or a zip of nothing else would leave no trace.


def _read(opened: Opened, submitted: SubmittedFile, wanted: Expectations) -> str:
    """Fill in a hand-in from its notebook. If that is an instructor's own, return its name."""
    attempt, content = submitted.attempt, opened.content
    notebook = open_notebook(content)
    chapter = chapter_of(notebook, attempt.chapter, [*wanted.masters.values(), *wanted.others])
    if chapter is None:
        raise Export("the notebook is none of the course's chapters")
    if chapter not in packaged_masters():
        return chapter
    master = wanted.masters.get(chapter) or packaged_masters()[chapter]
    kept = essentials(notebook, master)
    attempt.chapter, attempt.content_id = chapter, hashlib.sha256(kept).hexdigest()[:16]
    submitted.packed = zlib.compress(kept, 1)
    submitted.is_blank = extract_work(json.loads(kept), master).is_blank
    places = {part.lower() for part in opened.inside[:-1]}
    has_markers = b"### BEGIN SOLUTION" in kept
    if has_markers and ("solutions" in places or master.is_solved_copy(notebook)):
        submitted.copy = SOLUTIONS
        if "solutions" in places and master.is_solved_copy(notebook):
            attempt.chapter = ""
            raise Export("it is the course's own solved notebook")
    elif "backups" in places:
        submitted.copy = BACKUP
    attempt.notes += ["taken out of a zip"] * opened.is_from_a_zip
    if submitted.filename != f"{chapter}.ipynb":
        attempt.notes.append(f"{submitted.filename} was recognised as {chapter}")
    if not content.lstrip().startswith(b"{") or b"\0" in content[:4]:
        attempt.notes.append("read despite its byte-order mark or encoding")
    return ""


def _attach_modules(own: list[SubmittedFile], wanted: Expectations, download: Download) -> None:
    """Give each of a sender's notebooks the .py files that came beside it, and that it imports."""
    modules = [submitted for submitted in own if submitted.module is not None]
    modules.sort(key=lambda submitted: (submitted.attempt.time, submitted.attempt.upload))
    for notebook in own if modules else ():
        attempt = notebook.attempt
        if attempt.unreadable_reason:
            continue
        # Of two with one name, the one that came with this notebook counts, or else the newer.
        with_it = [each for each in modules if each.attempt.time == attempt.time]
        beside = {
            _module_path(each).removeprefix(notebook.folder): each
            for each in [*modules, *with_it]
            if each.folder.startswith(notebook.folder)
        }
        cells = [cell["source"] for cell in json.loads(notebook.content)["cells"]]
        texts = {path: each.module or "" for path, each in beside.items()}
        master = wanted.masters.get(attempt.chapter)
        for path, text in modules_needed(cells, texts.get).items():
            if master is None or path not in master.files:
                attempt.modules[path] = text
                used = beside[path].attempt
                download.not_graded = [each for each in download.not_graded if each[0] != used.file]
                if used.time != attempt.time:
                    told = f"{path} was handed in at another time than the notebook, and was used"
                    attempt.flags.append(Flag(told, "see that it came in time", is_public=True))
            elif text.split() != decoded(base64.b64decode(master.files[path])).split():
                told = f"{path} differs from the instructor's own, which was used in its place"
                attempt.flags.append(Flag(told, "see whether an answer needs it", is_public=True))


def _module_path(module: SubmittedFile) -> str:
    """Canvas numbers a file that is uploaded again, as in helpers-1.py."""
    return module.folder + re.sub(r"-\d+(?=\.py$)", "", module.filename)


def _documents(own: list[SubmittedFile]) -> list[str]:
    """Files that may hold a written answer. One that is named as a notebook is its export."""
    exports = {h.filename.partition(".")[0] for h in own if not h.attempt.unreadable_reason}
    names = [submitted.filename for submitted in own if DOCUMENT.search(submitted.filename)]
    return sorted(name for name in names if name.partition(".")[0] not in exports)[:3]


def _named_chapter(opened: Opened) -> str:
    """The chapter that a file's name or folder suggests."""
    for part in map(normalize, reversed(opened.inside)):
        for chapter in packaged_masters():
            if normalize(chapter) in part:
                return chapter
    return ""


def _learners_copies(own: list[SubmittedFile], download: Download) -> list[SubmittedFile]:
    """Of several copies of a chapter, those that are not the solutions or a backup."""

    def rank(submitted: SubmittedFile) -> float:  # After a `reset`, the work is in the backup.
        return BACKUP / 2 if submitted.is_blank else submitted.copy

    readable = [submitted for submitted in own if not submitted.attempt.unreadable_reason]
    kept = []
    for submitted in own:
        rivals = [h for h in readable if h.attempt.chapter == submitted.attempt.chapter]
        best = max(rivals, key=rank, default=submitted)
        if submitted in readable and submitted.copy != LEARNERS and rank(submitted) < rank(best):
            kind = "a backup" if submitted.copy == BACKUP else "the solved notebook"
            download.leave_out(submitted, f"it is {kind}, and {best.attempt.file} is the student's")
        else:
            kept.append(submitted)
    return kept


def _refuse_a_class_in_one_folder(
    source: Path, classes: list[list[SubmittedFile]], known: Known
) -> None:
    everyone = [
        submitted for own in classes for submitted in own if not submitted.attempt.unreadable_reason
    ]
    submitters = {
        submitted.attempt.submitter.ref: submitted.attempt.submitter for submitted in everyone
    }
    if len(submitters) != 1 or (submitter := everyone[0].attempt.submitter).source != "folder":
        return
    if any(
        submitter.label == who.label or submitter.ids["any"] in who.ids.values()
        for who in known.people
    ):
        return
    names = defaultdict(set)
    for submitted in everyone:
        stem = submitted.filename.partition(".ipynb")[0]
        names[submitted.attempt.chapter].add(re.sub(r"(?i)(-Copy\d+| ?\(\d+\)| - Copy)$", "", stem))
    for chapter, stems in names.items():
        if len(stems - {chapter}) > 1:
            raise CourseError(
                f"{source} holds one folder, {submitter.label}, with {len(stems)} copies of "
                f"{chapter}. If each is a student's, grade that folder itself, with each notebook "
                "named after its student. If all are one student's, leave only the one to count."
            )


def _select(
    source: Path, classes: list[list[SubmittedFile]], wanted: Expectations, download: Download
) -> None:
    """Keep what this download is for."""
    readable = [[h for h in own if not h.attempt.unreadable_reason] for own in classes]
    notebooks = [submitted for own in readable for submitted in own]
    present = sorted({submitted.attempt.chapter for submitted in notebooks})
    worked = [submitted for submitted in notebooks if not submitted.is_blank]
    assignment = wanted.assignment
    if assignment and wanted.is_a_class and present and not {*present} & {*assignment.chapters}:
        raise CourseError(
            f"{source} holds {', '.join(present)}, but nothing of {toml_string(assignment.name)}, which "
            f"is {', '.join(assignment.chapters)}. Is it the right download?"
        )
    # A file that cannot be read is work too, if its name says which chapter it was meant as.
    meant = [h for own in classes for h in own if h.attempt.unreadable_reason and h.attempt.chapter]
    meant = [*worked, *(h for h in meant if LOOKS_LIKE_WORK.search(h.filename))]
    if assignment is None and not all(map(_was_submitted_as_its_chapter, meant)):
        chapters = {submitted.attempt.chapter for submitted in meant}
        assignment = only_assignment(source, chapters, wanted.settings)
    wanted = replace(wanted, assignment=assignment)
    if assignment:
        possible = assignment.chapters
    else:
        possible = sorted({submitted.attempt.chapter for submitted in worked}) or present
    # Of several undeclared chapters, nothing says which were set and which only came along.
    about = possible if assignment or len(possible) == 1 else []

    def objection(submitted: SubmittedFile, has_worked: bool) -> str:
        chapter = submitted.attempt.chapter
        if assignment:
            return "" if chapter in about else f"{chapter} is not part of {assignment.name}"
        if not submitted.is_blank or chapter in wanted.handed_out:
            return ""
        is_all_they_sent = not has_worked and chapter in possible and bool(worked)
        if not wanted.has_released and (chapter in about or is_all_they_sent):
            return ""
        return f"it is untouched, and {chapter} has not been released"

    for own, own_notebooks in zip(classes, readable, strict=True):
        has_worked = any(not submitted.is_blank for submitted in own_notebooks)
        taken = []
        for submitted in own_notebooks:
            if reason := objection(submitted, has_worked):
                download.leave_out(submitted, reason)
            else:
                taken.append(submitted)
        taken += _unreadable(
            [h for h in own if h.attempt.unreadable_reason], taken, possible, wanted
        )
        if own_notebooks and not taken:
            download.off_topic.append(own_notebooks[0].attempt.submitter.label)
        for submitted in taken:
            if _was_submitted_as_its_chapter(submitted) and not assignment:
                submitted.attempt.chapters = [submitted.attempt.chapter]
            else:
                submitted.attempt.chapters = about if submitted.attempt.chapter else possible
        _add(taken, download)


def _was_submitted_as_its_chapter(submitted: SubmittedFile) -> bool:
    """nbgrader's exchange keeps each submission in a folder for its assignment, with its time."""
    attempt = submitted.attempt
    is_from_the_exchange = attempt.submitter.source == "folder" and bool(attempt.time)
    return is_from_the_exchange and submitted.folder.startswith(f"{attempt.chapter}/")


def _unreadable(
    files: list[SubmittedFile],
    taken: list[SubmittedFile],
    possible: list[str],
    wanted: Expectations,
) -> Iterator[SubmittedFile]:
    """Unreadable files, each as those of the `possible` chapters that it may stand in for."""
    lacking = [c for c in possible if all(submitted.attempt.chapter != c for submitted in taken)]
    for submitted in files:
        attempt = submitted.attempt
        if wanted.assignment:
            is_expected = attempt.chapter in possible
        elif wanted.has_released:
            is_expected = attempt.chapter in wanted.handed_out
        else:
            is_expected = bool(attempt.chapter)
        if taken and not LOOKS_LIKE_WORK.search(attempt.file):
            chapters = []
        elif is_expected:
            chapters = [attempt.chapter]
        elif attempt.chapter and (taken or wanted.assignment) or taken and not attempt.is_broken:
            chapters = []
        elif taken:
            chapters = possible if len(possible) == 1 else lacking
        else:
            chapters = possible if wanted.assignment or len(possible) == 1 else [""]
        yield from (replace(submitted, attempt=replace(attempt, chapter=c)) for c in chapters)


def _add(taken: list[SubmittedFile], download: Download) -> None:
    """Name each attempt, so that it is known when it comes again."""
    named: dict[str, SubmittedFile] = {}
    for submitted in taken:
        attempt = submitted.attempt
        when = (attempt.time, attempt.upload, attempt.late)
        when_or_file = when if attempt.time or attempt.upload else (attempt.modified, attempt.late)
        attempt.id = digest(
            attempt.submitter.ref, attempt.chapter, attempt.content_id, when_or_file
        )[:8]
        first = named.setdefault(attempt.id, submitted)
        if first is not submitted and not attempt.unreadable_reason:
            download.leave_out(submitted, f"it is the same as {first.attempt.file}")
    download.files_to_grade += named.values()
