"""Run the course with nothing but Python: `python course.py start`, or `python course.py test`.

This keeps a private environment in .venv up to date, and runs `gptcourse` there. It has to
run on Python 3.6, so that it can say what is wrong with that.
"""

import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
# Marks a .venv that this script made. The name has the system in it, because a .venv that was
# made under Windows looks broken from WSL, and the other way round, although it works.
MADE_HERE = VENV / f"made-by-course-py-on-{sys.platform}"
TEST_HELP = "`python course.py test [--quick | --all | --slow] [PYTEST OPTIONS]` runs the tests."

OLDEST, NEWEST = (3, 11), (3, 15)
NEWEST_BEFORE_MACOS_14 = (3, 14)
OLDEST_GLIBC = (2, 28)
WINDOWS_PATH_LIMIT = 259
GET_PYTHON = "from python.org or a package manager, and run this with that"
COLAB = "Or use Colab, which needs only a browser: see docs/hosted.md."
LONG_PATHS = (
    "Move the course to a short folder, such as C:\\gptcourse. Or have an administrator set "
    "LongPathsEnabled to 1 in the registry, under "
    "HKEY_LOCAL_MACHINE\\SYSTEM\\CurrentControlSet\\Control\\FileSystem."
)
# What pip says, and what to do then. A broken connection also ends in "No matching distribution".
PIP_FAILURES = {
    r"No space left|not enough space|quota exceeded": (
        "The disk, or the temporary folder, is full. Make room, or set TMPDIR to a folder that has "
        "some, and run this again. On Linux, the README says how to get a far smaller torch."
    ),
    r"Long Path|WinError 206": f"A path is too long for Windows. {LONG_PATHS}",
    r"Permission denied|WinError (5|32)\]": (
        "A file is in use or may not be changed. Close JupyterLab, see that this folder is yours "
        "and that no program is syncing it, and run this again."
    ),
    r"CERTIFICATE_VERIFY_FAILED": (
        "pip does not trust this network's certificate. Use another network, or set PIP_CERT to "
        "your organisation's certificate file."
    ),
    r"Retry\(total=0|^(?!WARNING).*(timed out|Connection ?(broken|[Rr]eset|aborted)|Max retries)"
    r"|incomplete-download|MATCH THE HASHES|HTTP error (429|5)": (
        "The download broke off. Check your connection and any proxy, and run this again to resume."
    ),
    r"No matching distribution|ResolutionImpossible|requires a different Python": (
        "pip finds no release that fits of the package that it names. If pip is set to use a "
        "mirror or constraints (`pip config list`), try without. If not, delete .venv and use "
        f"Python 3.13. {COLAB}"
    ),
}


class Machine(NamedTuple):
    """What decides which wheels a Python can install."""

    python: "tuple[int, ...]"
    system: str  # As sys.platform.
    processor: str  # The one that this Python was built for, which an emulator may provide.
    system_version: "tuple[int, ...]" = ()  # Of macOS, or of Linux's glibc.
    is_64_bit: bool = True
    is_standard: bool = True  # CPython as python.org builds it, with its global lock.
    is_apple_silicon: bool = False
    has_short_paths: bool = False


def this_machine() -> Machine:
    processor, version = platform.machine(), ""
    if sys.platform == "win32":  # platform.machine() sees through the emulation of x64 on Arm.
        processor = sysconfig.get_platform().rpartition("-")[2]
    elif sys.platform == "darwin":
        version = platform.mac_ver()[0]
    else:
        with suppress(ValueError, OSError):  # Only glibc knows this name.
            version = os.confstr("CS_GNU_LIBC_VERSION") or ""
    return Machine(
        python=tuple(sys.version_info[:2]),
        system=sys.platform,
        processor=processor.lower(),
        system_version=tuple(map(int, re.findall(r"\d+", version)[:2])),
        is_64_bit=sys.maxsize > 2**32,
        is_standard=sys.implementation.name == "cpython"
        and "mingw" not in sysconfig.get_platform()
        and not sysconfig.get_config_var("Py_GIL_DISABLED"),
        is_apple_silicon="ARM64" in platform.version(),  # The kernel's name, even under Rosetta.
        has_short_paths=_has_short_paths(),
    )


def _has_short_paths() -> bool:
    if sys.platform == "win32":
        import winreg

        place = r"SYSTEM\CurrentControlSet\Control\FileSystem"
        try:
            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, place) as key:
                return not winreg.QueryValueEx(key, "LongPathsEnabled")[0]
        except OSError:
            return True
    return False


def obstacle(machine: Machine, folder: str = str(ROOT)) -> str:
    """Why the install would fail, and the way out. Empty if nothing is known against it."""
    # The machine comes first: where no Python will do, nobody should be sent for another.
    return (
        _machine_obstacle(machine) or _python_obstacle(machine) or _path_obstacle(machine, folder)
    )


def _machine_obstacle(machine: Machine) -> str:
    if machine.system == "darwin":
        is_served, what = machine.is_apple_silicon, "a Mac with an Intel processor"
    elif machine.system != "linux":
        is_served, what = machine.system == "win32", machine.system
    elif machine.processor not in ("x86_64", "aarch64"):
        is_served, what = False, f"Linux on {machine.processor}"
    elif not machine.system_version:
        is_served, what = False, "a Linux without glibc, such as Alpine with its musl"
    else:
        is_served = machine.system_version >= OLDEST_GLIBC
        what = f"glibc {_dotted(machine.system_version)}: it needs {_dotted(OLDEST_GLIBC)} or later"
    if is_served:
        return ""
    return (
        f"No recent torch is built for {what}. Use Colab, which needs only a browser: see "
        "docs/hosted.md. Or use 64-bit Windows, a Mac with Apple silicon, or a recent Debian, "
        "Ubuntu or Fedora."
    )


def _python_obstacle(machine: Machine) -> str:
    is_old_mac = machine.system == "darwin" and machine.system_version < (14,)
    newest = NEWEST_BEFORE_MACOS_14 if is_old_mac else NEWEST
    wanted = f"Python {_dotted(OLDEST)} to {_dotted(newest)}"
    if machine.system == "darwin" and machine.processor != "arm64":
        cause = (
            "This Python runs as an Intel program, under Rosetta, and torch is built only for "
            'Apple silicon. Turn off "Open using Rosetta" if your terminal has it on.'
        )
        wanted += " for Apple silicon"
    elif machine.system == "win32" and machine.processor == "arm64":
        cause = "This Python is for Windows on Arm, for which pip finds no torch."
        wanted += ' for x64 ("64-bit", not "ARM64"), which Windows 11 emulates,'
    elif not machine.is_64_bit:
        cause, wanted = "This Python is 32-bit, and torch is not.", f"a 64-bit {wanted}"
    elif not machine.is_standard:
        cause = "Some packages have no wheel for a free-threaded Python, for PyPy or for MSYS2's."
        wanted = f"an ordinary {wanted}"
    elif machine.python < OLDEST:
        cause = f"This is Python {_dotted(machine.python)}, which is too old for the course."
    elif machine.python > newest:
        cause = f"The course has no torch for Python {_dotted(machine.python)}"
        cause += " on a macOS before 14." if is_old_mac else "."
    else:
        return ""
    return f"{cause} Get {wanted} {GET_PYTHON}. {COLAB}"


def longest_package_path(python: "tuple[int, ...]") -> int:
    """Within site-packages. It is torch 2.13.0's, and with a later torch JupyterLab's."""
    return 167 if python < (3, 15) else 137


def _path_obstacle(machine: Machine, folder: str) -> str:
    below = len("/.venv/Lib/site-packages/") + longest_package_path(machine.python)
    if not machine.has_short_paths or len(folder) + below <= WINDOWS_PATH_LIMIT:
        return ""
    return (
        f"This folder's path has {len(folder)} characters, and Windows's limit leaves room for "
        f"only {WINDOWS_PATH_LIMIT - below} above the packages' files. {LONG_PATHS}"
    )


def _dotted(version: "tuple[int, ...]") -> str:
    return ".".join(map(str, version))


def check_environment() -> None:
    """Run by .venv's Python, to say whether it will do. A torch that works there is proof."""
    if obstacle(this_machine()):
        __import__("torch")
        sys.exit(sys.version_info < OLDEST)


def fingerprint(requirements: str) -> str:
    """Changes when the requirements do, or when the folder moves, which breaks an environment."""
    content = (ROOT / requirements).read_bytes() + (ROOT / "pyproject.toml").read_bytes()
    return hashlib.sha256(content + os.fsencode(ROOT)).hexdigest()


def installer_variables() -> "dict[str, str]":
    """The environment for pip, which fails on Windows if it cannot print a letter of a path."""
    return {**os.environ, "PYTHONIOENCODING": ":backslashreplace"}


def succeeds(*command: object, quiet: bool = False) -> bool:
    # Progress goes to stderr, so that stdout holds only what the user's command prints.
    output = subprocess.DEVNULL if quiet else sys.stderr
    try:
        status = subprocess.call(
            list(map(str, command)),
            cwd=ROOT,
            env=installer_variables(),
            stdout=output,
            stderr=output,
        )
    except OSError:
        return False
    return status == 0


def prepare_environment() -> None:
    """Keep a .venv that can run the course, whoever made it. Otherwise make a new one."""
    check = "import sys; sys.path.insert(0, '.'); import course; course.check_environment()"
    if not succeeds(PYTHON, "-Bc", check, quiet=True):
        reason = obstacle(this_machine())
        if reason:
            sys.exit(f"The course cannot be installed here, so nothing was downloaded.\n{reason}")
        remove_environment()
        create_environment()
    ensure_pip()


def remove_environment() -> None:
    """Delete an unusable .venv. Ask first, unless this script made it and it no longer starts."""
    is_absent = not os.path.lexists(VENV)
    if is_absent or (VENV.is_dir() and not any(VENV.iterdir())):
        return
    if succeeds(PYTHON, "-c", "pass", quiet=True):
        ask_before_deleting("its Python is not one that the course can use")
    elif not MADE_HERE.exists():
        ask_before_deleting("its Python does not start")
    try:
        if VENV.is_symlink() or VENV.is_file():
            VENV.unlink()
        else:
            shutil.rmtree(VENV)
    except OSError as error:
        sys.exit(f"Could not delete .venv ({error}). Close any program that uses it, and retry.")


def ask_before_deleting(problem: str) -> None:
    """Stop, unless the user agrees. Piped input is meant for the command, so it is no answer."""
    print(f"The course cannot run in {VENV}, because {problem}.", file=sys.stderr)
    answer = ""
    if sys.stdin and sys.stdin.isatty():
        question = "Delete it, with all its packages, and make a new one? [y/N] "
        print(question, end="", file=sys.stderr, flush=True)
        answer = sys.stdin.readline()
    if answer.strip().lower() not in ("y", "yes"):
        sys.exit("Nothing was changed. Rename or delete .venv, and run this again.")


def create_environment() -> None:
    # The mark comes first, so that an interrupted attempt is known to be this script's own.
    with suppress(OSError):  # If the folder cannot be written to, the next step reports that.
        VENV.mkdir(exist_ok=True)
        MADE_HERE.touch()
    if not succeeds(sys.executable, "-m", "venv", VENV.resolve()):
        sys.exit("Could not make .venv. On Debian or Ubuntu, install python3-venv and try again.")


def has_pip() -> bool:
    return succeeds(PYTHON, "-m", "pip", "--version", quiet=True)


def ensure_pip() -> None:
    """Add pip to a .venv that lacks it, as one made by `uv venv` does."""
    if has_pip():
        return
    print("Adding pip to .venv.", file=sys.stderr)
    # Debian's Python comes without ensurepip, so an installer outside .venv may have to do it.
    installers = [
        (PYTHON, "-m", "ensurepip"),
        ("uv", "pip", "install", "--python", PYTHON, "pip"),
        (sys.executable, "-m", "pip", "--python", PYTHON, "install", "pip"),
    ]
    for installer in installers:
        if succeeds(*installer, quiet=True) and has_pip():
            return
    sys.exit(
        "Could not add pip to .venv. On Debian or Ubuntu, install python3-venv and try again. "
        "Otherwise rename or delete .venv, and run this again."
    )


def write_course_paths_in_ascii(environment: Path) -> None:
    """Mend the .pth file that tells an environment's Python where the course's packages are.

    pip writes it in UTF-8, but Python 3.11 reads it in the system's own encoding. On Windows, a
    letter with an accent in the path then hides the course, or keeps Python from starting at all.
    """
    for packages in ("Lib/site-packages", "lib/python*/site-packages"):
        for file in environment.glob(f"{packages}/*gptcourse.pth"):
            content = file.read_bytes()
            if any(byte > 127 for byte in content):
                folders = ascii(content.decode("utf-8").splitlines())
                file.write_text(f"import sys; sys.path.extend({folders})\n", encoding="ascii")


def advice(complaints: str, status: int) -> str:
    """What to do about a failure of pip's."""
    if status < 0:
        return "pip was killed, perhaps for lack of memory. Close other programs, and try again."
    known = (cure for sign, cure in PIP_FAILURES.items() if re.search(sign, complaints, re.M))
    return next(known, f"pip's message is above. If that does not help, delete .venv. {COLAB}")


def run_pip(requirements: str) -> None:
    command = [str(PYTHON), "-m", "pip", "install", "-r", requirements]
    complaints = ""
    with subprocess.Popen(
        command,
        cwd=ROOT,
        env=installer_variables(),
        stdout=sys.stderr,
        stderr=subprocess.PIPE,
        errors="replace",
    ) as pip:
        for line in pip.stderr or ():
            print(line, end="", file=sys.stderr, flush=True)
            complaints += line
    write_course_paths_in_ascii(VENV)
    if pip.returncode:
        sys.exit(f"The install failed. {advice(complaints, pip.returncode)}")


def install(requirements: str) -> None:
    """Install a requirements file, unless a stamp, written last, shows that it is installed."""
    stamp = VENV / f"{requirements}.installed"
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == fingerprint(requirements):
        return
    prepare_environment()
    print(f"Installing {requirements} into .venv. This takes a few minutes, once.", file=sys.stderr)
    run_pip(requirements)
    stamp.write_text(fingerprint(requirements))


def python_as_typed() -> str:
    """The shortest command that starts this Python, for the advice that `gptcourse` prints."""
    for name in ("python", "python3"):
        found = shutil.which(name)
        if found and Path(found).resolve() == Path(sys.executable).resolve():
            return name
    if os.name == "nt" and shutil.which("py"):
        return "py"
    return sys.executable


def main(arguments: "list[str]") -> int:
    install("requirements.txt")
    testing = arguments[:1] == ["test"]
    if testing or arguments[:1] == ["site"]:
        install("requirements-site.txt")
    if testing:
        install("requirements-test.txt")
    if arguments in ([], ["--help"]):
        print(TEST_HELP, flush=True)
    command = ["pytest", *arguments[1:]] if testing else ["gptcourse", *arguments]
    path = os.pathsep.join([str(PYTHON.parent), os.environ.get("PATH", "")])
    environment = {**os.environ, "PATH": path}
    if not testing:  # gptcourse/learner/advice.py reads these.
        environment["GPTCOURSE_LAUNCHER"] = str(ROOT / "course.py")
        environment["GPTCOURSE_LAUNCHER_PYTHON"] = python_as_typed()
    child = subprocess.Popen(
        [str(PYTHON), "-m", *command], cwd=ROOT if testing else None, env=environment
    )
    while True:
        try:
            return child.wait()
        except KeyboardInterrupt:  # The child got it too. JupyterLab asks before it stops.
            continue


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit("Stopped. Run the same command again to resume.")
