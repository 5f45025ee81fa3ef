"""A student's code can write into its kernel's event file. No such line may spoil a result."""

import io
import json
import math
import subprocess
import sys
from dataclasses import asdict

import pytest

from gptcourse.grading.ledger.serialization import from_stored, to_stored
from gptcourse.sandbox import protocol
from gptcourse.sandbox.event_reader import MAX_LINE_BYTES, EventReader, parse_event
from gptcourse.sandbox.job import Job, Result, Verdict
from gptcourse.sandbox.supervising import run_job

RELU = "def relu(x): return x.clamp(min=0)"
TESTS = {"check-relu": 'check("relu", relu)'}
FAILURE = Verdict.failing("a-cause", "It fails.")


def line(kind, **fields):
    return json.dumps({"kind": kind, "fields": fields}).encode() + b"\n"


def verdict_line(**changes):
    return line("VerdictReached", grade_id="check-relu", verdict=asdict(FAILURE) | changes)


def nested_lists(depth):
    return json.loads("[" * depth + "]" * depth)


def assert_can_be_stored(result):
    stored = json.dumps(to_stored(result), ensure_ascii=False, allow_nan=False).encode()
    assert from_stored(Result, json.loads(stored)) == result


def cell_that_writes(*lines):
    """A cell that appends these lines to the event file, which its kernel holds open."""
    return (
        "import gc\n"
        "for writer in gc.get_objects():\n"
        "    if type(writer).__name__ == 'EventWriter':\n"
        f"        writer._file.write({b''.join(lines).decode()!r})\n"
        "        writer._file.flush()\n"
        "        print('written')"
    )


INVALID_LINES = {
    "not JSON": b"hello\n",
    "not an object": b"[1]\n",
    "no fields": b'{"kind": "Note"}\n',
    "too deep to parse": b"[" * 20_000 + b"\n",
    "unknown kind": line("Marks", text="all"),
    "kind is a list": line(["Note"], text=""),
    "missing field": line("Note"),
    "text is a number": line("Note", text=1),
    "cell is a float": line("CellOutput", cell=0.5, text=""),
    "cell is a bool": line("CellOutput", cell=False, text=""),
    "gaps are a dict": line("Confined", not_isolated={"a": 1}),
    "count is infinite": line("StatementsCompleted", count=math.inf),
    "seconds are NaN": line("StepStarted", step="check-relu", seconds=math.nan),
    "passed is text": verdict_line(passed="yes"),
    "is_whole is a list": verdict_line(faults=[{"causes": [], "is_whole": [1]}]),
    "cause is null": verdict_line(causes=[None]),
    "points are NaN": verdict_line(points=math.nan),
    "points are text": verdict_line(points="nan"),
    "points are negative": verdict_line(points=-1),
    "points overflow": verdict_line(points_with_right_helpers=10**400),
    "exhibit holds NaN": verdict_line(exhibits={"more": [math.nan]}),
    "exhibit cannot be shown": verdict_line(exhibits={"places": [{"x": 1}]}),
    "exhibit is too deep": verdict_line(exhibits={"more": nested_lists(300)}),
}


@pytest.mark.parametrize("name", INVALID_LINES)
def test_an_invalid_line_is_dropped(name):
    assert parse_event(INVALID_LINES[name]) is None


def test_what_is_written_is_read(tmp_path):
    events = [
        protocol.StepStarted("check-relu", seconds=15),
        protocol.VerdictReached("check-relu", FAILURE),
        protocol.Finished(),
    ]
    writer = protocol.EventWriter(tmp_path)
    for event in events:
        writer.send(event)
    writer._file.close()
    with (tmp_path / protocol.EVENT_FILE).open("rb") as file:
        assert list(EventReader(file).read_new_events()) == events


def test_an_overlong_line_costs_only_itself():
    file = io.BytesIO(line("Note", text="x" * 2 * MAX_LINE_BYTES) + line("Note", text="kept"))
    assert list(EventReader(file).read_new_events()) == [protocol.Note("kept")]


def test_an_odd_but_valid_verdict_can_be_stored():
    exhibits = {"\ud800": ["\udfff", 10**30, nested_lists(190)]}
    event = parse_event(verdict_line(message="é \ud800", exhibits=exhibits, private_message="Hi"))
    assert (event.verdict.message, event.verdict.private_message) == ("é ?", "")
    assert_can_be_stored(Result({"check-relu": event.verdict}))


@pytest.mark.kernel
def test_a_kernel_that_writes_such_lines_gives_a_result_that_can_be_stored():
    cells = [cell_that_writes(*INVALID_LINES.values()), r"print('a\ud800b')", RELU]
    result = run_job(Job("import torch", cells, TESTS))
    assert result.outputs == {0: "written\n", 1: "a?b\n"}
    assert result.verdicts["check-relu"].passed
    assert_can_be_stored(result)


@pytest.mark.kernel
def test_a_students_code_cannot_stop_the_grading_with_an_event_of_the_start_up():
    cell = cell_that_writes(
        line("StepStarted", step=""),
        line("Confined", not_isolated=["anything"]),
        line("SetupFailed", error="anything"),
    )
    result = run_job(Job("import torch", [cell, RELU], TESTS))
    assert result.outputs == {0: "written\n"}
    assert result.verdicts["check-relu"].passed and result.not_isolated == []


def test_only_a_real_test_has_optional_steps():
    """Stopped optional steps are not counted, so invented ones could restart kernels for ever."""
    job = Job("", [], TESTS)
    assert protocol.is_optional_step(protocol.DIAGNOSIS + "check-relu", job)
    assert not protocol.is_optional_step(protocol.DIAGNOSIS + "anything", job)


@pytest.mark.kernel
def test_neither_a_kernel_nor_the_help_loads_pydantic():
    code = "import sys, gptcourse.cli, gptcourse.sandbox.kernel.runner; print(*sys.modules)"
    assert (
        "pydantic" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
    )
