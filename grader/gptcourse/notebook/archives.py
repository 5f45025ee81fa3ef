"""The files in a folder or a zip. A zip is read in place, and never unpacked to disk."""

import io
import os
import re
import time
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from gptcourse.files import decoded

MB = 1_000_000
LARGEST_FILE = 200 * MB
CLUTTER = ("__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini")


class Unreadable(Exception):
    """A file cannot be graded. The message says why."""


@dataclass(frozen=True)
class ZipLimits:
    files: int
    size: int


DOWNLOAD = ZipLimits(files=50_000, size=10_000 * MB)
STUDENTS_ZIP = ZipLimits(files=500, size=LARGEST_FILE)


@dataclass(frozen=True, slots=True, eq=False)
class File:
    parts: tuple[str, ...]
    read: Callable[[], bytes]  # Raises Unreadable.
    modified: float = 0
    size: int = 0  # Known for a file in a zip.

    @property
    def label(self) -> str:
        return "/".join(self.parts)

    @property
    def is_clutter(self) -> bool:
        """Whether a system or an editor left it behind, as Jupyter does its checkpoints."""
        return any(part.startswith(".") or part in CLUTTER for part in self.parts)


def folder_files(folder: Path, leave_out: Path) -> Iterator[File]:
    """Every file below a folder, but for those in `leave_out`. Links are never followed."""
    for root, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if Path(root, name).resolve() != leave_out)
        for name in sorted(names) + [name for name in folders if Path(root, name).is_symlink()]:
            path = Path(root, name)
            # Going by a name's bytes makes it the same under every locale.
            parts = (decoded(os.fsencode(part)) for part in path.relative_to(folder).parts)
            yield File(tuple(parts), partial(read_file, path), path.lstat().st_mtime)


def read_file(path: Path) -> bytes:
    """The content of an ordinary file that is within the size limit."""
    try:
        if path.is_symlink() or not path.is_file():
            raise Unreadable("it is a link, not a file")
        _check_size(path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise Unreadable(f"it cannot be opened: {error.strerror}") from None


def _check_size(size: int) -> None:
    if size > LARGEST_FILE:
        raise Unreadable(f"it is larger than {LARGEST_FILE // MB} MB")


def zip_files(source: Path | IO[bytes], limits: ZipLimits) -> list[File]:
    """Every file in a zip, judged by the zip's index before anything is read."""
    try:
        archive = zipfile.ZipFile(source)
    except (PermissionError, FileNotFoundError):
        raise
    except Exception:  # Damage shows as whatever error the decoder that meets it has.
        raise Unreadable("it is not a whole zip file") from None
    members = [member for member in archive.infolist() if not member.is_dir()]
    if len(members) > limits.files:
        raise Unreadable(f"the zip holds more than {limits.files:,} files")
    if sum(member.file_size for member in members) > limits.size:
        raise Unreadable(f"the zip unpacks to more than {limits.size // MB:,} MB")
    files = []
    for member in members:
        name = _member_name(member).replace("\\", "/")
        if ".." in name.split("/") or re.match(r"/|[A-Za-z]:/", name):
            raise Unreadable(f"the zip has a path that leads outside it, {name[:80]!r}")
        parts = tuple(part for part in name.split("/") if part not in ("", "."))
        modified = time.mktime((*member.date_time, 0, 0, -1))
        read = partial(_read_member, archive, member)
        files.append(File(parts or ("unnamed",), read, modified, member.file_size))
    return files


def _member_name(member: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 names without setting the flag that says so."""
    try:
        return (
            member.filename
            if member.flag_bits & 0x800
            else member.filename.encode("cp437").decode()
        )
    except UnicodeError:
        return member.filename


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    _check_size(member.file_size)
    try:
        with archive.open(member) as stream:
            return stream.read(member.file_size + 1)  # Bounded, in case the index lies.
    except Exception:
        raise Unreadable("it is damaged or locked inside its zip") from None


def files_within(file: File, content: bytes, limits: ZipLimits) -> list[File]:
    """The files in a student's own zip."""
    return [
        File((*file.parts, *inner.parts), inner.read, inner.modified, inner.size)
        for inner in zip_files(io.BytesIO(content), limits)
    ]
