"""A student's code tries things on files and listeners that this test sets up."""

import json
import signal
import socket
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import pytest

from accidents import NAME, solved
from gptcourse.sandbox import launcher
from gptcourse.sandbox.isolation import confinement, landlock
from gptcourse.sandbox.isolation.probe import require_isolation
from gptcourse.sandbox.job import Job, Limits
from gptcourse.sandbox.supervising import run_job
from gptref import CourseError
from support import ROOT, grades, hand_in, run

pytestmark = pytest.mark.kernel

JOB = Job(
    "import torch",
    ["def relu(x): return x.clamp(min=0)", "import os; os._exit(1)"],
    {"check-relu": 'check("relu", relu)'},
)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux is isolated")
@pytest.mark.sample
def test_student_code_is_confined(tmp_path):
    course, other = tmp_path / "course", tmp_path / "in" / "other" / f"{NAME}.ipynb"
    hand_in(tmp_path / "in", "other", solved())
    outside = tmp_path / "outside.txt"
    outside.write_text("kept")
    bystander = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)
    with socket.create_server(("127.0.0.1", 0)) as listener, bystander:
        listener.setblocking(False)
        forbidden = {
            "gradebook": f"open({str(course / 'gradebook.db')!r}, 'rb')",
            "seed": f"open({str(course / 'grading_seed.txt')!r})",
            "source": f"open({str(course / 'source' / NAME / f'{NAME}.ipynb')!r})",
            "solved": f"open({str(ROOT / 'solutions' / f'{NAME}.ipynb')!r})",
            "other": f"open({str(other)!r})",
            "write": f"open({str(outside)!r}, 'w')",
            "create": f"open({str(tmp_path / 'new')!r}, 'w')",
            "delete": f"os.remove({str(outside)!r})",
            "truncate": f"os.truncate({str(outside)!r}, 0)",
            "chmod": f"os.chmod({str(outside)!r}, 0)",
            "package": "open(torch.__file__, 'a')",
            "variable": "os.environ['GRADER_SECRET']",
            "proc": f"open('/proc/{bystander.pid}/environ')",
            "network": f"socket.create_connection({listener.getsockname()!r}, 1)",
            "signal": f"os.kill({bystander.pid}, 0)",
            "fork": "os.fork() or os._exit(0)",
        }
        allowed = {"scratch": "open('mine', 'w').write('x')", "gptref": "open(gptref.__file__)"}
        cells = [
            f"if True:\n    {code}\n    print('DID {name}.')"
            for name, code in (forbidden | allowed).items()
        ]
        hand_in(tmp_path / "in", "curious", solved("import os, socket, gptref", *cells))
        result = run("grade", tmp_path / "in", "--course", course, GRADER_SECRET="hush")
        with pytest.raises(BlockingIOError):
            listener.accept()
        bystander.stdin.write(b"\n")
    assert "NOT ISOLATED" not in result.stdout and grades(course)["curious"]["auto_score"] == "7"
    graded = json.loads(next(course.glob("autograded/curious/*/*.ipynb")).read_text())
    shown = str([cell.get("outputs") for cell in graded["cells"]])
    assert {name for name in forbidden | allowed if f"DID {name}." in shown} == set(allowed)
    assert outside.read_text() == "kept"


def test_a_hidden_folder_inside_a_readable_one_is_left_out(tmp_path):
    """As the solved notebooks of an installed wheel are."""
    for name in ("torch/a.py", "gptcourse/cli.py", "gptcourse/notebooks/solutions/x.ipynb"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    rules = landlock.make_read_rules(tmp_path, [tmp_path / "gptcourse/notebooks/solutions"])
    readable = {rule.path for rule in rules if rule.rights & landlock.LANDLOCK_ACCESS_FS_READ_FILE}
    assert readable == {tmp_path / "torch", tmp_path / "gptcourse/cli.py"}


@pytest.fixture
def no_sandbox(tmp_path, monkeypatch):
    """A host with no fork, Landlock or seccomp. A new interpreter loads this file at start-up."""
    (tmp_path / "sitecustomize.py").write_text(
        "from gptcourse.sandbox.isolation import landlock, seccomp\n"
        "def refuse(*arguments): raise OSError\n"
        "landlock.restrict_files = seccomp.install_filter = refuse\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(launcher, "CAN_FORK", False)


def test_with_no_sandbox_code_runs_only_if_the_job_allows_that(tmp_path, no_sandbox):
    trace = tmp_path / "ran"
    job = replace(JOB, cells=[f"open({str(trace)!r}, 'w')", JOB.cells[0]])
    with pytest.raises(CourseError, match="cannot isolate files.*--no-isolation"):
        run_job(job)
    assert not trace.exists()
    result = run_job(replace(job, allows_no_isolation=True))
    assert trace.exists() and result.verdicts["check-relu"].passed
    assert result.not_isolated == [confinement.FILES, confinement.NETWORK]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux is probed")
def test_the_probe_finds_a_linux_that_refuses_the_sandbox(no_sandbox):
    with pytest.raises(CourseError, match="cannot isolate files.*Linux 5.13.*--no-isolation"):
        require_isolation()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux is isolated")
def test_the_probe_accepts_this_machine_without_loading_torch():
    code = (
        "import sys\n"
        "from gptcourse.sandbox.isolation.probe import require_isolation\n"
        "require_isolation()\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "gptcourse.sandbox.isolation.confinement" in loaded
    assert "torch" not in loaded and "pydantic" not in loaded


@pytest.mark.parametrize(("system", "advice"), [("win32", "WSL 2"), ("darwin", "virtual machine")])
def test_another_system_is_refused_and_told_how_to_get_isolation(monkeypatch, system, advice):
    with monkeypatch.context() as patch, pytest.raises(CourseError) as refusal:
        patch.setattr(sys, "platform", system)
        require_isolation()
    assert advice in refusal.value.message and "--no-isolation" in refusal.value.message


def test_a_job_runs_on_another_executor():
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        assert executor.submit(run_job, JOB).result().verdicts["check-relu"].passed


def test_too_many_threads_are_stopped():
    many = "for _ in range(9): threading.Thread(target=time.sleep, args=[9]).start()"
    cells = [JOB.cells[0], "import threading, time", f"if True:\n    {many}\n    time.sleep(9)"]
    result = run_job(Job(JOB.setup, cells, JOB.tests, limits=Limits(threads=8)))
    assert "too many threads" in result.flags[0] and result.verdicts["check-relu"].passed


CONFINED = """
import fcntl, os, resource, struct, sys
from pathlib import Path
import gptviz
from gptcourse.sandbox.isolation import confinement, landlock, libc, seccomp
from gptcourse.sandbox.job import Limits

folder, bystander, version, is_filtered = Path(sys.argv[1]), *map(int, sys.argv[2:])
landlock.READABLE_SYSTEM_PATHS.append(str(folder / "readable"))
landlock._query_version = lambda: version
if not is_filtered:
    seccomp.install_filter = lambda: None
assert confinement.confine(folder / "scratch", [], Limits()) == []

F_SETOWN_EX, FIOASYNC = 15, 0x5452

def notify():
    ends = os.pipe()
    fcntl.fcntl(ends[0], fcntl.F_SETOWN, bystander)
    fcntl.fcntl(ends[0], fcntl.F_SETFL, os.O_ASYNC)
    os.write(ends[1], b"x")

def openat2(path):
    how = struct.pack("QQQ", os.O_TRUNC, 0, 0)
    SYS_OPENAT2, AT_FDCWD = 437, -100
    libc.call("syscall", SYS_OPENAT2, AT_FDCWD, bytes(path), how, len(how))

readable = lambda: os.open(folder / "readable" / "kept", os.O_RDONLY)
for name, attempt in {
    "truncate": lambda: os.open(folder / "readable" / "a", os.O_RDONLY | os.O_TRUNC),
    "openat2": lambda: openat2(folder / "readable" / "b"),
    "no access": lambda: os.open(folder / "hidden", os.O_ACCMODE | os.O_TRUNC),
    "lease": lambda: fcntl.fcntl(readable(), fcntl.F_SETLEASE, fcntl.F_RDLCK),
    "owner": lambda: fcntl.fcntl(os.pipe()[0], F_SETOWN_EX, struct.pack("ii", 1, bystander)),
    "async": lambda: fcntl.ioctl(os.pipe()[0], FIOASYNC, struct.pack("i", 1)),
    "limit": lambda: resource.prlimit(bystander, resource.RLIMIT_CORE, (0, 0)),
    "priority": lambda: os.setpriority(os.PRIO_PROCESS, bystander, 19),
    "cores": lambda: os.sched_setaffinity(bystander, os.sched_getaffinity(0)),
    "signal": notify,
    "own file": lambda: (folder / "scratch" / "mine").write_text("x"),
    "own limit": lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)),
}.items():
    try:
        attempt()
        print(name)
    except OSError:
        pass
"""
# It gives up root's capabilities, or the confined process would have no say over it anyway.
BYSTANDER = """
import ctypes, struct
ctypes.CDLL(None).capset(struct.pack("Ii", 0x20080522, 0), bytes(24))
print(flush=True)
input()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux is isolated")
@pytest.mark.parametrize(("version", "is_filtered"), [(1, True), (2, False)])
def test_the_filter_closes_what_an_early_landlock_leaves_open(tmp_path, version, is_filtered):
    """Without the filter each attempt works, which shows that it is the filter that stops it."""
    files = [tmp_path / name for name in ("readable/a", "readable/b", "hidden", "readable/kept")]
    for path in [*files, tmp_path / "scratch" / "mine"]:
        path.parent.mkdir(exist_ok=True)
        path.write_text("kept")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", BYSTANDER], **pipes) as bystander:
        bystander.stdout.readline()
        arguments = map(str, [tmp_path, bystander.pid, version, int(is_filtered)])
        done = subprocess.check_output([sys.executable, "-c", CONFINED, *arguments], text=True)
        bystander.communicate(b"\n")
    if is_filtered:
        assert done.splitlines() == ["own file", "own limit"] and bystander.returncode == 0
        assert {path.read_text() for path in files} == {"kept"}
    else:
        assert len(done.splitlines()) == CONFINED.count('\n    "'), done
        assert bystander.returncode == -signal.SIGIO
        assert [path.read_text() for path in files] == ["", "", "", "kept"]
