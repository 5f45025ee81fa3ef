"""Where Windows differs from Linux, imitated on any system. tests/windows has the real thing."""

import io
import os
import runpy
import site
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from gptcourse import files, terminal
from gptcourse.cli import main
from gptcourse.grading.formgrader.gradebook import Gradebook
from gptcourse.learner import doctor
from gptcourse.models import generating
from gptcourse.models.guarding import no_training_or_saving
from gptcourse.sandbox import launcher
from gptcourse.sandbox.kernel import student_modules
from support import ROOT

course = SimpleNamespace(**runpy.run_path(str(ROOT / "course.py")))
AWKWARD_NAME = "Zoë Łuk's 東京"  # Windows-1252 lacks some of its letters.
DLL_ERROR = '[WinError 126] Error loading "c10.dll" or one of its dependencies.'


@pytest.mark.parametrize("packages", ["Lib/site-packages", "lib/python3.11/site-packages"])
def test_python_finds_the_course_whatever_encoding_it_reads_in(packages, tmp_path, monkeypatch):
    folders = [str(tmp_path / AWKWARD_NAME / name) for name in ("grader", "widgets")]
    file = tmp_path / packages / "_gptcourse.pth"
    file.parent.mkdir(parents=True)
    file.write_text("\n".join(folders), encoding="utf-8")
    course.write_course_paths_in_ascii(tmp_path)
    course.write_course_paths_in_ascii(tmp_path)  # As after a second install.
    assert file.read_bytes().isascii()
    monkeypatch.setattr(sys, "path", list(sys.path))
    site.addsitedir(str(file.parent))
    assert sys.path[-2:] == folders

    file.write_text("C:\\gptcourse\\grader", encoding="utf-8")  # Editors can follow a plain path.
    course.write_course_paths_in_ascii(tmp_path)
    assert file.read_text(encoding="utf-8") == "C:\\gptcourse\\grader"


def test_pip_can_print_a_path_that_its_encoding_lacks(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    assert course.succeeds(sys.executable, "-c", f"print({AWKWARD_NAME!a})", quiet=True)


def run_as_on_windows(monkeypatch, *arguments):
    """Run a command from `sys.argv`, into a pipe as Windows makes it. Return what that got."""
    pipe = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", newline="\n")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "argv", ["gptcourse", *arguments])
        patch.setattr(sys, "stdout", pipe)
        patch.setattr(sys, "stderr", pipe)
        patch.setattr("gptcourse.cli.sys", SimpleNamespace(**vars(sys) | {"platform": "win32"}))
        main(standalone_mode=False)
    pipe.flush()
    return pipe.buffer.getvalue()


@pytest.fixture
def echoing_model(monkeypatch):
    monkeypatch.delenv("PYTHONIOENCODING", raising=False)
    monkeypatch.setattr(generating, "TextGenerator", dict)
    monkeypatch.setattr(generating, "generate", lambda prompt, _: print(prompt, end=""))


@pytest.mark.parametrize("prompt", ["~", "It costs $$5", "*", "%PATH% $PATH", AWKWARD_NAME])
def test_a_prompt_is_read_and_piped_as_it_was_typed(prompt, echoing_model, monkeypatch):
    assert run_as_on_windows(monkeypatch, "generate", prompt) == prompt.encode()


def test_an_encoding_that_the_user_chose_is_kept(echoing_model, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    assert run_as_on_windows(monkeypatch, "generate", "Zoë Łuk") == b"Zo\xeb ?uk"


def test_only_a_home_folder_and_a_star_are_expanded_in_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("work1.zip", "work[1].zip", "02.ipynb", "03.ipynb"):
        Path(name).touch()
    untouched = ["grade", "work[1].zip", "$$ $PATH", "~$marks.xlsx", "GPT(**config)"]
    assert terminal.expand_paths(untouched) == untouched
    assert terminal.expand_paths(["check", "*.ipynb"]) == ["check", "02.ipynb", "03.ipynb"]
    assert terminal.expand_paths(["grade", "work[1]*"]) == ["grade", "work[1].zip"]
    assert Path(terminal.expand_paths(["start", "~/work"])[1]) == Path.home() / "work"


@pytest.mark.parametrize("refusals", [2, 100])
def test_a_file_that_is_open_elsewhere_is_waited_for_and_then_named(
    refusals, tmp_path, monkeypatch
):
    path = tmp_path / "report.html"
    path.write_bytes(b"old")
    tries = []

    def replace_unless_open(source, target):
        tries.append(target)
        if len(tries) <= refusals:
            raise PermissionError(13, "Access is denied", str(source))
        os.replace(source, target)  # noqa: PTH105 (This stands in for Path's.)

    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(files, "RETRY_PAUSES", (0, 0, 0))
    monkeypatch.setattr(Path, "replace", replace_unless_open)
    if refusals == 2:
        files.write_whole(path, b"new")
        assert path.read_bytes() == b"new"
    else:
        with pytest.raises(PermissionError, match="open in another program") as error:
            files.write_whole(path, b"new")
        assert error.value.filename == str(path) and path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_grading_kernel_gets_the_path_only_on_windows(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "secret")
    for system in ("win32", "linux"):
        monkeypatch.setattr(launcher, "sys", SimpleNamespace(platform=system))
        variables = launcher.LAUNCHER._build_environment("home")
        assert ("PATH" in variables) == (system == "win32")
        assert "HF_TOKEN" not in variables


def test_a_dll_that_does_not_load_leads_to_visual_cpp(monkeypatch):
    def import_torch(**_options):
        error = OSError(DLL_ERROR)
        error.winerror = 126
        raise error

    monkeypatch.setattr(generating, "TextGenerator", import_torch)
    with pytest.raises(SystemExit, match="c10.dll.*doctor"):
        main(["generate", "Hello"])

    failure = subprocess.CompletedProcess([], 1, "", f"OSError: {DLL_ERROR}")
    monkeypatch.setattr(doctor.subprocess, "run", lambda *_, **__: failure)
    *_, finding = doctor.CHECKS["packages"]()
    assert finding.state == "problem" and "Visual C++" in finding.fix


@pytest.mark.parametrize("make", [tempfile.TemporaryFile, tempfile.NamedTemporaryFile])
def test_an_audited_script_may_use_a_temporary_file(make, tmp_path):
    with no_training_or_saving(), make(dir=tmp_path) as file:
        assert file.write(b"notes") == 5


def test_a_gradebook_is_made_without_writing_a_path_to_a_file(monkeypatch):
    monkeypatch.delattr("nbgrader.dbutil.write_alembic_ini")
    book = Gradebook("sqlite:///:memory:", "course").book
    version = book.db.connection().exec_driver_sql("SELECT * FROM alembic_version").scalar()
    book.close()
    assert int(version, 16)


def test_a_students_folder_may_share_its_name_with_one_beside_python(tmp_path, monkeypatch):
    (tmp_path / "Python" / "lib").mkdir(parents=True)
    monkeypatch.syspath_prepend(tmp_path / "Python")
    assert not student_modules._is_library("lib", tmp_path / "scratch")
    assert student_modules._is_library("mpl_toolkits", tmp_path / "scratch")  # A plain folder too.
