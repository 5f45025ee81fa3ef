"""Students whose names Windows, or the machine's locale, will not take as folder names."""

import os
import sys

import pytest

from gptcourse.grading.common.file_names import usable_filename
from gptcourse.notebook.archives import folder_files
from support import run
from terms import TWO, fill, worked

DEVICES = ["aux", "CON", "nul.txt", "COM1", "lpt9.a.b", "prn .x", "com²", "conin$"]
NO_UTF8 = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


@pytest.mark.parametrize("name", DEVICES)
def test_a_device_name_is_changed_before_its_first_dot(name):
    assert usable_filename(name).startswith(f"_{name}-")


@pytest.mark.parametrize("name", ["auxier", "con_101", "com10", "a.nul", "Connor Doe"])
def test_other_names_stay(name):
    assert usable_filename(name) == name


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot make the old folder.")
def test_marks_that_were_given_under_a_device_name_are_kept(term, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("gptcourse.grading.students.people.usable_filename", lambda name: name)
        term.grade({f"aux/{TWO}.ipynb": worked()})
    term.mark("aux", 1.5)
    term.comment("aux", "Well put.")
    term.grade()
    safe = usable_filename("aux")
    assert term.column() == {"aux": "8.5"} and term.in_gradebook(safe)[1] == 1.5
    assert "Well put." in term.feedback(f"{safe}.html")
    assert not [*term.course.rglob("aux"), *term.course.rglob("aux.*")]


@pytest.mark.kernel
@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere, file names ignore the locale.")
def test_a_name_that_the_locale_cannot_spell(term):
    def command(*arguments):
        result = run(*arguments, "--course", term.course, **NO_UTF8)
        assert result.returncode == 0, result.stderr

    names = ["Łukasz", "Żukasz"]
    command("grade", term.download({f"{n}/{TWO}.ipynb": worked(written=n) for n in names}))
    sheet = term.folder / "marks.csv"
    command("mark", "--sheet", sheet)
    command("mark", "--read", fill(sheet, Łukasz="2", Żukasz="1"))
    assert term.column() == {"Łukasz": "9", "Żukasz": "8"}
    assert len(list(term.course.glob("feedback/_ukasz-*.html"))) == 2
    term.grade()  # In UTF-8 again.
    assert term.column() == {"Łukasz": "9", "Żukasz": "8"}


@pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere, file names are always Unicode.")
def test_folders_that_were_named_under_latin_1_stay_apart(tmp_path):
    for name in ("René", "Renè"):
        (tmp_path / os.fsdecode(name.encode("latin-1"))).touch()
    assert {file.label for file in folder_files(tmp_path, tmp_path / "course")} == {"René", "Renè"}
