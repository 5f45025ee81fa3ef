"""Multiple-choice questions, as Markdown in which a click on a choice unfolds its verdict.

They work with no kernel, and in an exported page. In a chapter's source, `?` begins a question,
`+` its right choice and `-` a wrong one. The indented line under a choice explains it. A question
may go on over several lines, to show some code.

    ? What does softmax return?
    + Probabilities
      They are positive, and sum to 1.
    - Logits
      Those are what it takes.
"""

import hashlib
import re
from dataclasses import dataclass
from html import escape

from gptref import CourseError

QUESTION_START = re.compile(r"(?m)^\? ")
CHOICE_START = re.compile(r"(?m)^[+-] ")
CHOICE = re.compile(r"(?m)^(?P<sign>[+-]) (?P<text>.+)\n +(?P<explanation>.+)$")
HEADING = "## Quick questions\n\nDecide on an answer, and then click it."


@dataclass(frozen=True)
class Choice:
    text: str
    explanation: str
    is_right: bool


@dataclass(frozen=True)
class Question:
    text: str
    choices: list[Choice]


def render_quiz(text: str, filename: str) -> list[str]:
    """Return the Markdown cells of the quiz that ends a chapter: a heading, and each question."""
    cells = [HEADING]
    for number, question in enumerate(_parse_questions(text, filename), start=1):
        cells.append(f"**{number}.** {_render_question(question)}")
    return cells


def render_self_checks(text: str, filename: str) -> list[str]:
    """Return a Markdown cell for each question that follows an idea within a chapter."""
    questions = _parse_questions(text, filename)
    return [f"**Check yourself.** {_render_question(question)}" for question in questions]


def _parse_questions(text: str, filename: str) -> list[Question]:
    """Return the questions in a source cell. `filename` is for the error about a malformed one."""
    _, *blocks = QUESTION_START.split(text)
    questions = []
    for number, block in enumerate(blocks, start=1):
        question_text = CHOICE_START.split(block)[0]
        choices_text = block.removeprefix(question_text)
        choices = [
            Choice(match["text"], match["explanation"], is_right=match["sign"] == "+")
            for match in CHOICE.finditer(choices_text)
        ]
        right_choices = [choice for choice in choices if choice.is_right]
        stray_text = CHOICE.sub("", choices_text).strip()
        if stray_text or len(right_choices) != 1:
            raise CourseError(
                f"{filename}: give quick question {number} one + choice, "
                "and each choice one indented line of explanation."
            )
        questions.append(Question(question_text.strip(), choices))
    return questions


def _render_question(question: Question) -> str:
    # An author tends to put the right choice in the same place each time. Sorting by a hash
    # shuffles the choices, and does so in the same way in every build.
    choices = sorted(
        question.choices, key=lambda choice: hashlib.sha256(choice.text.encode()).digest()
    )
    return question.text + "\n\n" + "\n".join(_render_choice(choice) for choice in choices)


def _render_choice(choice: Choice) -> str:
    # Markdown is not rendered within <summary>, so code is marked up as HTML.
    title = re.sub(r"`(.+?)`", r"<code>\1</code>", escape(choice.text, quote=False))
    verdict = "Yes." if choice.is_right else "No."
    body = f"> **{verdict}** {choice.explanation}"
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"
