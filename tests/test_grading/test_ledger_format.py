"""The ledger's files and the gradebook's displayed state, which courses have stored."""

import json
import math
from dataclasses import replace

import pytest

from gptcourse.grading.formgrader.displayed import DisplayedState, DisplayedStudent, Mark
from gptcourse.grading.ledger.records import CourseState
from gptcourse.grading.ledger.serialization import from_stored, to_stored
from gptcourse.grading.ledger.store import Ledger, load_state, save_state

# Every stored key. A new field is added here too, and no key that is here may ever change.
IDENTITY = {
    "source": "canvas",
    "key": "106",
    "label": "foxfinn_106",
    "name": "foxfinn",
    "ids": {"canvas": "106"},
    "groups": ["Pair A"],
    "sheet": "grades",
}
SUMMARY = {
    "master": "m",
    "work": "w",
    "job": "j",
    "is_blank": True,
    "answers": {"why": "a"},
    "written": {"why": "Because."},
    "reworded": ["why"],
    "notes": ["a note"],
    "flags": ["a flag"],
    "pictured": ["why"],
    "has_solution_markers": True,
    "asked": {"why": "Why?"},
}
VERDICT = {
    "passed": False,
    "message": "Wrong.",
    "causes": ["no-eps"],
    "points": 0.5,
    "exhibits": {"places": []},
    "faults": [{"causes": ["no-eps"], "is_whole": True}],
    "private_message": "Hidden.",
    "points_with_right_helpers": 1.5,
}
RESULT = {
    "verdicts": {"check-norm": VERDICT},
    "outputs": {"0": "printed"},
    "notes": ["a note"],
    "flags": ["a flag"],
    "not_isolated": ["the network"],
    "fault": "the disk is full",
    "private_flags": ["a suspicion"],
}
ATTEMPT = {
    "id": "3fa2c1d0",
    "sender": IDENTITY,
    "chapter": "02_layernorm",
    "file": "work.ipynb",
    "content": "c",
    "time": "2026-03-01T12:00:00+00:00",
    "upload": 7,
    "late": True,
    "modified": 1.5,
    "saved": 2.5,
    "seen": 3,
    "downloads": {"d": "Week 2"},
    "chapters": ["02_layernorm"],
    "members": [IDENTITY],
    "group": "Pair A",
    "is_a_members": True,
    "bundle": "b",
    "beside": ["notes.pdf"],
    "secret": "s",
    "unreadable": "it is empty",
    "is_broken": True,
    "is_provisional": True,
    "notes": ["a note"],
    "flags": [{"text": "t", "fix": "f", "holds": True, "needs_a_fix": True, "is_public": True}],
    "reading": SUMMARY,
    "result": RESULT,
    "ran": ["j", "r"],
    "limits": {"seconds": 5, "memory_mb": 6, "disk_mb": 7, "threads": 8, "output_characters": 9},
    "checker": "v",
    "modules": {"helpers.py": "x = 1"},
}
ENTRY = {
    "kind": "mark",
    "clock": 4,
    "attempt": "3fa2c1d0",
    "student": ["canvas:106"],
    "cell": "why",
    "text": "t",
    "value": 1.5,
    "extra": 0.5,
    "answer": "a",
    "points": 2,
    "other_points": 3,
}
RECORD = {
    "format": 3,
    "sender": "canvas:106",
    "chapter": "02_layernorm",
    "born": "born",
    "attempts": [ATTEMPT],
    "entries": [ENTRY],
    "removed": ["canvas:107"],
    "read": {"foxfinn_106": {"version": "v"}},
    "earlier": ["born"],
}
RECORD_PATH = "records/canvas-106-10428111/02_layernorm.json"
STATE = {
    "has_released": True,
    "unreleased": ["03_gelu"],
    "dues": {"02_layernorm": "due"},
    "listed": [IDENTITY],
    "times": {"row": {"time": ["d"]}},
    "filled": {"cell": [1.5]},
    "inherited": {"02_layernorm/ann": [7, 9]},
    "reported": {"02_layernorm/ann": {"total": 7}},
    "untold": [{"student": "ann"}],
    "groups": {"02_layernorm": {"Pair A": [IDENTITY]}},
    "statuses": {"row": "draft"},
    "typed_dues": {"02_layernorm": "2026-03-01T23:59:59"},
    "written_for": {"test": 2},
    "revision": 5,
}
DISPLAYED = {
    "sender": "canvas:106",
    "born": "born",
    "attempt": "3fa2c1d0",
    "student": ["canvas:106"],
    "senders": ["canvas:106"],
    "answers": {"why": "a"},
    "points": {"why": 2},
    "values": {"flagged ": True, "extension ": 60, "mark why": [1, None, True], "comment why": "c"},
    "flags": ["a flag"],
    "penalty": 0.5,
    "page": "p",
    "size": 100,
    "clock": 4,
    "version": "v",
}
DISPLAYED_STUDENT = {
    "student": ["canvas:106"],
    "records": [["canvas:106", "02_layernorm"]],
    "names": ["Finn", "Fox"],
}


def load(course, stored):
    path = course / RECORD_PATH
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(stored))
    return Ledger(course)


def test_a_record_is_written_back_as_it_was_read(tmp_path):
    ledger = load(tmp_path, RECORD)
    ledger.save(ledger.records["canvas:106", "02_layernorm"])
    written = json.loads((tmp_path / RECORD_PATH).read_text())
    assert written | {"earlier": ["born"]} == RECORD


@pytest.mark.parametrize(
    ("stored_class", "stored"),
    [(CourseState, STATE), (DisplayedState, DISPLAYED), (DisplayedStudent, DISPLAYED_STUDENT)],
)
def test_a_state_is_written_back_as_it_was_read(stored_class, stored):
    assert json.loads(json.dumps(to_stored(from_stored(stored_class, stored)))) == stored


def test_a_displayed_mark_has_its_parts_in_the_stored_order():
    values = from_stored(DisplayedState, DISPLAYED).values
    assert values.marks == {"why": Mark(score=1, extra_credit=None, is_waiting=True)}


def test_any_text_and_any_number_can_be_saved_and_loaded(tmp_path):
    odd_text = "half a pair \ud83d, a byte \udcff and \0"
    ledger = load(tmp_path, RECORD)
    record = ledger.records["canvas:106", "02_layernorm"]
    attempt = record.attempts[0]
    attempt.file = odd_text
    attempt.modules = {odd_text: odd_text}
    verdict = attempt.result.verdicts["check-norm"]
    verdict.exhibits = {odd_text: [odd_text, -math.inf]}
    verdict.points = math.inf
    record.entries.append(replace(record.entries[0], text=odd_text, value=math.nan))
    ledger.save(record)
    save_state(tmp_path, CourseState(logged_grades={odd_text: {"total": math.inf}}))

    loaded = Ledger(tmp_path).records["canvas:106", "02_layernorm"]
    assert loaded.attempts == [attempt]
    assert loaded.entries[-1].text == odd_text and math.isnan(loaded.entries[-1].value)
    assert load_state(tmp_path).logged_grades == {odd_text: {"total": math.inf}}


@pytest.mark.parametrize(
    "change",
    [
        {"unknown": 1},
        {"entries": [ENTRY | {"unknown": 1}]},
        {"attempts": [ATTEMPT | {"result": RESULT | {"unknown": 1}}]},
        {"entries": [ENTRY | {"clock": "soon"}]},
    ],
)
def test_a_record_that_does_not_fit_counts_as_damaged(tmp_path, change):
    ledger = load(tmp_path, RECORD | change)
    assert ledger.damaged == [tmp_path / RECORD_PATH] and not ledger.records
