"""course.py, on a tiny project with nothing to download."""

import shutil
import subprocess
import sys

import pytest

from support import ROOT

pytestmark = pytest.mark.kernel


def test_the_environment_is_made_kept_and_mended(tmp_path):
    shutil.copy(ROOT / "course.py", tmp_path)
    (tmp_path / "pyproject.toml").write_text("")
    (tmp_path / "requirements.txt").write_text("pip")
    (tmp_path / "gptcourse.py").write_text(
        "import sys; print(sys.prefix, sys.argv[1:]); sys.exit(3)"
    )

    def installs():
        command = [sys.executable, "course.py", "start", "a b"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 3
        assert result.stdout == f"{tmp_path / '.venv'} ['start', 'a b']\n"
        return "Installing" in result.stderr

    def as_an_unfit_python():
        program = "import course, sys; sys.version_info = (3, 99); course.main(['start'])"
        command = [sys.executable, "-B", "-c", program]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr

    assert "no torch for Python 3.99" in as_an_unfit_python()
    assert not (tmp_path / ".venv").exists()
    assert installs() and not installs()

    # An environment that will do is kept, whichever Python asks.
    (kept := tmp_path / ".venv" / "kept").touch()
    (tmp_path / "requirements.txt").write_text("--no-index\nabsent")
    said = as_an_unfit_python()
    assert "No matching distribution" in said and "no release that fits" in said
    (tmp_path / "requirements.txt").write_text("pip>=1")
    assert installs() and kept.exists()
    for path in (tmp_path / ".venv").glob("*/python*"):
        path.unlink() if path.is_symlink() or path.is_file() else shutil.rmtree(path)
    assert installs() and not installs()
