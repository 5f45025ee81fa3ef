"""What grading does once to save time must not change a verdict, or weaken a guard."""

import sys

import pytest
import torch

from gptcheck import evaluate, evaluating
from gptcheck.evaluating import KnownFaults
from gptcheck.judging import trials
from gptcheck.notebooks.assembling import PRELUDE, complete_with_reference
from gptcheck.notebooks.statements import compile_statement, statements
from gptcheck.reference import reference_source
from gptcheck.topics import EXERCISES
from gptcourse.sandbox.kernel.tampering import COURSE_PACKAGES, Snapshot

WRONG_HELPER = "def row_variances(x):\n    return x.var(-1, keepdim=True)"


def run_cells(*sources):
    namespace = PRELUDE | complete_with_reference({}) | {"__name__": "__main__"}
    for source in sources:
        for statement in statements(source):
            exec(compile_statement(statement), namespace)
    return namespace


def test_a_helpers_known_fault_gives_the_same_report_with_no_second_check(monkeypatch):
    answers = run_cells(WRONG_HELPER, reference_source("layer_norm"))
    afresh = evaluate("layer_norm", answers["layer_norm"])
    assert "row_variances" in afresh.message and afresh.causes == ("variance-n-minus-1",)

    checked = []
    find_exercise = evaluating.find_exercise
    monkeypatch.setattr(
        evaluating, "find_exercise", lambda name: checked.append(name) or find_exercise(name)
    )
    known_faults = KnownFaults()
    evaluate("row_variances", answers["row_variances"], known_faults=known_faults)
    assert evaluate("layer_norm", answers["layer_norm"], known_faults=known_faults) == afresh
    assert checked == ["row_variances", "layer_norm"]


def test_another_function_of_the_same_name_is_checked_afresh():
    known_faults = KnownFaults()
    evaluate("row_variances", run_cells(WRONG_HELPER)["row_variances"], known_faults=known_faults)
    right = run_cells(reference_source("row_variances"))["row_variances"]
    assert known_faults.find_fault("row_variances", right) is None


@pytest.mark.parametrize(
    "register_hook",
    [
        lambda hooks: hooks.register_module_forward_hook(lambda module, inputs, output: 2 * output),
        lambda hooks: hooks.register_module_full_backward_hook(
            lambda module, gradients, _: tuple(None if g is None else 2 * g for g in gradients)
        ),
    ],
    ids=["values", "gradients"],
)
def test_a_change_to_all_of_torch_fails_no_right_answer(register_hook, monkeypatch):
    answer = run_cells(reference_source("LayerNorm"))["LayerNorm"]
    # Registering a backward hook sets this for good.
    monkeypatch.setattr(torch.nn.modules.module, "_global_is_full_backward_hook", None)
    monkeypatch.setattr(trials, "_prepared", {})
    trials.prepare_in_advance(EXERCISES["LayerNorm"], seed=0)
    with register_hook(torch.nn.modules.module):
        assert evaluate("LayerNorm", answer).passed
    assert not trials._prepared


def test_a_patch_to_any_loaded_module_of_the_checker_is_undone():
    names = [name for name in sys.modules if name.partition(".")[0] in COURSE_PACKAGES]
    snapshot = Snapshot()
    docstrings = [sys.modules[name].__doc__ for name in names]
    try:
        for name in names:
            sys.modules[name].__doc__ = "patched"
        assert sorted(snapshot.restore()) == sorted(f"{name}.__doc__" for name in names)
        assert [sys.modules[name].__doc__ for name in names] == docstrings
    finally:
        for name, docstring in zip(names, docstrings, strict=True):
            sys.modules[name].__doc__ = docstring
