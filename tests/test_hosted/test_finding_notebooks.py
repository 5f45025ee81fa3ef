"""Answers carry forward where the kernel's folder is not the notebook's."""

import json
import sys
import tomllib
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

from gptcheck import earlier_answers
from gptcheck.notebooks import assembling, hosts
from gptcourse.learner import doctor
from gptref import CourseError
from gptviz import good_answer
from support import HERE, ROOT, chapter, save

WELCOME, EMBEDDINGS = "00_welcome", "01_embeddings"


@pytest.fixture(autouse=True)
def kernels_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(hosts, "COLABS_FOLDER", tmp_path)
    for variable in ("JPY_SESSION_NAME", "COLAB_RELEASE_TAG"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(
        assembling, "run_in_worker", lambda task, *arguments: task(HERE, *arguments)
    )


@pytest.fixture
def colab(monkeypatch):
    monkeypatch.setenv("COLAB_RELEASE_TAG", "test")


@pytest.fixture
def set_up(capsys):
    """What the second chapter's set-up cell says."""

    def said():
        exec("run(name)", {"run": earlier_answers, "name": EMBEDDINGS})
        return capsys.readouterr().out

    return said


def solve(folder, name=WELCOME):
    return save(chapter(name), folder / f"{name}.ipynb")


@pytest.mark.parametrize("name", hosts.DRIVE_FOLDERS)
def test_colab_says_each_step_until_it_finds_the_answers(name, colab, set_up, tmp_path):
    assert "drive.mount(" in set_up()
    (drive := tmp_path / "drive" / "MyDrive").mkdir(parents=True)
    assert f"keep the chapters in `{drive / 'my-work'}`" in set_up()
    solve(drive / name)
    said = set_up()
    assert f"in `{drive / name}`" in said and ": yours." in said and "reference" not in said
    assert "To use your own" not in said
    solve(tmp_path)
    assert "notebooks here" in set_up()


@pytest.mark.parametrize("to", ["drive", "drive/MyDrive", "drive/MyDrive/a/b", "sample_data"])
def test_drive_is_found_after_cd(to, colab, set_up, tmp_path, monkeypatch):
    (tmp_path / "drive" / "MyDrive").mkdir(parents=True)
    (tmp_path / to).mkdir(parents=True, exist_ok=True)
    monkeypatch.chdir(tmp_path / to)
    work = tmp_path / "drive" / "MyDrive" / "my-work"
    said = set_up()
    assert "mount" not in said and f"keep the chapters in `{work}`" in said
    solve(work)
    assert ": yours." in set_up()


@pytest.mark.parametrize("situation", ["agrees", "refuses", "has uploaded", "is graded"])
def test_colab_asks_for_drive_once_and_only_if_needed(situation, set_up, tmp_path, monkeypatch):
    asked = []

    def mount(place):
        asked.append(place)
        if situation == "refuses":
            raise RuntimeError("credential propagation was unsuccessful")
        solve(Path(place, "MyDrive", "my-work"))

    monkeypatch.setitem(sys.modules, "google.colab", SimpleNamespace())
    monkeypatch.setitem(sys.modules, "google.colab.drive", SimpleNamespace(mount=mount))
    hosts._ask_for_drive.cache_clear()
    if situation == "has uploaded":
        solve(tmp_path)
    if situation == "is graded":
        monkeypatch.setenv("NBGRADER_EXECUTION", "autograde")
    for _ in range(2):
        said = set_up()
        assert ("Drive is not connected" in said) == (situation == "refuses")
        assert (": yours." in said) == (situation in ("agrees", "has uploaded"))
    assert asked == ([str(tmp_path / "drive")] if situation in ("agrees", "refuses") else [])


def test_drive_is_not_searched_off_colab(set_up, tmp_path):
    solve(tmp_path / "drive" / "MyDrive" / "my-work")
    said = set_up()
    assert ": yours" not in said and f"keep the chapters in `{tmp_path}`" in said


def test_vs_code_names_the_notebook(set_up, tmp_path, monkeypatch, capsys):
    solve(tmp_path / "work")
    opened = save(chapter(EMBEDDINGS), tmp_path / "work" / "renamed.ipynb")
    shell = SimpleNamespace(user_ns={"__vsc_ipynb_file__": str(opened)})
    monkeypatch.setattr(hosts, "get_ipython", lambda: shell)
    assert ": yours." in set_up()
    good_answer(EMBEDDINGS)
    assert "makes these points" in capsys.readouterr().out


def test_nbgraders_exchange_gives_each_chapter_a_folder(set_up, tmp_path, monkeypatch):
    solve(tmp_path / WELCOME)
    monkeypatch.chdir(solve(tmp_path / "elsewhere", EMBEDDINGS).parent)
    assert ": yours" not in set_up()
    monkeypatch.chdir(solve(tmp_path / EMBEDDINGS, EMBEDDINGS).parent)
    assert ": yours." in set_up()


def test_a_good_answers_points_come_from_colabs_page_or_from_drive(tmp_path, monkeypatch, capsys):
    page = SimpleNamespace(blocking_request=lambda *_, **__: None)  # As when it times out.
    monkeypatch.setitem(sys.modules, "google.colab", SimpleNamespace())
    monkeypatch.setitem(sys.modules, "google.colab._message", page)
    with pytest.raises(CourseError, match="mount Google Drive"):
        good_answer(WELCOME)
    save(chapter(WELCOME, "chapters"), tmp_path / "drive/MyDrive/my-work" / f"{WELCOME}.ipynb")
    with pytest.raises(CourseError, match="no written answer yet"):
        good_answer(WELCOME)
    shown = json.loads((ROOT / "solutions" / f"{WELCOME}.ipynb").read_bytes())
    page.blocking_request = lambda *_, **__: {"ipynb": shown}
    good_answer(WELCOME)
    assert "makes these points" in capsys.readouterr().out


def test_the_ranges_admit_colabs_versions_and_the_chapters_need_no_other_package():
    lines = Path(__file__).with_name("colab.txt").read_text().splitlines()
    colabs = dict(line.split("==") for line in lines if line[0] != "#")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    needed = {each.name: each.specifier for each in map(Requirement, project["dependencies"])}
    assert needed.keys() - colabs.keys() <= doctor.BEYOND_THE_CHAPTERS.keys()
    assert [name for name in needed.keys() & colabs if colabs[name] not in needed[name]] == []


def test_doctor_asks_for_no_extra_and_on_colab_for_nothing_that_does_harm(monkeypatch):
    listed = ['absent; extra == "site"', "nbgrader>=99", "also-absent"]
    monkeypatch.setattr(metadata, "requires", lambda _: listed)
    note, problem = doctor.CHECKS["packages"]()
    assert note.state == "note" and "instructor" in note.text and "pip install" in note.fix
    assert problem.state == "problem" and problem.text == "also-absent is missing"
    monkeypatch.setenv("COLAB_RELEASE_TAG", "test")
    assert not next(doctor.CHECKS["packages"]()).fix
