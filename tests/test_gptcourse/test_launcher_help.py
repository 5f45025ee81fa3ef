"""course.py prints its help, and refuses a mistyped command, without installing anything."""

import re
import runpy
import shutil
import subprocess
import sys

import pytest

from gptcourse import cli
from support import ROOT, invoke


@pytest.fixture
def launch(tmp_path, capsys):
    """Runs a copy of the launcher that has nothing installed, and returns its status and words."""
    main = runpy.run_path(shutil.copy(ROOT / "course.py", tmp_path))["main"]

    def run(*arguments):
        status = main(list(arguments))
        assert not (tmp_path / ".venv").exists()
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run


def test_the_launcher_describes_each_command_in_the_commands_own_words():
    summaries = runpy.run_path(str(ROOT / "course.py"))["SUMMARIES"]
    del summaries["test"]  # That one is the launcher's own.
    real = {name: command.get_short_help_str(1000) for name, command in cli.main.commands.items()}
    assert summaries == real, "update COMMANDS in course.py"


@pytest.mark.parametrize("arguments", [[], ["--help"], ["-h"], ["help"], ["help", "me"]])
def test_the_help_lists_every_command(launch, arguments):
    status, said = launch(*arguments)
    assert status == 0
    assert set(re.findall(r"(?m)^  (\w+) ", said)) == {"test", *cli.main.commands}


def test_without_the_tests_it_says_where_they_are(launch):
    status, said = launch("test")
    assert status == 2 and "repository" in said


@pytest.mark.parametrize("typed", ["start --help", "site --out x -h", "test -h", "help check"])
def test_a_commands_help_installs_nothing(launch, typed):
    status, said = launch(*typed.split())
    assert status == 0 and "The manual describes its options" in said


@pytest.mark.parametrize(
    "typed, told",
    [
        ("strat 02", "Did you mean 'start'?"),
        ("CHECK", "Did you mean 'check'?"),
        ("--solutions start", "Options come after"),
        ("02", "no command '02'"),
    ],
)
def test_a_mistyped_command_is_refused_at_once(launch, typed, told):
    status, said = launch(*typed.split())
    assert status == 2 and told in said


@pytest.mark.skipif(sys.platform == "win32", reason="it is read as sh would")
def test_the_advice_to_ask_for_help_works_from_another_folder(launch):
    (command,) = re.findall("`(.*)`", launch("strat")[1])
    assert "To take the course" in subprocess.check_output(command, shell=True, text=True)


def test_an_installed_command_knows_the_short_option_too():
    assert "--no-lab" in invoke("start", "-h").stdout
