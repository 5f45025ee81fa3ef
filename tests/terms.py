"""Playing an instructor's term quickly: the real `grade` and gradebook, with canned verdicts."""

import csv
import io
import json
import re
import sqlite3
import sys
import time
import zipfile
from concurrent.futures import Executor, Future
from contextlib import closing
from functools import cache
from html import unescape

import nbformat
from nbformat.v4 import new_code_cell
from nbgrader.api import Gradebook
from nbgrader.converters import GenerateAssignment
from nbgrader.coursedir import CourseDirectory

from gptcheck.reference import reference_source
from gptcourse.grading import command
from gptcourse.grading.marking_sheets import command as marking
from gptcourse.grading.nbgrader_config import course_config
from gptcourse.grading.release import release_chapters
from gptcourse.notebook.locations import notebooks
from gptcourse.sandbox.job import Faults, Result, Verdict
from support import read_csv

TWO, THREE, FOUR = "02_layernorm", "03_feed_forward", "04_shortcuts"
WRITTEN = {TWO: "written-batch_norm", THREE: "written-no_attention"}
ALL = {TWO: ["row_variances", "layer_norm", "LayerNorm"], THREE: ["relu", "gelu", "FeedForward"]}
ANSWER = "It would see later tokens."


class Canned(Executor):
    """An answer passes unless it is a stub or is `wrong`, as it would in a real kernel."""

    def submit(self, _run_job, job):
        def passes(name):
            own = [c for c in job.cells if re.search(rf"(?m)^(def|class) {name}\b", c)]
            return bool(own) and "NotImplementedError" not in own[-1] and "# wrong" not in own[-1]

        def verdict(name):
            causes = [] if passes(name) else [f"{name}-slip"]
            if any(re.search(rf"(?s)(def|class) {name}\b.*NotImpl", c) for c in job.cells):
                causes = ["not-written"] * len(causes)
            return Verdict(passes(name), "", causes, faults=[Faults(causes, True)] * len(causes))

        verdicts = {test: verdict(test.removeprefix("check-")) for test in job.tests}
        future = Future()
        future.set_result(Result(verdicts))
        return future


@cache
def _learners(chapter):
    return notebooks("chapters")[chapter].read_bytes()


def blank(chapter=TWO):
    return _learners(chapter)


def worked(chapter=TWO, wrong=(), written=ANSWER, change=None, edition=None):
    """The learner's notebook, as bytes, with every answer right but those named."""
    notebook = json.loads(edition or blank(chapter))
    for cell in notebook["cells"]:
        cell["source"] = "".join(cell["source"])
        if (name := cell["id"].removeprefix("answer-")) in wrong:
            cell["source"] = f"def {name}(*arguments): return None  # wrong"
        elif name != cell["id"]:
            cell["source"] = reference_source(name)
        elif name.startswith("written") and written is not None:
            cell["source"] = written
    if change:
        change(notebook["cells"])
    return json.dumps(notebook).encode()


def perfect(chapter=TWO):
    """Every automatic point and no written answer, so that it has a total at once: 7, or 6."""
    return worked(chapter, written=None)


def weak(chapter=TWO):
    """Likewise with the last exercise wrong: 4, or 3."""
    return worked(chapter, wrong=ALL[chapter][-1:], written=None)


def graded(name, source, points=None, solution=False, task=False, kind=new_code_cell):
    """One of nbgrader's cells, as an instructor would add it."""
    fields = {"grade_id": name, "grade": points is not None and not task, "solution": solution}
    fields |= {"locked": not solution, "task": task, "schema_version": 3}
    worth = {} if points is None else {"points": points}
    return kind(source, metadata={"nbgrader": fields | worth})


def solution(name, source, points=None):
    return graded(name, f"### BEGIN SOLUTION\n{source}\n### END SOLUTION", points, solution=True)


def hidden_test(name, source, points=1):
    return graded(name, f"### BEGIN HIDDEN TESTS\n{source}\n### END HIDDEN TESTS", points)


def answering(edition, written=None, **sources):
    """An instructor's edition with the course's answers right, and these cells' sources."""

    def change(cells):
        for cell in cells:
            name = cell["metadata"].get("nbgrader", {}).get("grade_id", "")
            cell["source"] = sources.get(name.removeprefix("answer-"), cell["source"])

    return worked(edition=edition, written=written, change=change)


def place(cells, cell_id):
    return next(index for index, cell in enumerate(cells) if cell["id"] == cell_id)


def zipped(files, when=None):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name, time.localtime(when)[:6]), content)
    return buffer.getvalue()


def fill(sheet, **by_answer):
    """Type a mark, or a mark and a comment, into the rows whose answers hold these words."""
    rows = read_csv(sheet)
    for row in rows:
        for word, typed in by_answer.items():
            if word in row["answer"]:
                row["mark"], row["comment"] = typed if type(typed) is tuple else (typed, "")
    return save_rows(sheet, rows)


def save_rows(sheet, rows):
    with sheet.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0].keys())
        writer.writeheader()
        writer.writerows(rows)
    return sheet


class Term:
    def __init__(self, folder, executor=None, course="course"):
        self.folder, self.course = folder, folder / course
        self.executor, self.downloads = executor or Canned(), 0

    def download(self, files):
        """A zip whose files are an hour newer than the last one's."""
        self.downloads += 1
        path = self.folder / f"download-{self.downloads}.zip"
        path.write_bytes(zipped(files, 1_772_000_000 + 3600 * self.downloads))
        return path

    def file(self, name, text):
        (self.folder / name).write_text(text, "utf-8")
        return self.folder / name

    def grade(self, download=None, roster=None, lms=None, **options):
        """Returns the summary. A download may be given as its files, and a sheet as its text."""
        download = self.download(download) if isinstance(download, dict) else download
        roster = self.file("class.csv", roster) if isinstance(roster, str) else roster
        lms = self.file("export.csv", lms) if isinstance(lms, str) else lms
        if sys.platform != "linux" and not isinstance(self.executor, Canned):
            options.setdefault("no_isolation", True)  # Only Linux can isolate real kernels.
        summary = command.grade(
            download, self.course, roster, lms, executor=self.executor, **options
        )
        return "\n".join(summary)

    def release(self, chapters=None, assignment=None, due=None):
        return "\n".join(release_chapters(self.course, chapters, assignment, due))

    def declare(self, top="", under=None, line=""):
        """Add lines to course.toml, at its top or under a heading."""
        path = self.course / "course.toml"
        text = path.read_text("utf-8")
        if under:
            text += f"\n[{under}]\n" * (f"[{under}]\n" not in text)
            text = text.replace(f"[{under}]\n", f"[{under}]\n{line}\n")
        path.write_text(f"{top}\n{text}", "utf-8")

    def set_zone(self, name):
        """Replace any time zone in course.toml. With None, leave it with none."""
        path = self.course / "course.toml"
        text = re.sub(r"(?m)^time_zone = .*\n", "", path.read_text("utf-8"))
        path.write_text(f'time_zone = "{name}"\n{text}' if name else text, "utf-8")

    def sheets(self, name="marks.csv", **options):
        """Runs `mark --sheet`, and returns the files."""
        marking.write(self.course, self.folder / name, **options)
        stem, suffix = name.rsplit(".", 1)
        return sorted([*self.folder.glob(name), *self.folder.glob(f"{stem}-*.{suffix}")])

    def read(self, *sheets, **options):
        """Runs `mark --read`, and returns its refusals."""
        return marking.read(self.course, list(sheets), **options)[1]

    def feedback(self, path):
        return (self.course / "feedback" / path).read_text("utf-8")

    def follow(self, advice):
        """Do as the first "add ... under ..." in some advice says."""
        line, under = re.search(r"add `(.*?)` under \[(\w+)\]", advice).groups()
        self.declare(under=under, line=line)

    def rows(self, chapter=TWO):
        return {
            r["student"]: r for r in read_csv(self.course / "grades.csv") if r["chapter"] == chapter
        }

    def column(self, name="total", chapter=TWO):
        return {student: row[name] for student, row in self.rows(chapter).items()}

    def row(self, student, *columns, chapter=TWO):
        return tuple(self.rows(chapter)[student][column] for column in columns)

    def filled(self, column):
        text = (self.course / "lms-grades.csv").read_text("utf-8-sig")
        rows = read_csv(self.course / "lms-grades.csv", ";" if ";" in text.split("\n")[0] else ",")
        return [row[column] for row in rows]

    def not_graded(self):
        return {row["file"]: row["reason"] for row in read_csv(self.course / "not-graded.csv")}

    def report(self):
        text = (self.course / "report.html").read_text("utf-8")
        return unescape(re.sub("</?code>", "`", text))

    def page(self, student, chapter=TWO):
        """The notebook that formgrader shows."""
        return nbformat.read(self.course / "autograded" / student / chapter / f"{chapter}.ipynb", 4)

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.course / "gradebook.db")) as db, db:
            return db.execute(statement, values).fetchall()

    def _work(self, student, chapter):
        [(work,)] = self.sql(
            "select n.id from submitted_notebook n, submitted_assignment s, assignment a where "
            "n.assignment_id = s.id and s.assignment_id = a.id and student_id = ? and a.name = ?",
            student,
            chapter,
        )
        return work

    def _cell(self, table, student, cell, chapter):
        [(found,)] = self.sql(
            f"select t.id from {table} t, base_cell c where t.cell_id = c.id and c.name = ? "
            "and t.notebook_id = ?",
            cell or WRITTEN[chapter],
            self._work(student, chapter),
        )
        return found

    def mark(self, student, score, cell=None, chapter=TWO, extra=None):
        """What formgrader does when a score is saved, or Resolve is pressed."""
        self.sql(
            "update grade set manual_score = ?1, extra_credit = ?2, "
            "needs_manual_grade = ?1 is null and auto_score is null where id = ?3",
            score,
            extra,
            self._cell("grade", student, cell, chapter),
        )

    def in_gradebook(self, student, cell=None, chapter=TWO):
        """The automatic score, the mark by hand, and whether it is in the marker's queue."""
        query = "select auto_score, manual_score, needs_manual_grade from grade where id = ?"
        return self.sql(query, self._cell("grade", student, cell, chapter))[0]

    def comment(self, student, text, cell=None, chapter=TWO):
        found = self._cell("comment", student, cell, chapter)
        self.sql("update comment set manual_comment = ? where id = ?", text, found)

    def unflag(self, student, chapter=TWO):
        self.sql(
            "update submitted_notebook set flagged = 0 where id = ?", self._work(student, chapter)
        )

    def nbgrader(self):
        return Gradebook(f"sqlite:///{self.course / 'gradebook.db'}", "gptcourse")

    def edit(self, change, chapter=TWO):
        """Change the cells of a chapter's source."""
        path = self.course / "source" / chapter / f"{chapter}.ipynb"
        notebook = nbformat.read(path, 4)
        change(notebook.cells)
        nbformat.write(notebook, path)

    def generate(self, chapter=TWO):
        """`nbgrader generate_assignment CHAPTER --force`."""
        config = course_config(self.course)
        directory = CourseDirectory(config=config, assignment_id=chapter)
        GenerateAssignment(coursedir=directory, config=config, force=True).start()

    def set_points(self, cell, points, chapter=TWO):
        self.edit(
            lambda cells: cells[place(cells, cell)].metadata.nbgrader.update(points=points), chapter
        )

    def handout(self, chapter=TWO, name="handout.zip"):
        with zipfile.ZipFile(self.course / name) as archive:
            return archive.read(f"{chapter}.ipynb")

    def handed_out(self, name="handout.zip"):
        with zipfile.ZipFile(self.course / name) as archive:
            return [each.removesuffix(".ipynb") for each in archive.namelist()]
