"""Decoding text, writing files atomically, and locking a folder against a second run.

An atomic write goes to a temporary file, which is then renamed. So a command that is interrupted
leaves the old file or the new one, and never half of either. Missing folders are created.
"""

import errno
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bs4 import UnicodeDammit
from filelock import FileLock, Timeout

from gptcourse import errors

# Seconds to wait before each new try at replacing a file that another program has open.
RETRY_PAUSES = (0.05, 0.2, 0.5, 1)


def decoded(content: bytes) -> str:
    """Return the text of a file in UTF-8, in UTF-16 with a byte order mark, or in Windows-1252."""
    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


@contextmanager
def in_one_step(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, and rename it to `path` when the block ends.

    If the block raises, the temporary file is removed and `path` is left as it was.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        _replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _replace(partial: Path, path: Path) -> None:
    """Rename a file over another. Windows refuses that while any program has either one open.

    A virus scanner or OneDrive opens each new file for a moment, so this waits and tries again.
    """
    if sys.platform != "win32":
        partial.replace(path)
        return
    for pause in (0, *RETRY_PAUSES):
        time.sleep(pause)
        with suppress(PermissionError):
            partial.replace(path)
            return
    reason = "it is open in another program, or is read-only. Close it, and run this again"
    raise PermissionError(errno.EACCES, reason, str(path))


def write_whole(path: Path, content: bytes) -> None:
    """Create or replace a file atomically."""
    with in_one_step(path) as partial:
        partial.write_bytes(content)


def write_if_changed(path: Path, content: bytes) -> bool:
    """Write a file atomically, unless it has this content already. Return whether it wrote."""
    if path.exists() and path.read_bytes() == content:
        return False
    write_whole(path, content)
    return True


def write_if_absent(path: Path, content: bytes) -> bool:
    """Create a file atomically, unless a file or a link has its name. Return whether it wrote."""
    if os.path.lexists(path):
        return False
    write_whole(path, content)
    return True


def append_whole(path: Path, content: bytes) -> None:
    """Append to a file atomically, by rewriting all of it. A missing file is created."""
    old_content = path.read_bytes() if path.exists() else b""
    write_whole(path, old_content + content)


def copy_whole(source: Path, path: Path) -> None:
    """Copy the file `source` to `path` atomically, replacing any file that is there."""
    with in_one_step(path) as partial:
        shutil.copyfile(source, partial)


def replace_keeping_old(path: Path, content: bytes) -> Path | None:
    """Write a file atomically, after copying the old one into backups/ beside it.

    Returns the backup's path, or None if there was no old file or it had the same content.
    """
    backup = None
    if path.exists() and path.read_bytes() != content:
        backup = _find_free_backup_path(path)
        copy_whole(path, backup)
    write_whole(path, content)
    return backup


def _find_free_backup_path(path: Path) -> Path:
    """Return the first that is unused of "backups/NAME-1.ipynb", "backups/NAME-2.ipynb", ..."""
    number = 1
    while True:
        backup = path.parent / "backups" / f"{path.stem}-{number}{path.suffix}"
        if not os.path.lexists(backup):
            return backup
        number += 1


@contextmanager
def exclusive(lock_file: Path, refusal: str) -> Iterator[None]:
    """Hold a file lock during the block. If another process has it, raise CourseError(refusal).

    The operating system releases the lock of a process that is killed, so none is left stale.
    """
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(lock_file, timeout=0).acquire()
    except Timeout:
        raise errors.CourseError(refusal) from None
    with lock:
        yield
