"""Windows's own Python and wheels, run on Linux by Wine.

    python tests/windows/wine.py                 sets them up, in a cache folder
    python tests/windows/wine.py test --quick    then runs `python course.py test --quick` there

Run it with the Python of .venv, which has uv. Each step is done once, so a set-up that was
interrupted goes on where it stopped. Set WINE_CACHE to choose the folder.
"""

import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from collections.abc import Callable
from pathlib import Path

from packaging.utils import canonicalize_name, parse_wheel_filename

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("WINE_CACHE") or Path.home() / ".cache" / "gptcourse-wine").resolve()
PREFIX = CACHE / "prefix"
DRIVE_C = PREFIX / "drive_c"
PYTHON = DRIVE_C / "Python" / "python.exe"
WHEELS = DRIVE_C / "wheels"
PINS = CACHE / "pins.txt"
# It has a space, a letter that Windows-1252 has, and one that it lacks.
HOME = DRIVE_C / "Zoë Łuk"
AUTHOR = "author"  # The copy of the course, in HOME, that has the tests' packages too.
# The oldest that the course supports, which leans most on Windows's own text encoding.
PYTHON_VERSION = "3.11"
UV_FOR_WINDOWS = ["--python-platform", "windows", "--python-version", PYTHON_VERSION]
REQUIREMENTS = ["requirements.txt", "requirements-site.txt", "requirements-test.txt"]
COMPILER = "x86_64-w64-mingw32-gcc"
PROGRAMS = {
    "wine": "on Debian, install the packages wine and wine64",
    COMPILER: "on Debian, install the package gcc-mingw-w64-x86-64-win32",
    "micromamba": "it fetches Windows's Python from conda-forge",
    "git": "it lists the files of the course",
}
# Microsoft's C and C++ libraries come with that Python. Wine's own lack functions that torch calls.
MICROSOFTS_LIBRARIES = ["ucrtbase", "vcruntime140", "vcruntime140_1", "msvcp140"]
# Extensions written in Rust get random numbers from bcryptprimitives.dll, which Wine 8 lacks.
RANDOM_NUMBERS = """
#include <windows.h>
#include <ntsecapi.h>
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) {
    return RtlGenRandom(data, size);
}
"""
# Python runs this as it starts, so it also reaches a kernel that is given no environment.
SITE_CUSTOMIZE = """
import os

# Wine cannot tell torch's OpenMP library how the processor's cores are laid out.
os.environ["KMP_AFFINITY"] = "disabled"
"""


def what_is_missing() -> str:
    """Why this machine cannot run Windows's Python. Empty if it can."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return "Running Windows's Python under Wine needs Linux on x86-64."
    absent = [f"{name} ({hint})" for name, hint in PROGRAMS.items() if not shutil.which(name)]
    if absent:
        return f"Running Windows's Python needs programs that are not on PATH: {'; '.join(absent)}."
    return ""


def windows_path(path: Path) -> str:
    """What a Windows program calls this file. Wine shows the whole of Linux as drive Z."""
    if path.is_relative_to(DRIVE_C):
        return "C:\\" + "\\".join(path.relative_to(DRIVE_C).parts)
    return "Z:" + str(path).replace("/", "\\")


def environment() -> dict[str, str]:
    """The variables for a Windows program. Few of Linux's are passed on, as Windows has none."""
    kept = ("PATH", "HOME", "USER", "OMP_NUM_THREADS")
    return {name: os.environ[name] for name in kept if name in os.environ} | {
        "LANG": "C.UTF-8",  # Wine reads Linux's file names by this. Its programs get Windows-1252.
        "WINEPREFIX": str(PREFIX),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": f"{','.join(MICROSOFTS_LIBRARIES)}=n,b;mscoree,mshtml=",
        "WINEPATH": windows_path(PYTHON.parent),
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": windows_path(WHEELS),
        "PIP_COMPILE": "0",  # Most of the packages' files are never imported.
        "HF_HUB_OFFLINE": "1",
    }


def run(*command: object, text: str = "", **variables: str) -> str:
    """Run a step's command with `text` as its input, and return what it printed."""
    words = list(map(str, command))
    result = subprocess.run(
        words, input=text, env=os.environ | variables, stdout=subprocess.PIPE, encoding="utf-8"
    )
    if result.returncode:
        sys.exit(
            f"{result.stdout}\nThis failed: {' '.join(words)}\nRun the set-up again to resume."
        )
    return result.stdout


def make_prefix() -> None:
    """Make Wine's drive C and its registry, and have it say that it is Windows 10."""
    run("wine", "wineboot", "--init", **environment())
    run("wine", "winecfg", "-v", "win10", **environment())


def install_python() -> None:
    shutil.rmtree(PYTHON.parent, ignore_errors=True)
    where = ["--platform", "win-64", "--prefix", PYTHON.parent]
    channel = ["--override-channels", "--channel", "conda-forge"]
    run("micromamba", "create", "--yes", "--quiet", *where, *channel, f"python={PYTHON_VERSION}")
    # Lay it out as python.org does, so that it needs no `conda activate`.
    for library in (PYTHON.parent / "Library" / "bin").glob("*.dll"):
        if not (PYTHON.parent / library.name).exists():
            shutil.copy(library, PYTHON.parent / "DLLs")


def fill_wines_gaps() -> None:
    library = DRIVE_C / "windows" / "system32" / "bcryptprimitives.dll"
    if not library.exists():
        run(COMPILER, "-shared", "-o", library, "-x", "c", "-", "-ladvapi32", text=RANDOM_NUMBERS)
    (PYTHON.parent / "Lib" / "sitecustomize.py").write_text(SITE_CUSTOMIZE, encoding="utf-8")


def wanted_packages() -> str:
    """All that course.py asks pip for, and what pip needs in order to install the course itself."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    lines = [*project["project"]["dependencies"], *project["build-system"]["requires"], "editables"]
    for name in REQUIREMENTS:
        lines += (ROOT / name).read_text("utf-8").splitlines()
    return "\n".join(line for line in lines if not line.startswith(("#", "-e")))


def download_wheels() -> None:
    # uv chooses the packages, because pip would choose those that Linux needs.
    choose = ["uv", "pip", "compile", "-", "--quiet", *UV_FOR_WINDOWS]
    PINS.write_text(run(sys.executable, "-m", *choose, text=wanted_packages()), encoding="utf-8")
    target = ["--platform", "win_amd64", "--python-version", PYTHON_VERSION]
    download = ["pip", "download", "--no-deps", *target]
    run(sys.executable, "-m", *download, "--dest", WHEELS, "--requirement", PINS)


def once(title: str, step: Callable[[], None], inputs: str = "") -> None:
    """Do a step, unless a stamp, written after it, shows that it was done with these inputs."""
    stamp = CACHE / f"{step.__name__}.done"
    fingerprint = hashlib.sha256(inputs.encode()).hexdigest()
    if stamp.exists() and stamp.read_text("utf-8") == fingerprint:
        return
    print(f"{title}...", file=sys.stderr, flush=True)
    step()
    stamp.write_text(fingerprint, encoding="utf-8")


def set_up() -> None:
    CACHE.mkdir(parents=True, exist_ok=True)
    once("Setting up Wine", make_prefix)
    once("Installing Windows's Python", install_python, PYTHON_VERSION)
    once("Filling Wine's gaps", fill_wines_gaps, PYTHON_VERSION + RANDOM_NUMBERS + SITE_CUSTOMIZE)
    once("Downloading Windows's wheels", download_wheels, PYTHON_VERSION + wanted_packages())


def copy_course(name: str) -> Path:
    """Bring a copy of this checkout on drive C up to date. Its .venv is kept."""
    folder = HOME / name
    listing = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = run("git", "-C", ROOT, *listing).split("\0")
    files = {name for name in names if (ROOT / name).is_file()}
    record = CACHE / f"{name}.copied"
    if record.exists():
        for deleted in set(record.read_text("utf-8").splitlines()) - files:
            (folder / deleted).unlink(missing_ok=True)
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(ROOT / file, folder / file)
    record.write_text("\n".join(files), encoding="utf-8")
    return folder


def unpack_wheels() -> None:
    """Fill the author's .venv from Linux, which is many times quicker than pip under Wine.

    course.py installs what is left: the course, and the wheels with files outside site-packages.
    """
    venv = HOME / AUTHOR / ".venv"
    if not (venv / "Scripts" / "pip.exe").exists():
        run("wine", PYTHON, "-m", "venv", windows_path(venv), **environment())
    pins = re.findall(r"(?m)^\S+==\S+", PINS.read_text("utf-8"))
    wanted = {canonicalize_name(pin.partition("==")[0]): pin for pin in pins}
    for wheel in WHEELS.glob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            if any(name.partition("/")[0].endswith(".data") for name in archive.namelist()):
                wanted.pop(parse_wheel_filename(wheel.name)[0], None)
    source = ["--no-cache", "--no-deps", "--no-index", "--find-links", WHEELS]
    target = ["--target", venv / "Lib" / "site-packages", *UV_FOR_WINDOWS]
    run(sys.executable, "-m", "uv", "pip", "install", "--quiet", *source, *target, *wanted.values())


def authors_course() -> Path:
    """Return an up-to-date copy of this checkout, for running its tests."""
    once("Unpacking the wheels", unpack_wheels, PINS.read_text("utf-8"))
    return copy_course(AUTHOR)


def main(arguments: list[str]) -> int:
    if what_is_missing():
        sys.exit(what_is_missing())
    set_up()
    if not arguments:
        print(f"Windows's Python is ready in {CACHE}.")
        return 0
    command = ["wine", str(PYTHON), "course.py", *arguments]
    # Under Wine, Python cannot start if its output is a Linux file. So it always gets a pipe.
    with subprocess.Popen(
        command,
        cwd=authors_course(),
        env=environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        while chunk := process.stdout.read1():
            sys.stdout.buffer.write(chunk)
            sys.stdout.flush()
    return process.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
