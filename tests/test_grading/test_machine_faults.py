"""A busy machine, a full disk or a fault of the checker is never a score."""

import errno
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import Executor, Future
from contextlib import contextmanager

import nbformat
import psutil
import pytest

from gptcourse.sandbox import launcher, monitor, protocol, supervising
from gptcourse.sandbox.job import Job, Limits, Result
from gptcourse.sandbox.launcher import LAUNCHER
from gptcourse.sandbox.supervising import run_job
from gptref import CourseError
from support import CHAPTERS, breaking_the_checker, chapter, grades, hand_in, read_csv, run
from terms import TWO, Canned, perfect

RELU = "def relu(x): return x.clamp(min=0)"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it sends signals")


def job(*cells, seconds=1):
    tests = {"check-relu": 'check("relu", relu)'}
    return Job("import os, time, torch", list(cells), tests, limits=Limits(seconds))


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(supervising, "RETRY_PAUSES", (0, 0, 0))
    monkeypatch.setattr(monitor, "TEST_GRACE_SECONDS", 0.5)


@pytest.fixture
def meddling(monkeypatch):
    """A list of actions. Each is applied to the next kernel, once its code is running."""
    launch, actions = LAUNCHER.launch, []

    def when_running(folder, process, action):
        while not (folder / "scratch" / "running").exists():
            time.sleep(0.01)
        action(process)

    def launch_and_meddle(folder):
        kernel = launch(folder)
        if actions:
            arguments = folder, kernel.process, actions.pop(0)
            threading.Thread(target=when_running, args=arguments, daemon=True).start()
        return kernel

    monkeypatch.setattr(LAUNCHER, "launch", launch_and_meddle)
    return actions


NEEDS_A_MOMENT = (
    "def floor():\n    open('running', 'w')\n    return sum(range(10**7)) * 0",
    "FLOOR = floor()\ndef relu(x): return x.clamp(min=FLOOR)",
)


def is_clean(result):
    return result.verdicts["check-relu"].passed and not (result.flags or result.fault)


@pytest.mark.lengthy
@on_linux
class TestKernels:
    def test_time_in_which_a_kernel_is_not_let_run_is_not_counted(self, meddling):
        meddling.append(lambda process: (process.suspend(), time.sleep(3), process.resume()))
        assert is_clean(run_job(job(*NEEDS_A_MOMENT)))

    def test_a_kernel_that_is_killed_is_run_again(self, meddling):
        meddling += [psutil.Process.kill, lambda process: process.parent().kill()]
        assert is_clean(run_job(job(*NEEDS_A_MOMENT))) and not meddling

    def test_one_that_is_killed_every_time_has_no_verdict(self, meddling):
        meddling += [psutil.Process.kill] * 3
        result = run_job(job(*NEEDS_A_MOMENT))
        assert result.verdicts == {} and "killed from outside" in result.fault

    def test_a_write_that_finds_no_room_is_not_the_answers_fault(self):
        full = f"raise OSError({errno.ENOSPC}, os.strerror({errno.ENOSPC}))"
        result = run_job(job(f"def relu(x): {full}"))
        assert result.verdicts == {} and result.fault == "the temporary folder is full"

    def test_nor_is_a_log_that_cannot_be_written(self):
        """As on a full disk, the kernel's next event fails."""
        fill = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1, 1))"
        result = run_job(job(fill, RELU))
        assert result.verdicts == {} and result.fault == "the temporary folder is full"

    @pytest.mark.parametrize(
        "body",
        [
            "while True: pass",
            "time.sleep(9999)",
            "while True: time.sleep(0.001)",
            "sum(range(10**12))",
        ],
    )
    def test_an_endless_loop_and_an_endless_sleep_are_stopped(self, body):
        result = run_job(job(f"def relu(x):\n    {body}"))
        assert result.verdicts["check-relu"].causes in (["never-ends"], ["stopped"])
        assert result.flags and not result.fault

    def test_a_fault_of_the_checker_leaves_that_test_undecided(self):
        faulty = job(RELU, "def gelu(x): return x")
        broken = breaking_the_checker("relu", "1 / 0")
        faulty.tests["check-gelu"] = 'check("gelu", gelu)'
        result = run_job(Job(broken, faulty.cells, faulty.tests))
        assert list(result.verdicts) == ["check-gelu"] and "the checker failed" in result.fault


def test_with_no_temporary_folder_nothing_is_scored(monkeypatch):
    def no_room(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(supervising, "TemporaryDirectory", no_room)
    with pytest.raises(CourseError, match="No code can be run.*No space left"):
        run_job(job(RELU))


class Faulty(Executor):
    def submit(self, _run_job, job):
        future = Future()
        future.set_result(Result(fault="the temporary folder is full"))
        return future


@pytest.mark.parametrize("again", ["with the download", "without it"])
@pytest.mark.lengthy
def test_a_fault_is_told_is_no_score_and_is_tried_again(term, again):
    download = term.download({f"ann/{TWO}.ipynb": perfect()})
    term.executor = Faulty()
    assert "what to check in the work of ann" in term.grade(download)
    row = grades(term.course)["ann"]
    assert (row["auto_score"], row["total"], row["status"]) == ("", "", "flagged")
    assert "the temporary folder is full" in row["notes"]
    assert "not graded yet" in (term.course / "feedback" / "ann.html").read_text("utf-8")
    term.executor = Canned()
    term.grade(download if again == "with the download" else None)
    row = grades(term.course)["ann"]
    assert (row["total"], row["status"]) == ("7", "graded")


@contextmanager
def every_core_busy():
    loops = [
        subprocess.Popen([sys.executable, "-c", "while True: pass"])
        for _ in range(2 * os.cpu_count())
    ]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


@pytest.mark.slow
def test_32_right_notebooks_get_full_marks_on_a_busy_machine(tmp_path):
    for number, name in enumerate([*CHAPTERS, *["08_gpt"] * 12, *["15_modern_decoder"] * 4]):
        notebook = chapter(name)
        notebook.cells.append(nbformat.v4.new_code_cell(f"student = {number}"))
        hand_in(tmp_path / "in", f"s{number}", nbformat.writes(notebook).encode(), f"{name}.ipynb")
    for student, body in {
        "loops": "while True: pass",
        "sleeps": "import time; time.sleep(9999)",
    }.items():
        notebook = chapter("03_feed_forward", relu=f"def relu(x):\n    {body}")
        hand_in(
            tmp_path / "in", student, nbformat.writes(notebook).encode(), "03_feed_forward.ipynb"
        )
    with every_core_busy():
        result = run(
            "grade",
            tmp_path / "in",
            "--course",
            tmp_path / "course",
            "--jobs",
            8,
            "--time-limit",
            3,
        )
    assert result.returncode == 0, result.stderr
    rows = read_csv(tmp_path / "course" / "grades.csv")
    short = {
        r["student"]: r["auto_score"]
        for r in rows
        if r["auto_score"] != r["auto_max"] or r["status"] != "graded"
    }
    assert len(rows) == 34 and short == {"loops": "5", "sleeps": "5"}


@pytest.mark.kernel
@on_linux
def test_the_kernel_is_metered_and_not_a_launcher_that_waits_for_it(
    tmp_path, monkeypatch, meddling
):
    """On Windows, a virtual environment's Python starts the real one, and sleeps until it ends."""
    wrapper = tmp_path / "python"
    wrapper.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    wrapper.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(wrapper))
    monkeypatch.setattr(launcher, "CAN_FORK", False)

    def starve(process):
        [kernel] = process.children()
        kernel.suspend()
        time.sleep(2)
        kernel.resume()

    meddling.append(starve)
    assert is_clean(run_job(job(*NEEDS_A_MOMENT))) and not meddling


GRADER = """
import sys
from gptcourse.sandbox import launcher
from pathlib import Path

launcher.CAN_FORK = False
print(launcher.LAUNCHER.launch(Path(sys.argv[1])).process.pid, flush=True)
input()
"""


@pytest.mark.kernel
@on_linux
def test_a_cold_kernel_ends_when_the_grader_is_killed(tmp_path):
    # As on macOS, nothing asks the system to end the kernel with its parent.
    (tmp_path / "sitecustomize.py").write_text(
        "from gptcourse.sandbox.isolation import confinement\nconfinement.confine = lambda *_: []\n"
    )
    # This one call lets no other thread of the kernel run.
    endless = job("open('running', 'w')", "sum(range(10**13))")
    protocol.write_job(tmp_path, endless, protocol.Progress())
    paths = os.pathsep.join([str(tmp_path), *filter(None, sys.path)])
    with subprocess.Popen(
        [sys.executable, "-c", GRADER, tmp_path],
        env=os.environ | {"PYTHONPATH": paths, "TMPDIR": str(tmp_path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as grader:
        kernel = launcher.Kernel(int(grader.stdout.readline()), wait=None)
        while kernel.is_alive() and not (tmp_path / "scratch" / "running").exists():
            time.sleep(0.05)
        assert kernel.is_alive()
        grader.kill()
    deadline = time.monotonic() + 60
    while kernel.is_alive() and time.monotonic() < deadline:
        time.sleep(0.05)
    has_survived = kernel.is_alive()
    kernel.kill()
    assert not has_survived


@pytest.mark.kernel
def test_an_edited_copy_that_ends_the_kernel_costs_only_the_diagnosis():
    leave = "import functools\nleave = functools.partial(os._exit, 1)"
    result = run_job(
        job(
            leave,
            "def relu(x):\n    if len(x) < 0:\n        leave()\n    return x.sin()",
            seconds=9,
        )
    )
    verdict = result.verdicts["check-relu"]
    assert not verdict.passed and "code gives" in verdict.message
    assert verdict.causes == [] and result.flags == [] and verdict.exhibits["places"] == []
