"""`BugHunt`, which a whole-model practice notebook calls for symptoms, the count and hints."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import torch
from IPython.core.getipython import get_ipython
from IPython.display import display
from torch import nn

from gptcheck import picturing
from gptcheck.notebooks.cells import notice
from gptcheck.whole_model.behaviours import Behaviour, observe_behaviours
from gptcheck.whole_model.bugs import BUGS
from gptcheck.whole_model.counting import Count, count_bugs
from gptcheck.whole_model.parts import PARTS, HiddenBug, MakeModel, Part, locate, source_of
from gptcheck.whole_model.running import (
    SMALL,
    SMALL_IDS,
    DoesNotRun,
    build,
    guarded,
    logits_of,
    small_weights,
)
from gptcheck.whole_model.writing import Bench, Writing, load_bench
from gptref import CourseError

FORMAT = "1"  # Of a notebook's code, which is this number and then the digests of its bugs.
LOGIT_ROUNDING = 0.001  # GPT-2's logits are near 100, and right models differ by less than this.


def write_code(bugs: tuple[HiddenBug, ...]) -> str:
    """Return the text by which a notebook names its bugs, without giving them away."""
    return "-".join([FORMAT, *sorted(bug.digest for bug in bugs)])


@dataclass(frozen=True)
class Examination:
    """All that is seen of a learner's model."""

    count: Count
    behaviours: list[Behaviour]
    writing: Writing
    logit_difference: float


class BugHunt:
    """The bugs of one notebook. It keeps no progress, so cells can be run in any order."""

    def __init__(self, code: str) -> None:
        version, *digests = code.split("-")
        found = [bug for bug in BUGS if bug.digest in digests]
        if version != FORMAT or not found or len(found) != len(digests):
            raise CourseError(
                "This version of the course does not know the code in `BugHunt(...)`. If you have "
                "changed it, undo that. Otherwise, write a new notebook with "
                "`practice --whole-model`."
            )
        self._bugs = tuple(found)

    def symptoms(self, gpt_class: MakeModel) -> None:
        """Show how the model behaves, and how many bugs remain. Name no part, line or cause."""
        examination = self._examine_or_explain(gpt_class)
        if examination is None:
            return
        if printed := _printed_by(gpt_class):
            batch, length = SMALL_IDS.shape
            sizes = f"B = {batch}, T = {length}, D = {SMALL.d_model} and H = {SMALL.n_heads}"
            print(f"In one call of a small model, with {sizes}, your code printed:")
            print(printed.rstrip())
        lines = [
            *_describe_count(examination.count, len(self._bugs)),
            *self._describe_writing(examination),
            *(
                f"{'✓' if each.is_right else '✗'} {each.sentence}"
                for each in examination.behaviours
            ),
        ]
        _show("fail" if examination.count.total else "pass", lines)

    def hint(self, gpt_class: MakeModel, explain: bool = False) -> None:
        """Show which part holds one remaining bug. With `explain`, show its cause and line too."""
        examination = self._examine_or_explain(gpt_class)
        if examination is None:
            return
        count = examination.count
        if count.has_new_mistake:
            _show("note", _hint_at_new_mistake(count))
        elif count.hidden:
            _show("note", _hint_at_bug(count.hidden[0], explain))
        else:
            notice("pass", "No bugs remain, so there is nothing to give a hint about.")

    def original_code(self, part: int) -> None:
        """Print the code of a part as the notebook first had it, with any bug that it had."""
        if part not in range(1, len(PARTS) + 1):
            raise CourseError(f"Give the number of a part, from 1 to {len(PARTS)}.")
        print(source_of(PARTS[part - 1], self._bugs))

    @cached_property
    def _bench(self) -> Bench:
        return load_bench()

    @cached_property
    def _right_writing(self) -> Writing:
        return self._bench.run()

    def _examine_or_explain(self, gpt_class: Any) -> Examination | None:
        """Return what is seen of a model. If it does not run, show why and return None."""
        if isinstance(gpt_class, nn.Module) or not callable(gpt_class):
            raise CourseError("Give the class itself, as in `hunt.symptoms(GPT)`, and not a model.")
        try:
            return self._examine(gpt_class)
        except DoesNotRun as failure:
            lines = [
                "Your model does not run, so its bugs cannot be counted.",
                *str(failure).splitlines(),
                "No hidden bug stops the model from running. To see a part as it was before your "
                "changes, run `hunt.original_code(1)`, with that part's number.",
            ]
            _show("fail", lines, [asdict(failure.place)] if failure.place else [])
            return None

    def _examine(self, gpt_class: MakeModel) -> Examination:
        behaviours = observe_behaviours(gpt_class)
        count = count_bugs(gpt_class, self._bugs, behaviours)
        writing = self._bench.run(gpt_class)
        difference = (writing.logits - self._right_writing.logits).abs().max().item()
        if not count.total and not difference < LOGIT_ROUNDING:  # Only the small model is right.
            count = replace(count, has_new_mistake=True)
        return Examination(count, behaviours, writing, difference)

    def _describe_writing(self, examination: Examination) -> list[str]:
        bench, own, right = self._bench, examination.writing, self._right_writing
        prompt = _quote(bench.decode(bench.prompt))
        if bench.why_not_gpt2:
            lines = [
                "GPT-2's weights could not be loaded, so a small model with random weights is "
                "used, which writes ids and not words. The count of bugs is the same either way.",
                f"{bench.why_not_gpt2} Then run the set-up cell again.",
                f"The prompt is {prompt}.",
            ]
        else:
            lines = [f"Your model was given GPT-2's weights, and the prompt {prompt}."]
        lines += [
            f"It writes: {_quote(own.text)}",
            f"It should write: {_quote(right.text)}",
            f"Its loss on a test sentence is {own.loss:.3f}, and should be {right.loss:.3f}.",
        ]
        if not own.logits.isfinite().all():
            lines.append("Some of its logits are NaN (not a number) or infinite.")
        elif examination.logit_difference >= LOGIT_ROUNDING:
            difference = examination.logit_difference
            lines.append(f"Its logits differ from the right ones by up to {difference:,.3f}.")
        elif examination.count.total:
            lines.append(
                "Its logits are right in this test. What is wrong shows only in training, or with "
                "other sizes or weights."
            )
        return lines


def _printed_by(gpt_class: MakeModel) -> str:
    """Return what the learner's own `print` calls show in one call of the small model."""
    with guarded() as printed, torch.no_grad():
        logits_of(build(gpt_class, SMALL, small_weights()), SMALL_IDS)
    return printed.text


def _describe_count(count: Count, hidden_at_first: int) -> list[str]:
    if not count.total:
        return ["No bugs remain. Your model computes what GPT-2 does."]
    remain = "1 bug remains" if count.total == 1 else f"{count.total} bugs remain"
    if not count.has_new_mistake:
        fixed = hidden_at_first - count.total
        return [
            f"{remain}. You have fixed {fixed} of {hidden_at_first}." if fixed else f"{remain}."
        ]
    return [
        f"At least {remain}.",
        "The model is wrong in a way that it was not at the start, so one of your changes has "
        "added a mistake, or is not quite the right fix. That may cover up a hidden bug, so the "
        "count is not exact until you correct or undo that change.",
    ]


def _hint_at_bug(bug: HiddenBug, explain: bool) -> list[str]:
    title = f"There is a bug in {_name(bug.part)}."
    if not explain:
        return [title, "For its cause and its line, run `hunt.hint(GPT, explain=True)`."]
    name, lines = locate(bug)
    if not lines:
        return [title, bug.explanation, f"A line is missing from `{name}`."]
    where = f"As the notebook was first written, this is the code to look at, in `{name}`:"
    return [title, bug.explanation, where, *(f"`{line}`" for line in lines)]


def _hint_at_new_mistake(count: Count) -> list[str]:
    if not count.spoiled_parts:
        return [
            "One of your changes has added a mistake, but its part could not be found.",
            "To compare a part with the code that it started with, run `hunt.original_code(1)`, "
            "with that part's number.",
        ]
    part = count.spoiled_parts[0]
    return [
        f"Look at what you have changed in {_name(part)}.",
        "That part gives wrong results, and they differ from those that it gave at the start. To "
        f"see the code that it started with, run `hunt.original_code({part.number})`.",
    ]


def _name(part: Part) -> str:
    return f'part {part.number}, "{part.title}"'


def _quote(text: str) -> str:
    """Return a model's text as code on one line, whatever characters it holds."""
    visible = "".join(each if each.isprintable() else repr(each)[1:-1] for each in text.strip(" "))
    return "`" + (visible.replace("`", "'") or " ") + "`"


def _show(kind: str, lines: list[str], places: list[dict[str, Any]] | None = None) -> None:
    """Show a message whose first line is its title. `kind` sets the colour, as in `notice`."""
    text = "\n".join(lines)
    if not get_ipython():
        print(text)
        return
    html = picturing.edged(kind, picturing.failure(text, {"places": places or []}))
    display({"text/plain": text, "text/html": html}, raw=True)
