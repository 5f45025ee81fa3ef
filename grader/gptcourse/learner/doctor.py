"""Checking that this machine can run the course.

Each check does its own imports, since any of them may be what is broken.
"""

import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import metadata
from typing import Any, Literal, cast

from gptcourse.learner.advice import course_command, is_colab, is_run_by_launcher, python_command

EXTENSIONS = {"@jupyter-widgets/jupyterlab-manager": "jupyterlab_widgets", "anywidget": "anywidget"}
# A hosted notebook's install leaves these out.
BEYOND_THE_CHAPTERS = {
    "jupyterlab": "opening the chapters in JupyterLab",
    "nh3": "exporting from JupyterLab, and an instructor's commands",
} | dict.fromkeys(
    ["dateparser", "latex2mathml", "nbgrader", "python-calamine", "tzlocal", "xlsxwriter"],
    "an instructor's commands",
)
PATIENCE = 180  # Seconds. A first import of torch is slow under a virus scanner.


@dataclass(frozen=True)
class Finding:
    state: Literal["ok", "note", "problem"]  # A note limits the course, and a problem stops it.
    text: str
    fix: str = ""


def _version(package: str) -> str:
    """Empty if it is not installed."""
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return ""


def _reinstall() -> str:
    if is_run_by_launcher():
        return f"Delete the course's .venv, and run `{course_command('doctor')}` to install anew."
    return "Install the course again, in a new environment."


def _pip_install(*arguments: str) -> str:
    install = python_command("-m", "pip", "install", *arguments)
    if not _version("pip"):  # uv makes environments without it.
        return f"Run `{python_command('-m', 'ensurepip')}`, and then: {install}"
    return f"Run: {install}"


def _python() -> Iterator[Finding]:
    version = f"{sys.version.split()[0]}, in {sys.prefix}"
    if sys.version_info[:2] >= (3, 11) and sys.maxsize > 2**32:
        yield Finding("ok", version)
    else:
        yield Finding("problem", version, "Install a 64-bit Python, 3.11 or later.")


def _packages() -> Iterator[Finding]:
    from packaging.requirements import Requirement

    listed = map(Requirement, metadata.requires("gptcourse") or [])
    needed = [each for each in listed if not each.marker or each.marker.evaluate({"extra": ""})]
    fitting = 0
    for each in needed:
        found = _version(each.name)
        if found and each.specifier.contains(found, prereleases=True):
            fitting += 1
            continue
        fault = f"{each.name} is {found or 'missing'}"
        fix = _pip_install(f"{each.name}{each.specifier}")
        if each.name not in BEYOND_THE_CHAPTERS:
            yield Finding("problem", fault, fix)
            return
        limit = f"{fault}, which matters only for {BEYOND_THE_CHAPTERS[each.name]}"
        yield Finding("note", limit, "" if is_colab() else fix)  # It would replace Colab's own.
    trial = [sys.executable, "-c", "import gptviz, torch; print(torch.__version__)"]
    result = subprocess.run(trial, capture_output=True, errors="replace", timeout=PATIENCE)
    if result.returncode:
        reason = (result.stderr.strip() or "Python crashed").splitlines()[-1]
        yield Finding("problem", f"they do not import: {reason}", _reinstall())
    else:
        count = f"all {fitting}" if fitting == len(needed) else f"the other {fitting}"
        yield Finding("ok", f"{count}, with torch {result.stdout.strip()}")


def _kernel() -> Iterator[Finding]:
    from jupyter_client.manager import run_kernel

    if is_colab():  # A cell is running this, so the kernel works.
        return
    listing = python_command("-m", "jupyter", "kernelspec", "list")
    replacing = python_command("-m", "ipykernel", "install", "--user")
    fix = f"See where it comes from with `{listing}`, and replace it with: {replacing}"
    question = {"same": f"__import__('sys').prefix == {sys.prefix!a}"}
    try:
        with run_kernel(kernel_name="python3", stderr=subprocess.DEVNULL) as client:
            reply = cast(Any, client).execute_interactive(
                "", user_expressions=question, timeout=PATIENCE
            )
    except (OSError, RuntimeError, KeyError) as error:
        yield Finding("problem", f"the python3 kernel does not start: {error}", fix)
        return
    if reply["content"]["user_expressions"]["same"]["data"]["text/plain"] == "True":
        yield Finding("ok", "it starts, in this Python")
    else:
        yield Finding("problem", "the python3 kernel belongs to another Python", fix)


def _widgets() -> Iterator[Finding]:
    if is_colab() or not _version("jupyterlab"):
        fix = "Colab and VS Code draw widgets themselves. Chapter 00 shows whether they work."
        yield Finding("note", "not checked, as JupyterLab is not used here", fix)
        return
    from jupyter_core.paths import jupyter_path
    from jupyterlab_server.config import get_page_config

    settings = get_page_config(jupyter_path("labextensions"))
    installed = {extension["name"] for extension in settings["federated_extensions"]}
    for name, package in EXTENSIONS.items():
        if name not in installed:
            fix = _pip_install("--force-reinstall", "--no-deps", package)
            yield Finding("problem", f"JupyterLab lacks the extension {name}", fix)
        elif name in settings["disabledExtensions"]:
            fix = f"Run: {python_command('-m', 'jupyter', 'labextension', 'enable', name)}"
            yield Finding("problem", f"the extension {name} is disabled", fix)
        else:
            yield Finding("ok", f"JupyterLab has {name}")


def _downloads() -> Iterator[Finding]:
    from gptcourse.learner.download import COURSE_MODELS, checked_files
    from gptref.io.hub import NotDownloaded

    for model in COURSE_MODELS:
        try:
            yield Finding("ok", f"{model} is in {checked_files(model, download=False)[0].parent}")
        except NotDownloaded:
            download = course_command("download", model)
            fix = f"The first chapter to need it fetches it. To do so now, run `{download}`."
            yield Finding("note", f"{model} is not downloaded", fix)
        except ValueError as error:
            yield Finding("problem", f"{model} cannot be read", str(error))


def _isolation() -> Iterator[Finding]:
    if not _version("nbgrader"):  # Then nothing is graded here, as `packages` says.
        return
    from gptcourse.sandbox.job import Job
    from gptcourse.sandbox.supervising import run_job

    # The trial runs no student's code, and has to run in order to say what is not isolated.
    gaps = run_job(Job("", [], {"trial": "pass"}, allows_no_isolation=True)).not_isolated
    if gaps:
        fix = (
            "This matters only for `grade`. Grade on Linux 5.13 or later, or in a virtual machine."
        )
        yield Finding("note", f"not isolated: {'; '.join(gaps)}", fix)
    else:
        yield Finding("ok", "students' code would be isolated")


CHECKS: dict[str, Callable[[], Iterator[Finding]]] = {
    "Python": _python,
    "packages": _packages,
    "kernel": _kernel,
    "widgets": _widgets,
    "downloads": _downloads,
    "grading": _isolation,
}


def findings() -> Iterator[tuple[str, Finding]]:
    """What each check finds. One that cannot even run is a problem too."""
    for topic, check in CHECKS.items():
        try:
            yield from ((topic, finding) for finding in check())
        except Exception as error:
            yield topic, Finding("problem", f"cannot be checked: {error}", _reinstall())
