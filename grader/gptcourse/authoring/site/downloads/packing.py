"""Making the zip, the wheel and the single chapters. The same course gives the same bytes."""

import io
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

from gptcourse.authoring.setup_cell import address_notebook
from gptcourse.files import write_whole

FOLDER = "downloads"  # Within the site.
ZIP_NAME = "gptcourse.zip"
TOP_FOLDER = "gptcourse"  # What the zip unpacks to.
FIXED_TIME = (2020, 2, 2, 0, 0, 0)
UNIX = 3  # The zip format's number for the system whose permissions a file has.
ORDINARY_FILE = 0o100644


@dataclass
class Downloads:
    """The content of each download."""

    course_zip: bytes
    wheel_name: str
    wheel: bytes
    chapters: dict[str, bytes]  # The learner's notebooks, by file name.

    def write_into(self, site: Path) -> None:
        files = {ZIP_NAME: self.course_zip, self.wheel_name: self.wheel, **self.chapters}
        for name, content in files.items():
            write_whole(site / FOLDER / name, content)


def pack_downloads(files: dict[str, Path], website: str) -> Downloads:
    """Return the downloads, in which every notebook has the address `website`. That may be ""."""
    contents = {}
    chapters = {}
    for name, path in files.items():
        contents[name] = path.read_bytes()
        if path.suffix == ".ipynb":
            contents[name] = address_notebook(contents[name], website)
        if name.startswith("chapters/"):
            chapters[path.name] = contents[name]
    wheel_name, wheel = _build_wheel(contents)
    return Downloads(_build_zip(contents), wheel_name, wheel, chapters)


def _build_zip(contents: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in contents.items():
            entry = zipfile.ZipInfo(f"{TOP_FOLDER}/{name}", FIXED_TIME)
            entry.create_system = UNIX
            entry.external_attr = ORDINARY_FILE << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _build_wheel(contents: dict[str, bytes]) -> tuple[str, bytes]:
    """Return the name and the content of a wheel that is built from these files and no others."""
    from hatchling.builders.wheel import WheelBuilder  # Only the `site` extra installs it.

    with tempfile.TemporaryDirectory() as scratch:
        project = Path(scratch, TOP_FOLDER)
        for name, content in contents.items():
            write_whole(project / name, content)
        (built,) = WheelBuilder(str(project)).build(directory=scratch, versions=["standard"])
        return Path(built).name, Path(built).read_bytes()
