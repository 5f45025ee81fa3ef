"""The result of an audit, and the message that tells it."""

from dataclasses import dataclass, field
from typing import Any, Literal

from gptcheck import picturing
from gptcheck.auditing.notes import Notes, Problem
from gptcheck.judging.findings import Place, Report

Verdict = Literal["right", "wrong", "unknown"]
EDGE_COLOURS = {"right": "pass", "wrong": "fail", "unknown": "wait"}

OTHER_EXPLANATIONS = [
    "If it still writes other text than you expect, the cause lies outside its forward pass. "
    "These are the usual ones:",
    "- Dropout is on. Call `model.eval()` before you generate.",
    "- The next token is drawn at random, or at another temperature. To compare two models, always "
    "take the token with the highest logit.",
    "- The device or the precision differs. That changes the logits in their last digits, and "
    "where two tokens nearly tie, the texts part ways.",
    "- The fault is in the tokenizer, the loss, the training loop or the code that generates, "
    "which the audit does not look at.",
]
BEHAVIOUR_PASSES = (
    "It passes the checks that suit any language model: no position sees a later token, the "
    "sequences of a batch do not affect one another, it gives the same logits twice in evaluation "
    "mode, and every parameter gets a gradient."
)


@dataclass(frozen=True)
class AuditReport:
    """What `audit` has found. In a notebook, it shows itself as its message."""

    verdict: Verdict  # It is "unknown" if nothing was found wrong, but some step was not known.
    message: str
    causes: tuple[str, ...] = ()  # The ids of the problems.
    places: tuple[Place, ...] = field(default=(), repr=False)  # In the order of the message.
    choices: tuple[str, ...] = ()  # The ids of its legitimate differences from GPT-2.
    warnings: tuple[str, ...] = ()  # The ids of what would hinder training, and nothing else.

    @property
    def passed(self) -> bool:
        """Whether every step was recognised, and nothing is wrong."""
        return self.verdict == "right"

    def __str__(self) -> str:
        return self.message

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(self.message)

    def _repr_html_(self) -> str:
        exhibits = picturing.exhibits_of(Report("", self.passed, self.message, places=self.places))
        return picturing.edged(
            EDGE_COLOURS[self.verdict], picturing.failure(self.message, exhibits)
        )


@dataclass(frozen=True)
class Summary:
    """What the message says of the model itself."""

    name: str
    sizes: str = ""  # Empty if its steps could not be followed.
    block_count: int = 0
    weights: str = ""  # The published model whose weights it holds.
    is_training: bool = False


def write_report(notes: Notes, summary: Summary) -> AuditReport:
    causes = [problem for problem in notes.problems if not problem.is_symptom]
    symptoms = [problem for problem in notes.problems if problem.is_symptom]
    verdict: Verdict = "right"
    if notes.problems:
        verdict = "wrong"
        shown = causes or symptoms + notes.unknowns
        lines = _write_problems(summary, shown)
        if causes and symptoms:
            lines += ["", "The audit also saw the following, which may have the same cause."]
            for symptom in symptoms:
                lines.append(symptom.text)
        if notes.unknowns:
            lines += ["", "Not every step could be checked. Fix this, and run the audit again."]
    elif notes.unknowns:
        verdict = "unknown"
        shown = notes.unknowns
        lines = [f"The audit cannot tell whether `{summary.name}` is right."]
        if notes.has_checked_behaviour:
            lines.append(BEHAVIOUR_PASSES)
        for unknown in shown:
            lines += ["", unknown.text, *map(str, unknown.places)]
        lines += ["", "If that is not part of your design, it is the place to look for a mistake."]
    else:
        shown = []
        title = f"`{summary.name}` is right" + (", with a warning." if notes.warnings else ".")
        lines = [title, "Every step computes what a GPT's should."]
        if summary.weights:
            lines.append(f"It holds the weights of {summary.weights}, each in the right place.")

    for warning in notes.warnings:
        lines += ["", f"A warning, if you will train it. {warning.text}", *map(str, warning.places)]
    if summary.sizes:
        lines += ["", summary.sizes]
    if notes.choices:
        lines.append("It differs from GPT-2 in these ways, which are choices and not mistakes:")
        lines += [f"- {choice.text}" for choice in notes.choices.values()]
    if verdict == "right":
        lines += ["", *OTHER_EXPLANATIONS]
        if summary.is_training and notes.has_dropout:
            lines.append("This model is in training mode now, so its dropout is on.")
    return AuditReport(
        verdict,
        "\n".join(lines),
        causes=tuple(dict.fromkeys(problem.cause for problem in causes + symptoms)),
        places=tuple(place for problem in shown + notes.warnings for place in problem.places),
        choices=tuple(notes.choices),
        warnings=tuple(warning.cause for warning in notes.warnings),
    )


def _write_problems(summary: Summary, problems: list[Problem]) -> list[str]:
    count = "a problem" if len(problems) == 1 else f"{len(problems)} problems"
    lines = [f"The audit found {count} in `{summary.name}`."]
    for number, problem in enumerate(problems, 1):
        text = problem.text if len(problems) == 1 else f"{number}. {problem.text}"
        if problem.blocks and len(problem.blocks) < summary.block_count:
            blocks = ", ".join(map(str, sorted(problem.blocks)))
            noun = "block" if len(problem.blocks) == 1 else "blocks"
            text += f" This shows in {noun} {blocks}, counting from 0."
        lines += ["", text, *map(str, problem.places)]
    return lines
