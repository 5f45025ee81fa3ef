"""Gathering the site's pages, building them, and putting the result in place."""

import io
import shutil
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from gptcourse.authoring.site import chapter_pages, executing, manual_pages
from gptcourse.files import write_whole
from gptref import CourseError

NEEDED = ["sphinx", "furo", "myst_parser", "ziamath"]
STATIC = Path(__file__).with_name("static")
LISTING = ".gptcourse-site"  # The files that a build wrote, and that the next may replace.
SETTINGS = {
    "project": "gptcourse",
    "html_title": "gptcourse",
    "extensions": ["myst_parser", "gptcourse.authoring.site.formulas"],
    "myst_enable_extensions": ["dollarmath"],
    "myst_heading_anchors": 4,
    "myst_update_mathjax": False,
    "smartquotes": False,
    "highlight_language": "text",
    "html_math_renderer": "mathml",
    "html_theme": "furo",
    "html_static_path": ["_static"],
    "html_css_files": ["site.css"],
    "html_js_files": ["site.js"],
    "html_favicon": "_static/icon.svg",
    "html_copy_source": False,
    "html_show_copyright": False,
    "html_use_index": False,
    "suppress_warnings": ["myst.header", "misc.highlighting_failure"],
}


def build_site(out: Path, chapters: list[str]) -> Iterator[str]:
    """Says what it is doing as it goes, since running every chapter takes minutes."""
    if missing := [name for name in NEEDED if not find_spec(name)]:
        raise CourseError(
            f"`site` needs {', '.join(missing)}. In the course's folder, run "
            '`python course.py site`, or `pip install ".[site]"`.'
        )
    if out.is_dir() and not (out / LISTING).exists() and _visible(out):
        raise CourseError(f"{out} holds other files, which might be lost. Name a new folder.")
    from gptcourse.authoring.site import formulas, recording

    out.mkdir(parents=True, exist_ok=True)
    # Beside the site, from where a gptcourse-models folder is found as it is from a notebook.
    with tempfile.TemporaryDirectory(prefix=".building-", dir=out) as scratch:
        source, built = Path(scratch, "source"), Path(scratch, "built")
        shutil.copytree(STATIC, source / "_static")
        yield "Recording the explorer."
        for name, content in [*recording.files(), formulas.font()]:
            write_whole(source / "_static" / name, content)
        for name in chapters:
            if not executing.is_kept(name):
                yield f"Running {name}."
            notebook = executing.executed(name, Path(scratch, "work"))
            for path, content in chapter_pages.files(name, notebook):
                write_whole(source / path, content)
        for path, content in manual_pages.files(chapters):
            write_whole(source / path, content)
        _run_sphinx(source, built, Path(scratch, "doctrees"))
        _move_in(built, out)
    yield f"Built the site. Open {out / 'index.html'}, or put the folder on any web server."


def _visible(folder: Path) -> list[Path]:
    """A fresh clone of a pages branch holds only .git."""
    return [path for path in folder.iterdir() if not path.name.startswith(".")]


def _run_sphinx(source: Path, built: Path, doctrees: Path) -> None:
    from sphinx.application import Sphinx
    from sphinx.util.docutils import docutils_namespace

    warnings = io.StringIO()
    with docutils_namespace():
        Sphinx(source, None, built, doctrees, "html", dict(SETTINGS), None, warnings).build()
    if warnings.getvalue():
        problems = warnings.getvalue().replace(f"{source.resolve()}/", "")
        raise CourseError(f"Mend these in the chapters or the manual, and build again:\n{problems}")


def _move_in(built: Path, out: Path) -> None:
    """Files that somebody has added to the site, such as CNAME, stay."""
    (built / ".nojekyll").touch()  # Or GitHub Pages hides _static.
    listing = out / LISTING
    old = set(listing.read_text("utf-8").splitlines()) if listing.exists() else set()
    new = {path.relative_to(built).as_posix() for path in built.rglob("*") if path.is_file()}
    write_whole(listing, "\n".join(sorted(old | new)).encode())
    shutil.copytree(built, out, dirs_exist_ok=True)
    for path in list(out.rglob("*")):
        if path.relative_to(out).as_posix() in old - new:
            path.unlink()
    write_whole(listing, "\n".join(sorted(new)).encode())
