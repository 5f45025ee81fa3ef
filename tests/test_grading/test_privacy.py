"""Nothing private reaches a student. A marker is planted in each private place, and looked for."""

import io
import random
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output

from gptcheck.catalogue import variants_of
from gptcheck.topics import EXERCISES
from gptcourse.grading.export.class_statistics import catalogue_example
from gptcourse.grading.public.views import render
from gptcourse.sandbox.job import Verdict
from terms import (
    THREE,
    TWO,
    WRITTEN,
    Term,
    answering,
    graded,
    hidden_test,
    perfect,
    place,
    solution,
    worked,
)

FOLDERS = ["Teaching [Fall 2026]", "a[0-9]b", "50% {x} #1", "Übung & (co) %41", "it's [!a]"]
# Each way in which a hidden test may tell what it expects. SECRET stands for the marker.
HIDDEN_TESTS = [
    "assert mine(1) == 'SECRET', 'wanted SECRET'",
    "import numpy as np\nnp.testing.assert_equal(mine(1), 'SECRET')",
    "raise type('SECRET', (Exception,), {})()",
    "import sys\nprint('SECRET', file=sys.stderr)",
    "print('SECRET')\nassert False",
    "mine('SECRET')",  # The student's own error repeats its input.
    "assert SECRET",
    "assert open('key.txt').read() == '', open('key.txt').read()",
    "import grader_only\ngrader_only.judge()",
    "import os\nprint('SECRET')\nos._exit(1)",
    "def SECRET(:",
]
ECHOING = "def mine(x):\n    if x != 1:\n        raise ValueError(f'bad input {x}')\n    return 0"
FILES = [f"{TWO}.ipynb.bak", "answers.ipynb", "solutions.py", "notes/rubric.md", "key", ".secret"]


def contents(name, content):
    """The text of a file, or of each file in a zip, with its name."""
    if name.endswith(".zip"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return "\n".join(contents(each, archive.read(each)) for each in archive.namelist())
    return f"{name}\n{content.decode(errors='replace')}"


def text_of(*paths):
    files = [p for path in paths for p in (path.rglob("*") if path.is_dir() else [path])]
    return "\n".join(contents(p.name, p.read_bytes()) for p in files if p.is_file()).lower()


class Planting:
    def __init__(self, seed):
        self.chance, self.places = random.Random(seed), {}

    def marker(self, where):
        marker = "zq" + "".join(self.chance.choices("bcdfghjklmnp", k=10))
        self.places[marker] = where
        return marker

    def found_in(self, text):
        return [where for marker, where in self.places.items() if marker in text]

    def plant(self, term):
        marker, folder = self.marker, term.course / "source" / TWO
        run = solution("mine", f"def mine(x):\n    return '{marker('a solution')}'")
        run.outputs = [new_output("stream", text=marker("an output"))]
        scheme = f"Be tidy.\n\n=== BEGIN MARK SCHEME ===\n{marker('a mark scheme')}\n"
        cells = [run, new_code_cell("open('data.txt').read()")]
        for number, source in enumerate(self.chance.sample(HIDDEN_TESTS, 6)):
            cells.append(hidden_test(f"t{number}", source.replace("SECRET", marker(source))))
        cells.append(
            graded("tidy", f"{scheme}=== END MARK SCHEME ===", 1, task=True, kind=new_markdown_cell)
        )

        def change(existing):
            answer = existing[place(existing, WRITTEN[TWO])]
            answer.source = answer.source.replace("Rubric.**", f"Rubric.** {marker('a rubric')}")
            answer["attachments"] = {"a.png": {"image/png": marker("a model answer's picture")}}
            existing.extend(cells)

        term.edit(change)
        (folder / "notes").mkdir()
        (folder / "data.txt").write_text("public data")
        (folder / "grader_only.py").write_text(f"def judge(): raise KeyError('{marker('code')}')")
        for name in ["key.txt", *self.chance.sample(FILES, 4)]:
            (folder / name).write_text(marker(name))


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[] if seed < 2 else pytest.mark.slow) for seed in range(15)]
)
def test_no_marker_reaches_a_student(tmp_path, released_course, seed):
    planting = Planting(seed)
    chance = planting.chance
    names = ["zq" + "".join(chance.choices("rstvwxz", k=8)) for _ in range(3)]
    with ThreadPoolExecutor(2) as executor:
        term = Term(tmp_path, executor, f"{FOLDERS[seed % len(FOLDERS)]}/course")
        shutil.copytree(released_course, term.course)
        planting.plant(term)
        term.release("02", "Week 2")
        files = {}
        for number, name in enumerate(names):
            # All make one mistake in their own name, and give one written answer, which is flagged.
            wrong = (
                f"def row_variances(x):\n    {name}_result = x.var(-1, keepdim=True)  # {name}\n"
            )
            wrong += f"    return {name}_result * len(['{name}'])"
            text = " ".join(f"word{n}" for n in range(30))
            work = answering(term.handout(), text, mine=ECHOING, row_variances=wrong)
            path = [f"{name}_10{number}_7000{number}_", f"{name}_1{number}_assignsubmission_file/"]
            files[f"{path[seed % 2]}{TWO}.ipynb"] = work
        term.grade(files, "\n".join(["name", *names]), assignment="Week 2")
        for student in term.rows():
            term.mark(student, 1)
            term.mark(student, 1, "tidy")
        term.grade()
    course = term.course
    for_all = text_of(*(course / p for p in ["handout.zip", "handouts", "release", "lesson.html"]))
    returned = text_of(course / "feedback", course / "returns")
    assert "public data" in for_all and "variance-n-minus-1" in for_all
    assert "is hidden" in returned and len([*course.glob("returns/*.zip")]) == 1
    assert planting.found_in(for_all + returned) == []
    assert [name for name in names if name in for_all] == []
    pages = [text_of(path) for path in course.glob("feedback/**/*.html")]
    with zipfile.ZipFile(next(course.glob("returns/*.zip"))) as archive:
        pages += [archive.read(each).decode() for each in archive.namelist()]
    assert len(pages) == 12
    assert [sum(name in page for name in names) for page in pages] == [1] * 12
    # The markers are real: the instructor is shown some, and the flag that names the others.
    assert len(planting.found_in(text_of(course / "autograded"))) > 3
    assert "nearly that of" in term.report()


def test_a_suspicion_is_for_the_instructor_alone(term):
    with ThreadPoolExecutor(1) as term.executor:
        prying = "def relu(x):\n    return x.clamp(min=eval('0'))"
        term.grade({f"ann/{THREE}.ipynb": answering(term.handout(THREE), relu=prying)})
    assert "may reach the reference" in term.report()
    assert "reference" not in text_of(term.course / "feedback", term.course / "lesson.html")


def test_a_test_that_has_been_hidden_since_it_ran_is_withheld_at_once(term):
    with ThreadPoolExecutor(1) as term.executor:
        term.edit(lambda cells: cells.append(graded("mine", "assert 0, 'wanted 4722432'", 1)))
        term.release()
        term.grade({f"ann/{TWO}.ipynb": answering(term.handout())})
        assert "4722432" in term.feedback("ann.html")
        term.edit(lambda cells: cells[-1].update(hidden_test("mine", cells[-1].source)))
        term.release()
        term.grade(assignment="03")  # This runs nothing of chapter 02 again.
    assert "4722432" not in text_of(term.course / "feedback")


def test_the_lesson_shows_the_catalogues_example_as_it_is(term):
    with ThreadPoolExecutor(1) as term.executor:
        wrong = "def relu(x):\n    jane_doe_result = x.clamp(max=0)\n    return jane_doe_result"
        term.grade({f"Max Smith/{THREE}.ipynb": answering(term.handout(THREE), relu=wrong)})
    lesson = (term.course / "lesson.html").read_text("utf-8")
    assert "own example" in lesson and "xxx" not in lesson and "jane_doe" not in lesson
    assert "max=0" in term.report()


def test_every_known_mistake_has_an_example():
    for name in EXERCISES:
        for variant in variants_of(name):
            explanation, code = catalogue_example(variant.mistake.id, name)
            assert explanation and code.strip() and "FIT" not in code, (name, variant.mistake.id)


def test_a_page_for_students_takes_nothing_that_is_not_known_to_be_public():
    with pytest.raises(TypeError, match="Verdict is not known to be public"):
        render("lesson.html", chapters=[Verdict(False, "")])


def test_nbgraders_layout_has_only_the_pages_that_are_ready(term):
    def pages():
        return sorted(path.parts[-3] for path in term.course.glob("feedback/*/*/*.html"))

    term.grade({"ann/a.ipynb": worked(), "bo/a.ipynb": perfect(), f"cy/{TWO}.pdf": b"%PDF"})
    assert pages() == ["bo", "cy"]
    term.mark("ann", 2)
    term.grade()
    assert pages() == ["ann", "bo", "cy"]
    term.grade({"ann/a.ipynb": worked(written="Another answer.")})
    assert pages() == ["bo", "cy"]
