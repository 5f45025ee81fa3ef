"""`grade` beside stock `nbgrader autograde`: `python tests/benchmarks/grading.py [COUNT...]`."""

import csv
import random
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
import psutil
from nbgrader.api import Gradebook

from gptcheck.catalogue import variants_of
from gptcheck.reference import reference_source
from gptcourse.notebook.locations import notebooks

CHAPTER = "06_multi_head"
STOCK_SAMPLE = 10


def submission(index):
    """Each answer is right 7 times in 10, unwritten once, and otherwise has a known mistake."""
    chance = random.Random(index)
    notebook = nbformat.read(notebooks("chapters")[CHAPTER], 4)
    for cell in notebook.cells:
        if cell.id.startswith("answer-") and (luck := chance.random()) < 0.9:
            name = cell.id.removeprefix("answer-")
            cell.source = reference_source(name)
            if luck > 0.7:
                mistake = chance.choice([v for v in variants_of(name) if v.target == name])
                cell.source = mistake.edit.apply(cell.source)
            cell.source += f"\n# Submission {index}"
        elif cell.id.startswith("written-"):
            cell.source = f"Answer {index}."
    notebook.cells.append(nbformat.v4.new_code_cell(f"print(torch.randn({index % 9 + 1}, 3))"))
    return notebook


def write_class(folder, count):
    for index in range(count):
        path = folder / f"s{index:04}" / CHAPTER / f"{CHAPTER}.ipynb"
        path.parent.mkdir(parents=True)
        nbformat.write(submission(index), path)


def start(*arguments, cwd=None):
    command = [sys.executable, "-m", *map(str, arguments)]
    return psutil.Popen(command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def finish(process):
    output, _ = process.communicate()
    assert process.returncode == 0 and b"NOT ISOLATED" not in output


def peak_megabytes(process):
    """The most memory that a process and its children hold together, until it ends."""
    peak = 0
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_full_info().pss for member in family))
        with suppress(psutil.TimeoutExpired):
            process.wait(0.5)
    finish(process)
    return peak / 1e6


def measure(course, *arguments):
    """Run a command in a course folder, and return its seconds and its peak memory in MB.

    Reading a process's memory slows it down. So that is done in a run of its own, on a copy.
    """
    copy = course.with_name(f"{course.name}-copy")
    shutil.copytree(course, copy)
    peak = peak_megabytes(start(*arguments, cwd=copy))
    shutil.rmtree(copy)
    began = time.perf_counter()
    finish(start(*arguments, cwd=course))
    return time.perf_counter() - began, peak


def main(counts):
    with TemporaryDirectory() as scratch:
        released, stock = Path(scratch, "released"), Path(scratch, "stock")
        finish(start("gptcourse", "release", "--course", released, "--chapters", CHAPTER))
        shutil.copytree(released, stock)
        write_class(stock / "submitted", STOCK_SAMPLE)
        seconds, peak = measure(stock, "nbgrader", "autograde", CHAPTER)
        baseline = seconds / STOCK_SAMPLE
        with Gradebook(f"sqlite:///{stock / 'gradebook.db'}", "gptcourse") as book:
            marks = {s.student_id: s.code_score for s in book.assignment_submissions(CHAPTER)}
        print("grader | submissions | s each | times stock | peak MB")
        print(f"stock | {STOCK_SAMPLE} | {baseline:.3f} | 1 | {peak:.0f}", flush=True)
        for count in counts:
            folder, course = Path(scratch, f"in-{count}"), Path(scratch, f"course-{count}")
            shutil.copytree(released, course)
            write_class(folder, count)
            seconds, peak = measure(course, "gptcourse", "grade", folder, "--course", ".")
            with (course / "grades.csv").open() as file:
                ours = {row["student"]: float(row["auto_score"]) for row in csv.DictReader(file)}
            assert len(ours) == count and all(ours[student] == marks[student] for student in marks)
            each = seconds / count
            print(f"grade | {count} | {each:.3f} | {baseline / each:.1f} | {peak:.0f}", flush=True)


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [100, 1000])
