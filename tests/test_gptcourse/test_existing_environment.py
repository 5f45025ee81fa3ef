"""What course.py does with a .venv that it finds."""

import io
import runpy
import shutil
import subprocess
import sys
import venv
from types import SimpleNamespace

import pytest

from support import ROOT

pytestmark = pytest.mark.kernel


@pytest.fixture
def course(tmp_path):
    """The launcher, in a folder that has a working .venv with no pip, as `uv venv` makes."""
    venv.create(tmp_path / ".venv", symlinks=sys.platform != "win32")
    (tmp_path / ".venv" / "precious").touch()
    return SimpleNamespace(**runpy.run_path(shutil.copy(ROOT / "course.py", tmp_path)))


def type_in(monkeypatch, text, is_terminal=True):
    stdin = io.StringIO(text)
    stdin.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stdin", stdin)


def site_packages(course):
    return next(course.VENV.rglob("site-packages"))


def break_python(course):
    course.PYTHON.unlink()


def make_python_too_old(course):
    (site_packages(course) / "old.pth").write_text("import sys; sys.version_info = (3, 9, 0)\n")


def make_our_own_too_old(course):
    course.MADE_HERE.touch()
    make_python_too_old(course)


def make_it_another_systems(course):
    (course.VENV / "made-by-course-py-on-elsewhere").touch()
    break_python(course)


def test_a_working_environment_without_pip_is_kept_and_given_pip(course):
    course.prepare_environment()
    assert (course.VENV / "precious").exists()
    subprocess.run([course.PYTHON, "-c", "import pip"], check=True)


def test_an_environment_is_kept_even_if_pip_cannot_be_added(course, monkeypatch):
    (site_packages(course) / "a.pth").write_text("import sys; sys.modules['ensurepip'] = None\n")
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(course.ROOT))
    with pytest.raises(SystemExit, match="Could not add pip"):
        course.prepare_environment()
    assert (course.VENV / "precious").exists()


@pytest.mark.parametrize(
    "spoil", [break_python, make_python_too_old, make_our_own_too_old, make_it_another_systems]
)
def test_an_unusable_environment_is_deleted_only_after_a_yes(course, spoil, monkeypatch):
    spoil(course)
    for text, is_terminal in [("\n", True), ("n\n", True), ("", True), ("y\n", False)]:
        type_in(monkeypatch, text, is_terminal)
        with pytest.raises(SystemExit, match="Nothing was changed"):
            course.remove_environment()
        assert (course.VENV / "precious").exists()
    type_in(monkeypatch, "y\n")
    course.remove_environment()
    assert not course.VENV.exists()


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege there")
def test_replacing_a_link_leaves_the_environment_that_it_points_to(course, monkeypatch):
    break_python(course)
    elsewhere = course.VENV.rename(course.ROOT / "elsewhere")
    course.VENV.symlink_to(elsewhere)
    type_in(monkeypatch, "yes\n")
    course.remove_environment()
    assert (elsewhere / "precious").exists() and not course.VENV.is_symlink()
