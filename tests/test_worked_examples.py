"""docs/first-week.md and docs/own-exercises.md show what really happens.

Each test follows its page as a reader would. If a message has been reworded, paste the new output
into the page, and see that the sentences which explain it still fit.
"""

import json
import re
import shlex
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import nbformat
import pytest
from bs4 import BeautifulSoup

from gptcourse.grading.marking_sheets.formats import encode_sheet, read_rows
from support import ROOT, invoke, read_csv

pytestmark = [
    pytest.mark.kernel,
    pytest.mark.skipif(sys.platform != "linux", reason="The pages show grading with isolation."),
]

# The id of a download or a submission. It changes with every edit to the chapter.
ID = re.compile(r"\b[0-9a-f]{8}\b")


class Page:
    """A page of the manual, whose commands are run one at a time."""

    def __init__(self, name):
        self.text = (ROOT / "docs" / name).read_text("utf-8")
        self.steps = re.findall(r"```sh\n([^\n]*)\n```\n\n```text\n(.*?)```", self.text, re.DOTALL)
        assert len(self.steps) == len(self.blocks("sh")), "A command is shown without its output."
        self.unchecked_quotes = re.findall(r"(?m)(?:^>.*\n)+", self.text)

    def blocks(self, language):
        blocks = re.findall(r"(?ms)^```(\w+)\n(.*?)\n```", self.text)
        return [content for block_language, content in blocks if block_language == language]

    def table(self, heading):
        """The rows of the table whose first line begins with `heading`, by its columns' titles."""
        lines = self.text[self.text.index(heading) :].partition("\n\n")[0].splitlines()
        titles, _rule, *rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
        return [dict(zip(titles, row, strict=True)) for row in rows]

    def run_next(self, expected_command):
        """Run the page's next command, and compare what it prints with what the page shows."""
        command, shown = self.steps.pop(0)
        _python, script, *arguments = shlex.split(command)
        assert arguments[0] == expected_command
        if script == "course.py":
            result = invoke(*arguments)
            assert result.exit_code == 0, result.output
            printed = result.output
        else:
            printed = subprocess.check_output(
                [sys.executable, ROOT / script, *arguments], text=True
            )
        assert ID.sub("ID", printed).strip() == ID.sub("ID", shown).strip(), command

    def check_table(self, heading, csv_file):
        """Compare a table on the page with the same columns of a CSV file."""
        shown = self.table(heading)
        assert [{title: row[title] for title in shown[0]} for row in read_csv(csv_file)] == shown

    def check_next_quote(self, html_file):
        """Check that each paragraph of the page's next quotation is in an HTML file."""
        text = BeautifulSoup(html_file.read_text("utf-8"), "html.parser").get_text()
        for line in self.unchecked_quotes.pop(0).splitlines():
            assert without_layout(line.removeprefix(">")) in without_layout(text), line

    def check_finished(self):
        assert self.steps == []
        assert self.unchecked_quotes == []


def without_layout(text):
    return re.sub(r"[\s`]", "", ID.sub("ID", text.replace("\n", " ")))


@pytest.fixture(autouse=True)
def empty_folder_in_new_york(tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        patch.setenv("TZ", "America/New_York")
        time.tzset()
        yield
    time.tzset()


def test_the_first_week():
    page = Page("first-week.md")
    course = Path("example/course")

    page.run_next("release")
    page.run_next("first-week")
    page.run_next("grade")
    page.check_table("| student | auto_score |", course / "grades.csv")
    page.check_next_quote(course / "report.html")  # On Eve's two copies.
    page.check_next_quote(course / "report.html")  # On Dev's PDF.

    ignore_eves_draft(page, course)
    page.run_next("grade")
    page.run_next("grade")  # Dev's email.

    page.run_next("mark")
    fill_in_sheet(page, Path("example/marks.xlsx"))
    page.run_next("mark")

    page.run_next("grade")
    assert (course / "lms-grades.csv").read_text("utf-8-sig").strip() in page.blocks("text")
    bens_feedback = course / "feedback" / "mistakeben_102" / "Week 2.html"
    page.check_next_quote(bens_feedback)
    assert "What happens with one short prompt?" in bens_feedback.read_text("utf-8")
    page.check_next_quote(course / "report.html")  # The question for the class.
    page.check_finished()


def ignore_eves_draft(page, course):
    rows = {row["student"]: row for row in read_csv(course / "grades.csv")}
    draft_id = rows["twocopieseve_105"]["handin"].removeprefix("#")
    (ignore_table,) = page.blocks("toml")
    settings = course / "course.toml"
    text = settings.read_text("utf-8").replace("[ignore]", ID.sub(draft_id, ignore_table))
    settings.write_text(text, "utf-8")


def fill_in_sheet(page, sheet):
    marked = {row["student"]: row for row in page.table("| student | answer |")}
    rows = [row for _location, row in read_rows(sheet)]
    for row in rows:
        assert row["answer"] == marked[row["student"]]["answer"]
        row.update(marked[row["student"]])
    sheet.write_bytes(encode_sheet(rows, sheet.suffix))


def test_an_exercise_of_the_instructors_own():
    page = Page("own-exercises.md")
    course = Path("example/own-course")
    solution, tests, students_answer, students_tests = page.blocks("python")
    solution_metadata, tests_metadata = map(json.loads, page.blocks("json"))
    (question,) = page.blocks("markdown")

    page.run_next("release")
    source = course / "source" / "02_layernorm" / "02_layernorm.ipynb"
    notebook = nbformat.read(source, as_version=4)
    recap = notebook.cells.pop()
    assert recap.source.startswith("## Recap")
    notebook.cells += [
        nbformat.v4.new_markdown_cell(question),
        nbformat.v4.new_code_cell(solution, metadata=solution_metadata),
        nbformat.v4.new_code_cell(tests, metadata=tests_metadata),
        recap,
    ]
    nbformat.write(notebook, source)

    page.run_next("release")
    with zipfile.ZipFile(course / "handouts" / "Week 2.zip") as handout:
        handed_out = nbformat.reads(handout.read(source.name).decode(), as_version=4)
    new_cells = [cell.source for cell in handed_out.cells[-4:-1]]
    assert new_cells == [question, students_answer, students_tests]

    page.run_next("own-exercise")
    page.run_next("check")
    page.run_next("grade")
    page.check_table("| student | 02 test-count_weights", course / "exercises.csv")
    page.check_next_quote(course / "feedback" / "ben" / "Week 2.html")
    page.check_next_quote(course / "report.html")
    page.check_finished()
