"""A handout's data files, when the instructor corrects them."""

import json
import zipfile

import nbformat
import pytest

from support import chapter, invoke

NAME = "02_layernorm"


@pytest.fixture
def work(tmp_path):
    return tmp_path / "work"


@pytest.fixture(params=["data.csv", "tables/data.csv"])
def data(request, work):
    return work / request.param


@pytest.fixture
def take(tmp_path, work, data):
    def take(content):
        """Take a handout whose data file has this content."""
        with zipfile.ZipFile(tmp_path / "handout.zip", "w") as archive:
            archive.writestr(f"{NAME}.ipynb", nbformat.writes(chapter(NAME, "chapters")))
            archive.writestr(data.relative_to(work).as_posix(), content)
        return invoke("start", work, "--no-lab", "--handout", tmp_path / "handout.zip").output

    return take


def test_an_unchanged_file_is_updated(take, work, data):
    take("first")
    output = take("corrected")
    assert data.read_text() == "corrected"
    assert "data.csv, which you had not changed" in output and "Kept" not in output
    assert [old.read_text() for old in (work / "backups").rglob("*.csv")] == ["first"]


def test_a_changed_file_is_kept_until_the_change_is_undone(take, work, data):
    take("first")
    data.write_text("mine")
    for content in ("first", "second", "third"):
        output = take(content)
        copy = work / "from-handout" / data.relative_to(work)
        assert data.read_text() == "mine" and copy.read_text() == content
        assert "Kept your own" in output and str(copy) in output
    data.write_text("first")
    take("fourth")
    assert data.read_text() == "fourth"


@pytest.mark.parametrize("record", [None, "{", '{"format": 1, "files": []}'])
def test_without_a_usable_record_a_file_is_kept_until_it_matches(take, work, data, record):
    take("first")
    path = work / ".handouts" / "data-files.json"
    if record is None:
        path.unlink()
    else:
        path.write_text(record)
    for _ in range(2):  # The first run must not record the learner's file as handed out.
        assert "Kept your own" in take("second") and data.read_text() == "first"
    data.write_text("second")
    take("third")
    assert data.read_text() == "third"


def test_a_record_in_a_newer_format_is_left_alone(take, work, data):
    take("first")
    path = work / ".handouts" / "data-files.json"
    assert json.loads(path.read_text())["format"] == 1
    path.write_text('{"format": 2}')
    assert "newer version of the course" in take("second")
    assert data.read_text() == "first" and path.read_text() == '{"format": 2}'
