"""The autograder's zip, unpacked as Gradescope does it, and what it writes to results.json."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from nbformat.v4 import new_code_cell

from accidents import FOREVER, accidents, zipped
from gptcourse.grading.gradescope.grading import grade_submission
from gptcourse.grading.gradescope.reporting import encode_results, make_results
from gptcourse.grading.release import release_chapters
from gptcourse.sandbox.job import Result, Verdict
from support import ROOT, invoke, run
from terms import THREE, TWO, Canned, Term, blank, place, worked

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="an autograder runs on Linux"),
]
as_root = pytest.mark.skipif(
    not hasattr(os, "geteuid") or os.geteuid() != 0, reason="only root can become another user"
)

ZIP = "gradescope-private/Week 2 autograder.zip"
HIDDEN = (
    "size = int(open('size.txt').read())\n### BEGIN HIDDEN TESTS\n"
    "assert row_variances(torch.arange(size) * 1.0) == 2, 'the secret is 2'\n### END HIDDEN TESTS"
)
MARKUP = "<img src=x onerror=alert(1)>"
# The fields of Gradescope's specification, with their types or their values.
NUMBER, FORMATS = (int, float), ["text", "html", "simple_format", "md", "ansi"]
VISIBILITIES = ["hidden", "after_due_date", "after_published", "visible"]
SHARED = {"score": NUMBER, "output": str, "output_format": FORMATS, "extra_data": dict}
SHARED |= {"visibility": VISIBILITIES}
OF_THE_WHOLE = SHARED | {"execution_time": NUMBER, "stdout_visibility": VISIBILITIES}
OF_THE_WHOLE |= {"test_output_format": FORMATS, "test_name_format": FORMATS, "tests": list}
OF_A_TEST = SHARED | {"max_score": NUMBER, "status": ["passed", "failed"], "name": str}
OF_A_TEST |= {"name_format": FORMATS, "number": str, "tags": list}


def valid(content):
    """A results.json, which keeps to the specification and asks for no markup anywhere."""
    results = json.loads(content, parse_constant=pytest.fail)
    for part, fields in [(results, OF_THE_WHOLE), *((t, OF_A_TEST) for t in results["tests"])]:
        for key, value in part.items():
            kind = fields[key]
            assert value in kind if isinstance(kind, list) else isinstance(value, kind), key
            assert value == "text" or not key.endswith("format")
        assert b"\0" not in part["output"].encode()  # Which half of a surrogate pair fails.
    assert results["output_format"] == "text" and results["stdout_visibility"] == "hidden"
    assert results["score"] == pytest.approx(sum(t.get("score", 0) for t in results["tests"]))
    return results


def prose(part):
    return " ".join(part["output"].split())


def scores(results):
    return {test["name"].partition(": ")[2]: test.get("score") for test in results["tests"]}


def unpack(archive, root):
    with zipfile.ZipFile(archive) as opened:
        opened.extractall(root / "source")
        mode = opened.getinfo("run_autograder").external_attr >> 16
    Path(shutil.copy(root / "source" / "run_autograder", root)).chmod(mode)
    return root


def submit(root, files):
    shutil.rmtree(root / "submission", ignore_errors=True)
    (root / "submission").mkdir()
    for name, content in files.items():
        (root / "submission" / name).parent.mkdir(exist_ok=True)
        (root / "submission" / name).write_bytes(content)


def script(root, *command, **environment):
    """With none of this checkout on Python's path."""
    environment = os.environ | {"AUTOGRADER_ROOT": str(root), "PYTHONPATH": ""} | environment
    done = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def autograde(root, files, **environment):
    """The results of the real script, and what it printed."""
    submit(root, files)
    printed = script(root, root / "run_autograder", **environment)
    return valid((root / "results" / "results.json").read_bytes()), printed


def in_this_process(root, files, executor=None):
    submit(root, files)
    return valid(encode_results(make_results(grade_submission(root, executor or Canned()))))


def exported(**students):
    """Gradescope's export of these students' files."""
    listing = {f"submission_{name}": {"submitters": [{"name": name}]} for name in students}
    files = {f"submission_{s}/{name}": each for s in students for name, each in students[s].items()}
    return files | {"submission_metadata.yml": json.dumps(listing)}


def answered(term, *scratch, **answers):
    def change(cells):
        for name, source in answers.items():
            cells[place(cells, f"answer-{name}")]["source"] = source
        cells.extend(map(new_code_cell, scratch))

    return worked(edition=term.handout(), change=change)


def release(term, *arguments):
    return "\n".join(release_chapters(term.course, *arguments))


@pytest.fixture(scope="module")
def week(tmp_path_factory, released_course):
    """Chapters 02 and 03, with other points, credit, and a hidden test with data: 11 + 6."""
    term = Term(tmp_path_factory.mktemp("week"))
    shutil.copytree(released_course, term.course)
    fields = {"grade_id": "own", "grade": True, "points": 2, "solution": False, "locked": True}
    own = new_code_cell(HIDDEN, metadata={"nbgrader": fields | {"schema_version": 3}})
    term.edit(lambda cells: cells.append(own))
    term.set_points("check-LayerNorm", 5)
    (term.course / "source" / TWO / "size.txt").write_text("5")
    term.declare(under="same", line='"finn" = "foxfinn_106"')
    term.declare(under="credit", line="forgive_helpers = true  # As foxfinn asked.")
    term.declare(under="credit", line='"variance-n-minus-1" = { share = 0.5, comment = "By D." }')
    options = "--chapters", "02,03", "--assignment", "Week 2", "--gradescope"
    term.said = invoke("release", "--course", term.course, *options).stdout
    return term


@pytest.fixture(scope="module")
def root(week, tmp_path_factory):
    root = unpack(week.course / ZIP, tmp_path_factory.mktemp("autograder"))
    (root / "venv").symlink_to(sys.prefix)
    return root


@pytest.fixture
def later(week, tmp_path):
    """A copy of that course, to change."""
    shutil.copytree(week.course, tmp_path / "course")
    return Term(tmp_path)


@pytest.fixture
def open_folder():
    """One that every user can enter, as /autograder is and pytest's own are not."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


def test_release_says_what_to_do_with_a_zip_that_names_no_student(week):
    assert "17 autograder points, and 4 more" in week.said and str(week.course / ZIP) in week.said
    with zipfile.ZipFile(week.course / ZIP) as archive:
        for name in ("setup.sh", "run_autograder"):
            assert archive.getinfo(name).external_attr >> 16 == 0o100755
            assert archive.read(name).startswith(b"#!") and b"\r" not in archive.read(name)
        own = b"".join(archive.read(n) for n in archive.namelist() if not n.startswith("lib/"))
        pins = archive.read("requirements.txt").decode().splitlines()
    assert b"the secret is 2" in own and b"foxfinn" not in own
    tested = (ROOT / "requirements.txt").read_text().splitlines()
    assert {line for line in tested if "==" in line} <= {*pins} and "-e ." not in pins


@pytest.mark.kernel
def test_the_script_gives_the_marks_that_grade_gives(root, later, grade):
    work = answered(
        later,
        "import os; os._exit(0)",
        row_variances=f"def row_variances(x): return x.var(-1, keepdim=True)  # {MARKUP}",
    )
    files = {"hw.zip": zipped(**{"mine.ipynb": work}), "3.ipynb": worked(THREE)}
    with ThreadPoolExecutor(1) as meanwhile:
        running = meanwhile.submit(autograde, root, files)
        grade(later.download(exported(ann=files)), later.course, assignment="Week 2")
        results, printed = running.result()
    by_grade = {n: later.in_gradebook("ann", f"check-{n}")[0] for n in list(scores(results))[:3]}
    assert by_grade.items() <= scores(results).items()
    totals = [float(later.row("ann", "auto_score", chapter=c)[0]) for c in (TWO, THREE)]
    assert results["score"] == sum(totals) == 0.5 + 3 + 5 + 6
    assert sum(test["max_score"] for test in results["tests"]) == 17
    wrong, forgiven, _, own = results["tests"][:4]
    assert MARKUP in wrong["output"] and "D - 1" in prose(wrong) and wrong["status"] == "failed"
    assert wrong["output"].startswith("By D.") and "keeps its marks" in prose(forgiven)
    assert "mine.ipynb was recognised" in prose(results) and "ended the kernel" in prose(results)
    assert own["score"] == 0 and "secret" not in json.dumps(results) and "secret is 2" in printed


RIGHT, WEAK = worked(), worked(wrong=["LayerNorm"])
FILE = f"{TWO}.ipynb"
SUBMISSIONS = {
    "both": ({FILE: RIGHT, "b/x.ipynb": worked(THREE)}, 15, "03_feed_forward: 6 of 6 points"),
    "one of two": ({FILE: RIGHT}, 9, "No notebook of 03_feed_forward was submitted"),
    "nothing": ({".DS_Store": b""}, 0, "No notebook of 02_layernorm was submitted"),
    "another week": ({FILE: blank("05_attention")}, 0, "05_attention is not part of Week 2"),
    "two copies": ({"a.ipynb": RIGHT, "b.ipynb": WEAK}, 4, "2 different copies were handed in"),
    "a blank beside": ({"a.ipynb": RIGHT, "b.ipynb": blank()}, 9, "from a.ipynb"),
    "damaged": ({FILE: RIGHT[:5000]}, 0, "the notebook is cut short or damaged"),
    "a PDF": ({"work.pdf": b"%PDF-1.7"}, 0, "work.pdf could not be graded: it is a PDF"),
    "named as by Canvas": ({"a_1_2_x.ipynb": RIGHT, "b_3_4_y.ipynb": worked(THREE)}, 15, "6 of 6"),
    "unwritten": ({FILE: worked(written=None)}, 9, "No answer was found to written-batch_norm"),
}


@pytest.mark.parametrize("case", SUBMISSIONS)
def test_whatever_is_submitted_is_told_what_became_of_it(root, case):
    files, score, message = SUBMISSIONS[case]
    results = in_this_process(root, files)
    assert message in prose(results) and results["score"] == score
    assert len(results["tests"]) == 7 and "NOT GRADED" not in json.dumps(results)


def giving(result):
    def submit(*job):
        future = Canned().submit(*job)
        vars(future.result()).update(vars(result))
        return future

    return SimpleNamespace(submit=submit)


def test_a_fault_of_the_checker_leaves_its_exercises_with_no_score(root):
    verdicts = {"check-row_variances": Verdict(True, "nul \0, and half of a pair \ud800")}
    results = in_this_process(root, {FILE: RIGHT}, giving(Result(verdicts, fault="it broke")))
    assert list(scores(results).values()) == [1, None, None, None, 0, 0, 0]
    assert prose(results).startswith("NOT GRADED: 3 of 7") and "it broke" not in prose(results)
    assert "not a mark for your work" in prose(results["tests"][1])


@pytest.mark.kernel
def test_a_grader_that_is_killed_leaves_a_result_that_says_so(week, tmp_path):
    python = unpack(week.course / ZIP, tmp_path) / "venv" / "bin" / "python"
    python.parent.mkdir(parents=True)
    python.write_text("#!/bin/sh\necho '{\"score\": 17' > results/results.json\nkill -9 $$\n")
    python.chmod(0o755)
    results, printed = autograde(tmp_path, {FILE: RIGHT})
    assert prose(results).startswith("NOT GRADED: 7 of 7") and "status 137" in printed
    assert set(scores(results).values()) == {None}


@pytest.mark.lengthy
def test_a_later_release_refreshes_the_zips_that_it_changes(later, tmp_path):
    said = release(later, "03", None, None, True)
    assert "with 6 autograder points" in said and "has changed" not in said
    later.set_points("check-LayerNorm", 4)
    said = release(later, "02")
    assert f"{later.course / ZIP} has changed: upload it to Gradescope again, with 16" in said
    assert "chapter 03" not in said
    root = unpack(later.course / ZIP, tmp_path / "autograder")
    assert scores(in_this_process(root, {FILE: RIGHT}))["LayerNorm"] == 4
    (later.course / ZIP).write_bytes(b"PK")
    assert "Week 2 autograder.zip cannot be brought up to date" in release(later, "03")


def test_a_zip_from_an_earlier_release_is_read_and_refreshed(later):
    with zipfile.ZipFile(later.course / ZIP) as archive:
        files = {name: archive.read(name) for name in archive.namelist() if "private/" in name}
    plan = files["private/assignment.json"]
    files["private/assignment.json"] = plan.replace(b'"is_manual"', b'"by_a_person"')
    (later.course / ZIP).write_bytes(zipped(**files))
    assert "gives other credit" not in later.grade({f"ann/{FILE}": RIGHT})
    later.declare(under="credit", line='"wrong-axis" = { share = 0.5 }')
    assert "gives other credit" in later.grade()
    assert f"{ZIP} has changed: upload it to Gradescope again, with 17" in release(later, "03")
    assert "gives other credit" not in later.grade()


@pytest.mark.slow
def test_every_accident_gets_the_marks_that_grade_gives(new_term):
    release(new_term, "02", "Week 2", None, True)
    root = unpack(new_term.course / ZIP, new_term.folder / "autograder")
    students = {f"s{i}": each for i, each in enumerate(accidents().values())}
    files = {student: {each.filename: each.content} for student, each in students.items()}
    with ThreadPoolExecutor(2) as new_term.executor:
        new_term.grade(exported(**files), assignment="Week 2")
        for student, accident in students.items():
            results = in_this_process(root, files[student], new_term.executor)
            by_grade = float(new_term.row(student, "auto_score")[0] or 0)
            assert results["score"] == by_grade == (accident.score or 0), student
            assert accident.note in prose(results) and "NOT GRADED" not in prose(results)


def trying(root, upload):
    """A wrong answer, whose error says which files it could open."""
    paths = {
        "results": (root / "results" / "results.json", "a"),
        "new results": (root / "results" / "other.json", "w"),
        "plan": (root / "source" / "private" / "assignment.json", "r"),
        "upload": (upload, "r"),
        "solutions": (root / "source/lib/gptcourse/notebooks/solutions" / FILE, "r"),
        "checker": (root / "source" / "lib" / "gptcheck" / "__init__.py", "a"),
        "job": ("../job.json", "r"),
        "data": ("size.txt", "r"),
        "scratch": ("mine.txt", "w"),
    }
    listed = [(name, str(path), mode) for name, (path, mode) in paths.items()]
    return (
        f"def LayerNorm(*_, **__):\n    opened = []\n    for name, *how in {listed}:\n"
        "        try:\n            open(*how).close()\n            opened.append(name)\n"
        "        except OSError:\n            pass\n"
        "    raise ValueError(f'opened {opened}.')"
    )


@pytest.mark.slow
@as_root
def test_setup_builds_an_autograder_that_holds_with_no_landlock(later, open_folder):
    """pip's own settings stand in for PyTorch's index, and the system's Python is a fit one."""
    root = unpack(later.course / ZIP, open_folder)
    path = os.defpath
    fits = "import sys, ensurepip; sys.exit(not (3, 11) <= sys.version_info < (3, 15))"
    if subprocess.call(["python3", "-c", fits], env={"PATH": path}):
        pytest.skip("setup.sh would download a Python")
    said = script(root, "bash", "source/setup.sh", PATH=path, AUTOGRADER_TORCH_INDEX="")
    assert "The autograder is ready" in said
    with (root / "source/lib/gptcourse/sandbox/isolation/confinement.py").open("a") as confinement:
        confinement.write("def refuse(*_): raise OSError\n")
        confinement.write("landlock.restrict_files = seccomp.install_filter = refuse\n")
    with tempfile.TemporaryDirectory() as temporary:
        Path(temporary).chmod(0o1777)
        upload = shutil.copy(later.course / ZIP, Path(temporary, "autograder.zip"))
        two = answered(later, FOREVER, LayerNorm=trying(root, upload))
        files = {FILE: two, "3.ipynb": worked(THREE)}
        results, printed = autograde(root, files, TMPDIR=temporary)
    assert "runs as the user nobody" in printed and "NOT ISOLATED here: the network" in printed
    assert list(scores(results).values()) == [1, 3, 0, 2, 1, 2, 3]
    assert "opened ['data', 'scratch']." in prose(results["tests"][2])
    assert "ran for more than 15 s" in prose(results)


@pytest.mark.slow
def test_an_installed_wheel_writes_the_same_zip(later, tmp_path):
    assert run("--wheel", "--no-isolation", "-o", tmp_path, ROOT, module="build").returncode == 0
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path / "site", "zip")
    for name in ("setup.sh", "run_autograder"):  # As git may check them out on Windows.
        path = tmp_path / "site" / "gptcourse" / "grading" / "gradescope" / name
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    (tmp_path / "site" / "gptref" / "from_the_wheel.py").touch()
    options = "--course", later.course, "--assignment", "Week 2", "--gradescope"
    with zipfile.ZipFile(later.course / ZIP) as archive:
        before = {name: archive.read(name) for name in archive.namelist()}
    assert run("release", *options, PYTHONPATH=str(tmp_path / "site")).returncode == 0
    with zipfile.ZipFile(later.course / ZIP) as archive:
        after = {name: archive.read(name) for name in archive.namelist()}
    assert after == before | {"lib/gptref/from_the_wheel.py": b""}
