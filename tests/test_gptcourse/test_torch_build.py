"""Which build of torch course.py installs. Real pip asks two stand-in indexes on loopback."""

import importlib.util
import io
import os
import re
import shutil
import subprocess
import sys
import threading
import venv
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has two builds")

# By index, each wheel's name and version, and the packages that it requires.
WHEELS = {
    "cpu": {
        "torch-1.0+cpu": ["sympy"],
        "torch-2.0+cpu": ["sympy"],
        "torch-4.0+cpu": [],  # It is listed, but its download fails.
        "sympy-9.0": [],
    },
    "simple": {
        "torch-1.0": ["sympy", "nvidia"],
        "torch-3.0": ["sympy", "nvidia"],
        "sympy-1.0": [],
        "nvidia-1.0": [],
    },
}


def make_wheel(release, requirements):
    name, version = release.split("-")
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"]
    metadata += [f"Requires-Dist: {requirement}" for requirement in requirements]
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as wheel:
        wheel.writestr(f"{release}.dist-info/METADATA", "\n".join(metadata))
        wheel.writestr(f"{release}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr(f"{release}.dist-info/RECORD", "")
    return content.getvalue()


class Index(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        _, index, name = self.path.rstrip("/").replace("%2B", "+").split("/")
        if index == "unreachable":  # The connection is dropped, as by a firewall.
            return
        if "4.0" in name:
            self.send_error(403)
            return
        if name.endswith(".whl"):
            release = name.removesuffix("-py3-none-any.whl")
            body = make_wheel(release, WHEELS[index][release])
        else:
            files = [f"{each}-py3-none-any.whl" for each in WHEELS[index] if each.startswith(name)]
            body = "".join(f'<a href="/{index}/{file}">{file}</a>' for file in files).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Index) as server:
        server.address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def folder_with_pip(tmp_path_factory, server):
    """A folder with a pip whose built-in index is the stand-in, so that it needs no setting."""
    environment = tmp_path_factory.mktemp("pip")
    venv.create(environment, symlinks=True, with_pip=True)
    (definition,) = environment.glob("lib/*/site-packages/pip/_internal/models/index.py")
    source, count = re.subn(r'"https://[^"]+/"', f'"{server.address}/"', definition.read_text())
    assert count, "pip no longer keeps its index's address in this file"
    definition.write_text(source)
    return definition.parents[3]


@pytest.fixture
def course(tmp_path, monkeypatch, server):
    """The launcher, on a machine with no GPU and no settings for pip."""
    spec = importlib.util.spec_from_file_location("c", shutil.copy(ROOT / "course.py", tmp_path))
    course = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(course)
    course.TORCH_CPU_INDEX = f"{server.address}/cpu"
    course.NVIDIA_DEVICES = str(tmp_path / "nvidia[0-9]*")
    course.NVIDIA_SMI_PROGRAMS = ("no-such-program", tmp_path / "nvidia-smi")
    for name in list(os.environ):
        if name.startswith("PIP_") or name in (course.TORCH_VARIABLE, "PYTHONPATH"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_CACHE_DIR", "1")
    monkeypatch.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    # Should a real index be asked by mistake, the request ends at the stand-in.
    monkeypatch.setenv("https_proxy", server.address)
    (tmp_path / "pyproject.toml").touch()
    server.requests = []
    return course


@pytest.fixture
def install(course, folder_with_pip, capfd):
    """Installs a version of torch, and returns the packages in .venv and what the user was told."""
    venv.create(course.VENV, symlinks=True)
    (site_packages,) = course.VENV.glob("lib/*/site-packages")
    (site_packages / "pip").symlink_to(folder_with_pip / "pip")

    def run(version, more=""):
        pins = f'torch=={version}; python_version >= "3"\ntorch==0.1; python_version < "3"\n'
        (course.ROOT / "requirements.txt").write_text(pins + more)
        course.install("requirements.txt")
        return {path.stem for path in site_packages.glob("*.dist-info")}, capfd.readouterr().err

    return run


def asked_pytorch(server):
    return any(path.startswith("/cpu") for path in server.requests)


@pytest.mark.kernel
def test_with_no_gpu_torch_alone_is_the_cpu_build_and_stays_so(course, install, server):
    with pytest.raises(SystemExit):  # The first run ends early, with torch in place.
        install("1.0", more="absent")
    assert asked_pytorch(server)

    server.requests.clear()
    assert install("1.0")[0] == {"torch-1.0+cpu", "sympy-1.0"}
    assert not asked_pytorch(server)

    server.requests.clear()
    assert install("1.0")[1] == "" and server.requests == []

    (course.ROOT / "nvidia0").touch()  # Even a new GPU does not make an update change the build.
    assert install("2.0")[0] == {"torch-2.0+cpu", "sympy-1.0"}


@pytest.mark.kernel
@pytest.mark.parametrize("index, version", [("unreachable", "1.0"), ("cpu", "3.0")])
def test_if_the_cpu_build_is_not_to_be_had_the_usual_one_is_announced(
    course, install, server, index, version
):
    course.TORCH_CPU_INDEX = f"{server.address}/{index}"
    packages, told = install(version)
    assert packages == {f"torch-{version}", "sympy-1.0", "nvidia-1.0"}
    assert "usual torch is installed instead" in told


@pytest.mark.kernel
def test_a_failed_download_does_not_become_a_far_larger_one(install, server):
    with pytest.raises(SystemExit, match="GPTCOURSE_TORCH=gpu"):
        install("4.0")
    assert not any(path.startswith("/simple") for path in server.requests)


@pytest.mark.kernel
def test_a_configured_pip_asks_nobody_else(install, server, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", f"{server.address}/simple")
    packages, told = install("1.0")
    assert "torch-1.0" in packages and "its own sources" in told and not asked_pytorch(server)


@pytest.mark.kernel
def test_a_choice_is_obeyed_and_remembered(course, install, server, monkeypatch, capfd):
    monkeypatch.setenv("GPTCOURSE_TORCH", "gpu")
    assert "torch-1.0" in install("1.0")[0]

    monkeypatch.setenv("GPTCOURSE_TORCH", "cpu")
    course.explain_an_ignored_request()
    assert "torch 1.0, which is kept. To change it, delete .venv" in capfd.readouterr().err

    monkeypatch.delenv("GPTCOURSE_TORCH")
    assert "torch-3.0" in install("3.0")[0] and not asked_pytorch(server)


@pytest.mark.kernel
def test_the_cpu_build_can_be_chosen_despite_a_gpu_and_a_mirror(
    course, install, server, monkeypatch
):
    (course.ROOT / "nvidia0").touch()
    monkeypatch.setenv("PIP_INDEX_URL", f"{server.address}/simple")
    monkeypatch.setenv("GPTCOURSE_TORCH", "CPU")
    assert install("1.0")[0] == {"torch-1.0+cpu", "sympy-1.0"}


@pytest.mark.kernel
def test_pips_settings_are_found_in_every_scope(course, install, tmp_path, monkeypatch):
    settings = {
        tmp_path / "system/pip/pip.conf": "[install]\nextra-index-url = file:///a",
        tmp_path / "user/pip/pip.conf": "[install]\nfind_links = /a\n[global]\nquiet = 1",
        course.VENV / "pip.conf": "[install]\nno-index = yes\n[download]\nindex-url = file:///a",
    }
    for path, text in settings.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.delenv("PIP_CONFIG_FILE")
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "system"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "user"))
    monkeypatch.setenv("PIP_FIND_LINKS", "/a")
    monkeypatch.setenv("PIP_NO_INDEX", "false")
    found = set(course.configured_sources("-f wheels"))
    wanted = {"install.extra-index-url", "install.find-links", "install.no-index"}
    assert found >= {*wanted, ":env:.find-links", "-f"}
    assert not found & {"download.index-url", ":env:.no-index"}


@pytest.mark.parametrize(
    "script, has_gpu",
    [
        ("echo 'GPU 0: NVIDIA GeForce RTX 4060 (UUID: GPU-1)'", True),
        ("echo 'No devices found.'", False),
        ("echo 'NVIDIA-SMI has failed'; exit 9", False),
    ],
)
def test_without_device_files_as_in_wsl_nvidia_smi_decides(course, script, has_gpu):
    program = course.ROOT / "nvidia-smi"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    assert course.has_nvidia_gpu() == has_gpu


def test_a_machine_with_a_gpu_gets_the_usual_build(course, capfd):
    (course.ROOT / "nvidia0").touch()
    assert not course.should_fetch_cpu_torch("", installed_version="")
    assert "has an NVIDIA GPU" in capfd.readouterr().err


def test_an_unknown_build_is_refused_before_anything_is_made(course, monkeypatch):
    monkeypatch.setenv("GPTCOURSE_TORCH", "cuda")
    command = [sys.executable, course.ROOT / "course.py", "start"]
    assert "Set it to cpu or gpu" in subprocess.run(command, capture_output=True, text=True).stderr
    assert not course.VENV.exists()
