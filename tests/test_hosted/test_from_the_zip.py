"""A newcomer's way, from the website's front page to a first check that passes."""

import os
import subprocess
import sys
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect

from lab import browsing, serving
from newcomer import python_without_the_course
from support import run

pytestmark = pytest.mark.slow

ROW_MEANS = "def row_means(x):\n    return x.mean(dim=-1, keepdim=True)"


@pytest.fixture
def site(tmp_path, downloads):
    """Set SITE to a folder that holds a site, to use that and not build one."""
    if "SITE" in os.environ:
        return Path(os.environ["SITE"])
    result = run("site", "--out", tmp_path / "site", "--chapters", "00")
    assert result.returncode == 0, result.stderr
    return tmp_path / "site"


def download_and_unzip(site, chromium, folder):
    """Follow the site's buttons. Return the lines that its page says the terminal will show."""
    handler = partial(SimpleHTTPRequestHandler, directory=site)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/"
        with browsing(chromium, address, notebook=False) as browser:
            article = browser.page.locator("article")
            article.get_by_role("link", name="Get the course").click()
            with browser.page.expect_download() as download:
                article.get_by_role("link", name="Download the course").click()
            with zipfile.ZipFile(download.value.path()) as archive:
                archive.extractall(folder)
            promised = article.locator("#what-you-will-see pre").inner_text().splitlines()
        server.shutdown()
    return promised


def test_the_sites_zip_starts_and_a_first_check_passes(site, chromium, tmp_path, monkeypatch):
    copied, opening = download_and_unzip(site, chromium, tmp_path)
    course = tmp_path / "gptcourse"

    # To save some GB, .venv borrows its packages. pip fetches only those whose versions differ.
    python_without_the_course(course / ".venv")
    jupyter_data = Path(sys.prefix, "share", "jupyter")
    variables = {
        "PYTHONPATH": "",
        "JUPYTER_PATH": jupyter_data,
        "JUPYTERLAB_DIR": jupyter_data / "lab",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))

    command = [sys.executable, "course.py", "start", "--no-lab"]
    started = subprocess.run(command, cwd=course, capture_output=True, encoding="utf-8")
    assert started.returncode == 0 and copied in started.stdout, started.stdout + started.stderr

    with (
        serving(tmp_path, [course / "course.py", "start", course / "my-work"]) as address,
        browsing(chromium, address) as lab,
    ):
        lab.run("earlier_answers(")
        expect(lab.run("def row_means(", f"{ROW_MEANS}\nprint(viz.__file__)")).to_contain_text(
            str(course)
        )
        expect(lab.run('check("row_means"')).to_contain_text("passes")
    assert opening in (tmp_path / "lab.log").read_text()
