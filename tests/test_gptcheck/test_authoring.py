import os
import re
import shutil

import pytest

from support import ROOT, run

FOLDERS = ("solutions", "grader", "widgets")


@pytest.mark.kernel
def test_the_authors_guide_adds_an_exercise_by_editing_four_files(tmp_path):
    """Follow the guide in a copy of the checkout: each block says which file it is added to."""
    for folder in (*FOLDERS, "tests", "chapters"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    guide = (ROOT / "docs" / "authors.md").read_text("utf-8")
    blocks = re.findall(r"```python\n# (\S+\.py)\n(.*?)```", guide, re.DOTALL)
    assert len({name for name, _ in blocks if (ROOT / name).exists()}) == 4
    for name, code in blocks:
        with (tmp_path / name).open("a", encoding="utf-8") as file:
            file.write(f"\n{code}")
    there = {"cwd": tmp_path, "PYTHONPATH": os.pathsep.join(str(tmp_path / f) for f in FOLDERS)}

    shown = run(module="try_it", **there)
    assert shown.stdout.strip() and f"```text\n{shown.stdout}```" in guide, shown
    assert run("build", **there).returncode == 0
    built = (tmp_path / "chapters" / "03_feed_forward.ipynb").read_text("utf-8")
    assert "def silu(" in built and "check-silu" in built and "sigmoid(x)" not in built
    assert "7 of 7" in run("check", "solutions/03_feed_forward.ipynb", **there).stdout

    # The tests that follow from the new files, and all those that hold lists and counts.
    wanted = "silu or test_sources or test_architecture or every_e or listed_id or the_list"
    folders = [
        "tests/test_gptcheck",
        "tests/test_chapters/test_sources.py",
        "tests/test_architecture.py",
    ]
    tested = run("-v", "-n", "0", "-k", wanted, *folders, module="pytest", **there)
    assert tested.returncode == 0, tested.stdout
    assert "test_a_wrong_answer_is_told_its_cause[silu:" in tested.stdout
