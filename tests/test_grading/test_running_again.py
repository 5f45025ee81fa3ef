"""When code runs again, under which limits, and with which of the student's own files."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import Mock

import pytest

from gptcourse.grading.export import notices
from gptcourse.grading.submissions import batch, jobs
from gptcourse.notebook.imports import imported_files
from gptcourse.notebook.master import packaged_masters
from gptcourse.sandbox.isolation import confinement, probe
from gptcourse.sandbox.job import Limits, Verdict
from support import invoke
from terms import TWO, Canned, answering, fill, graded, perfect, weak, worked, zipped

FILE = f"{TWO}.ipynb"
VARIANCE = "def variance(x):\n    return ((x - x.mean(-1, True)) ** 2).mean(-1, True)"


class Corrected(Canned):
    """A newer checker, which fails `LayerNorm` for the given cause. It notes each job's limit."""

    def __init__(self, cause="wrong"):
        self.cause, self.seconds = cause, []

    def submit(self, run_job, job):
        self.seconds.append(job.limits.seconds)
        future = super().submit(run_job, job)
        future.result().verdicts["check-LayerNorm"] = Verdict.failing(self.cause, "")
        return future


def update_the_checker(term, monkeypatch, cause="wrong"):
    for module in (batch, notices):
        monkeypatch.setattr(module, "checker_version", lambda: "corrected")
    term.executor = Corrected(cause)


def test_a_corrected_checker_reaches_all_of_a_chapter_under_the_limits_it_had(term, monkeypatch):
    term.grade({f"ann/{FILE}": perfect()}, limits=Limits(seconds=40))
    update_the_checker(term, monkeypatch)
    summary = term.grade({f"bo/{FILE}": perfect()})
    assert term.column() == {"ann": "4", "bo": "4"}
    assert f"ann, {TWO}: 7 of 9 -> 4 of 9 (run again" in summary
    term.grade()
    assert term.executor.seconds == [Limits.seconds, 40]


def test_a_chapter_left_with_two_checkers_is_named(term, monkeypatch):
    term.grade({f"ann/{FILE}": perfect()})
    next(term.course.glob("records/*/*.cells")).unlink()
    term.sql("delete from gptcourse_copies")
    update_the_checker(term, monkeypatch)
    assert "these have an older one: ann" in term.grade({f"bo/{FILE}": weak()})


def test_a_mark_on_a_written_answer_outlasts_a_corrected_checker(term, monkeypatch):
    term.grade({f"ann/{FILE}": worked()})
    term.read(fill(*term.sheets(), later="2"))
    update_the_checker(term, monkeypatch)
    term.grade()
    assert term.row("ann", "total", "status") == ("6", "graded")


@pytest.mark.parametrize(
    ("code", "wanted"),
    [
        ("import a.b as c, d  # e", {"a.py", "a/b.py", "d.py"}),
        ("try: from a import (\n  b,  # c, e\n  d as f)", {"a.py", "a/b.py", "a/d.py"}),
        ("x = 'we import e'\n# import f\nimportant = 1", set()),
    ],
)
def test_which_files_code_imports(code, wanted):
    assert {path for path in imported_files(code) if "__init__" not in path} == wanted


def test_an_answer_can_import_the_files_that_came_with_it(term):
    term.edit(lambda cells: cells.append(graded("given", "import given\nassert given.ONE == 1", 1)))
    (term.course / "source" / TWO / "given.py").write_text("ONE = 1")
    term.release()
    answer = "from helpers import variance\ndef row_variances(x):\n    return variance(x)"
    notebook = answering(term.handout(), row_variances=answer)
    nested = {f"w/{FILE}": notebook, "w/helpers.py": "from lib.a import *", "w/lib/a.py": VARIANCE}
    files = {
        f"doeann_101_70001_{FILE}": notebook,
        "doeann_101_70002_helpers-1.py": VARIANCE,
        "kimbo_102_70003_all.zip": zipped(nested),
        f"roecy_103_70004_{FILE}": notebook,
        "roecy_103_70005_helpers.py": VARIANCE,
        "roecy_103_70006_given.py": "ONE = 2",
        f"foxdi_104_70007_{FILE}": notebook,
    }
    with ThreadPoolExecutor(2) as term.executor:
        term.grade(files)
    scores = term.column("auto_score")
    assert [scores[who] for who in ("doeann_101", "kimbo_102", "roecy_103")] == ["8", "8", "8"]
    assert float(scores["foxdi_104"]) < 8, "one student's file must not serve another"
    assert "differs from the instructor's own" in term.row("roecy_103", "notes")[0]
    assert list(term.not_graded()) == ["roecy_103_70006_given.py"]


def test_without_isolation_grade_stops_before_it_writes_or_runs_anything(tmp_path, monkeypatch):
    download = tmp_path / "in.zip"
    download.write_bytes(zipped({f"ann/{FILE}": perfect()}))
    monkeypatch.setattr(probe, "_probe", lambda: [confinement.FILES])
    arguments = ["grade", download, "--course", tmp_path / "course"]
    refused = invoke(*arguments)
    assert refused.exit_code == 1 and "--no-isolation" in refused.stderr
    assert not (tmp_path / "course").exists()
    assert "1 graded" in invoke(*arguments, "--no-isolation").stdout


@pytest.mark.kernel
@pytest.mark.parametrize("no_isolation", [False, True])
def test_only_the_instructors_word_lets_a_job_run_without_isolation(term, no_isolation):
    allowed = []

    class Unisolated(Canned):
        def submit(self, run_job, job):
            allowed.append(job.allows_no_isolation)
            future = super().submit(run_job, job)
            future.result().not_isolated = [confinement.NETWORK] if no_isolation else []
            return future

    term.executor = Unisolated()
    summary = term.grade({f"ann/{FILE}": perfect()}, no_isolation=no_isolation)
    assert allowed == [no_isolation] and ("NOT ISOLATED" in summary) == no_isolation


@pytest.mark.kernel
@pytest.mark.sample
def test_a_learners_check_finds_their_own_module_too(tmp_path):
    answer = "from helpers import variance\ndef row_variances(x):\n    return variance(x)"
    (tmp_path / FILE).write_bytes(answering(None, row_variances=answer))
    (tmp_path / "helpers.py").write_text(VARIANCE)
    assert "7 of 7" in invoke("check", tmp_path / FILE).stdout


def test_a_module_that_came_at_another_time_is_used_and_flagged(term):
    notebook = answering(None, row_variances="from helpers import variance as row_variances")
    sent = "1-2 - Ann Doe - Mar 1, 2026 {} PM - {}"
    with ThreadPoolExecutor(1) as term.executor:
        term.grade({sent.format(905, FILE): notebook, sent.format(907, "helpers.py"): VARIANCE})
    assert term.row("Ann Doe", "total", "status") == ("7", "flagged")


def test_a_resubmission_that_leaves_its_module_behind_is_held(term):
    answer = "from helpers import variance\ndef row_variances(x):\n    return variance(x)"
    first, second = (answering(None, row_variances=answer + end) for end in ("", "  # Again."))
    with ThreadPoolExecutor(1) as term.executor:
        term.grade({f"ann/{FILE}": first, "ann/helpers.py": VARIANCE}, assignment="02")
        term.grade({f"ann/{FILE}": second}, lms=f"Username,{TWO}\nann,\n", assignment="02")
    assert term.filled(TWO) == [""] and "came with helpers.py" in term.row("ann", "notes")[0]
    assert "imports <code>helpers</code>, which was not handed in" in term.feedback("ann.html")


@pytest.mark.parametrize("course", ["term", "new_term"])
def test_a_notebook_is_sorted_once_on_its_way_to_a_kernel(course, request, monkeypatch):
    term = request.getfixturevalue(course)
    extract_work = Mock(wraps=jobs.extract_work)
    monkeypatch.setattr(jobs, "extract_work", extract_work)
    term.grade({f"ann/{FILE}": perfect(), f"bo/{FILE}": weak()})
    assert extract_work.call_count == 2


def test_a_master_with_other_tests_or_editions_is_not_interchangeable():
    packaged = packaged_masters()[TWO]
    with_another_test = replace(packaged, tests=packaged.tests | {"extra": "assert True"})
    with_an_earlier_edition = replace(packaged, earlier=[{"cells": packaged.notebook["cells"][1:]}])
    assert jobs.are_interchangeable(packaged, replace(packaged, earlier=[packaged.notebook]))
    assert not jobs.are_interchangeable(packaged, with_another_test)
    assert not jobs.are_interchangeable(packaged, with_an_earlier_edition)
