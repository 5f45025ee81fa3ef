"""course.py on other machines: what it refuses, what it advises, and whether wheels exist."""

import ast
import os
import platform
import re
import runpy
import subprocess
import sys
import sysconfig
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import product
from types import SimpleNamespace

import pytest

from conftest import unavailable
from support import ROOT

course = SimpleNamespace(**runpy.run_path(str(ROOT / "course.py")))
LINUX = course.Machine((3, 12), "linux", "x86_64", (2, 28))
MAC = course.Machine((3, 12), "darwin", "arm64", (14, 0), is_apple_silicon=True)
WINDOWS = course.Machine((3, 12), "win32", "amd64", has_short_paths=True)
# By uv's names for them.
SERVED = {
    "x86_64-manylinux_2_28": LINUX,
    "aarch64-manylinux_2_28": LINUX._replace(processor="aarch64"),
    "x86_64-pc-windows-msvc": WINDOWS,
    "aarch64-apple-darwin 14": MAC,
    "aarch64-apple-darwin 13": MAC._replace(system_version=(13, 7)),
    "aarch64-apple-darwin 11": MAC._replace(system_version=(11, 0)),
}
UNSERVED = {
    "x86_64-apple-darwin 14": MAC._replace(processor="x86_64", is_apple_silicon=False),
    "aarch64-pc-windows-msvc": WINDOWS._replace(processor="arm64"),
    "i686-pc-windows-msvc": WINDOWS._replace(processor="win32", is_64_bit=False),
    "x86_64-unknown-linux-musl": LINUX._replace(system_version=()),
    "x86_64-manylinux_2_17": LINUX._replace(system_version=(2, 17)),
}
FIRST, LAST = re.search(
    r"Python 3\.(\d+)\s+to 3\.(\d+)", (ROOT / "README.md").read_text("utf-8")
).groups()
CLAIMED = [(3, minor) for minor in range(int(FIRST), int(LAST) + 1)]


def is_claimed(machine):
    is_old_mac = machine.system == "darwin" and machine.system_version < (14,)
    return machine.python in CLAIMED and not (is_old_mac and machine.python == (3, 15))


@pytest.mark.parametrize("target", SERVED)
def test_just_what_the_readme_claims_is_let_through(target):
    for minor in range(6, 20):
        machine = SERVED[target]._replace(python=(3, minor))
        assert (not course.obstacle(machine, "C:\\gptcourse")) == is_claimed(machine)


@pytest.mark.parametrize(
    "machine, told",
    [
        (UNSERVED["x86_64-apple-darwin 14"], "Intel processor. Use Colab"),
        (UNSERVED["x86_64-apple-darwin 14"]._replace(python=(3, 9)), "Intel processor. Use Colab"),
        (UNSERVED["aarch64-pc-windows-msvc"], "Windows on Arm.*for x64"),
        (UNSERVED["i686-pc-windows-msvc"], "32-bit.*Get a 64-bit Python"),
        (UNSERVED["x86_64-unknown-linux-musl"], "musl. Use Colab"),
        (UNSERVED["x86_64-manylinux_2_17"], "glibc 2.17: it needs 2.28"),
        (MAC._replace(processor="x86_64"), "Rosetta.*Get Python .* for Apple silicon"),
        (MAC._replace(python=(3, 15), system_version=(13, 7)), "macOS before 14.*3.11 to 3.14"),
        (LINUX._replace(processor="armv7l", is_64_bit=False), "Linux on armv7l. Use Colab"),
        (LINUX._replace(system="freebsd14"), "freebsd14. Use Colab"),
        (LINUX._replace(python=(3, 9)), "Python 3.9, which is too old.*3.11 to 3.15"),
        (LINUX._replace(python=(3, 16)), "no torch for Python 3.16.*3.11 to 3.15"),
        (LINUX._replace(is_standard=False), "free-threaded.*Get an ordinary Python"),
    ],
)
def test_a_refusal_has_the_cause_and_the_way_out(machine, told):
    assert re.search(told, course.obstacle(machine, "/course"))


def test_windows_leaves_67_characters_for_the_folder():
    assert not course.obstacle(WINDOWS, "x" * 67)
    assert re.search("68 char.* 67 .*short folder.*LongPaths", course.obstacle(WINDOWS, "x" * 68))
    assert not course.obstacle(WINDOWS._replace(has_short_paths=False), "x" * 200)


@pytest.mark.parametrize("switch", [0, 1, OSError()])
def test_an_x64_python_on_windows_on_arm_is_x64_and_reads_the_registry(switch, monkeypatch):
    def read(_key, name):
        if isinstance(switch, OSError):
            raise switch
        return {"LongPathsEnabled": switch}[name], 4

    opened = {"HKEY_LOCAL_MACHINE": 0, "OpenKey": lambda *_: nullcontext()}
    sysconfig.get_config_vars()  # They are loaded by the platform's name.
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "winreg", SimpleNamespace(QueryValueEx=read, **opened))
        patch.setattr(platform, "machine", lambda: "ARM64")
        patch.setattr(platform, "version", lambda: "10.0.26100")
        patch.setattr(sysconfig, "get_platform", lambda: "win-amd64")
        patch.setattr(sys, "platform", "win32")
        machine = course.this_machine()
    assert machine == WINDOWS._replace(python=sys.version_info[:2], has_short_paths=switch != 1)


@pytest.mark.parametrize("kernel, told", [("ARM64_T8103", "Rosetta"), ("X86_64", "Intel proc")])
def test_rosetta_is_told_from_an_intel_mac(kernel, told, monkeypatch):
    sysconfig.get_config_vars()
    with monkeypatch.context() as patch:
        patch.setattr(platform, "machine", lambda: "x86_64")
        patch.setattr(platform, "mac_ver", lambda: ("14.5", ("", "", ""), "x86_64"))
        patch.setattr(platform, "version", lambda: f"Darwin Kernel Version 23/RELEASE_{kernel}")
        patch.setattr(sys, "platform", "darwin")
        machine = course.this_machine()
    assert told in course.obstacle(machine)


def test_an_old_python_can_read_the_launcher():
    ast.parse((ROOT / "course.py").read_text("utf-8"), feature_version=(3, 6))


RETRYING = "WARNING: Retrying (Retry(total={}, connect=None)) after connection broken by {}\n"
NO_MATCH = "ERROR: No matching distribution found for torch==2.13.0\n"


@pytest.mark.parametrize(
    "complaints, told",
    [
        (RETRYING.format(0, "NewConnectionError") + NO_MATCH, "again to resume"),
        ("urllib3.exceptions.ReadTimeoutError: Read timed out.", "again to resume"),
        ("ERROR: THESE PACKAGES DO NOT MATCH THE HASHES", "again to resume"),
        (RETRYING.format(0, "[SSL: CERTIFICATE_VERIFY_FAILED]") + NO_MATCH, "PIP_CERT"),
        (RETRYING.format(4, "Read timed out.") + NO_MATCH, "no release that fits"),
        ("OSError: [Errno 28] No space left on device", "is full"),
        ("HINT: this system does not have Windows Long Path support enabled.", "short folder"),
        ("OSError: [WinError 32] The process cannot access the file", "Close JupyterLab"),
        ("Something new", "message is above"),
    ],
)
def test_only_a_broken_download_is_to_be_resumed(complaints, told):
    assert told in course.advice(complaints, 1)


def resolve(target, python):
    """pip's --platform would judge the markers by this machine, and download every wheel."""
    name, _, macos = target.partition(" ")
    pins = (ROOT / "requirements.txt").read_text().replace("-e .", "")
    options = ["--python-platform", name, "--python-version", "{}.{}".format(*python)]
    result = subprocess.run(
        [sys.executable, "-m", "uv", "pip", "compile", "-", ROOT / "pyproject.toml", *options],
        input=pins,
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": f"{macos or 14}.0"},
        capture_output=True,
        encoding="utf-8",
    )
    if "Failed to fetch" in result.stderr:
        unavailable(result.stderr)
    return result


@pytest.fixture(scope="module")
def resolved():
    """All are begun at once, as most of their time goes in waiting for the index."""
    with ThreadPoolExecutor(8) as pool:
        yield {case: pool.submit(resolve, *case) for case in product(SERVED | UNSERVED, CLAIMED)}
        pool.shutdown(cancel_futures=True)


@pytest.mark.slow
@pytest.mark.parametrize("python", CLAIMED, ids=str)
@pytest.mark.parametrize("target", SERVED | UNSERVED)
def test_the_requirements_resolve_to_wheels_just_where_the_launcher_goes_on(
    target, python, resolved
):
    machine = (SERVED | UNSERVED)[target]._replace(python=python)
    result = resolved[target, python].result()
    if course.obstacle(machine, "C:\\gptcourse"):
        assert "No solution found" in result.stderr
    else:
        assert result.returncode == 0, result.stderr
        is_old_mac = machine.system == "darwin" and machine.system_version < (14,)
        torch = "2.15.0" if python == (3, 15) else "2.11.0" if is_old_mac else "2.13.0"
        assert f"\ntorch=={torch}\n" in result.stdout


@pytest.mark.slow
@pytest.mark.parametrize("python", [CLAIMED[0], CLAIMED[-1]], ids=str)
def test_the_longest_path_is_that_of_the_wheels_for_windows(python, tmp_path):
    pins = resolve("x86_64-pc-windows-msvc", python).stdout
    deepest = re.findall(r"(?m)^(?:torch|jupyterlab)==.*", pins)
    target = ["--platform", "win_amd64", "--python-version", "{}.{}".format(*python)]
    download = ["pip", "download", "--no-cache-dir", "--no-deps", "-d", tmp_path, *target]
    without_settings = os.environ | {"PIP_CONFIG_FILE": os.devnull}  # Such as a constraint.
    subprocess.run([sys.executable, "-m", *download, *deepest], env=without_settings, check=True)
    lengths = []
    for wheel in list(tmp_path.iterdir()):
        with zipfile.ZipFile(wheel) as archive:
            lengths += [len(name) for name in archive.namelist() if ".data/" not in name]
        wheel.unlink()
    assert max(lengths) == course.longest_package_path(python)
