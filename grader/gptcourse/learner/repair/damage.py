"""What can be wrong with a cell of a learner's notebook, and how to say so."""

import re
import textwrap
from dataclasses import dataclass
from enum import Enum

from gptcheck.notebooks.grade_ids import grade_id
from gptcheck.notebooks.statements import demonstration_body
from gptcourse.notebook.cells import Cell, defined_names, is_code
from gptcourse.notebook.master import is_answer_cell

# The key under which a cell that `recover_cells` has remade holds its Problem. It is never saved.
RECOVERED_FROM = "gptcourse_recovered_from"
LONGEST_QUOTATION = 50
MARKUP = re.compile(r"</?\w+>|`|\]\(data:.*")  # Tags, backticks, and a figure's address.


class Problem(Enum):
    """One kind of damage, with its words for before a repair and for after it."""

    MISSING = ("is missing", "was missing")
    MERGED = ("is merged with another", "was merged with another")
    SPLIT = ("is split", "was split")
    MOVED = ("has been moved", "had been moved")
    EMPTIED = ("has been emptied", "had been emptied")
    EDITED = ("has been edited", "had been edited")
    MADE_HEADING = ("has been made a heading", "had been made a heading")
    MADE_CODE = ("has been turned into code", "had been turned into code")
    MADE_MARKDOWN = ("has been turned into Markdown", "had been turned into Markdown")
    MADE_RAW = ("has been turned into raw text", "had been turned into raw text")
    MADE_UNKNOWN = ("has been turned into another kind", "had been turned into another kind")
    HELPER_MADE_TEXT = ("has been turned into text", "had been turned into text")
    LOST_PICTURE = ("has lost its picture", "had lost its picture")
    LOST_METADATA = (
        "has lost the metadata by which grading knows it",
        "had lost the metadata by which grading knows it",
    )

    def __init__(self, present_tense: str, past_tense: str) -> None:
        self.present_tense = present_tense
        self.past_tense = past_tense


@dataclass(frozen=True)
class Damage:
    cell: Cell  # The master's, or one of the learner's own.
    problem: Problem

    @property
    def can_cost_marks(self) -> bool:
        return bool(grade_id(self.cell)) or self.problem is Problem.HELPER_MADE_TEXT

    @property
    def is_lost_answer(self) -> bool:
        return self.problem is Problem.MISSING and is_answer_cell(self.cell)

    def describe(self, is_repaired: bool) -> str:
        """Return a clause such as "your `gelu`: its cell had been moved"."""
        state = self.problem.past_tense if is_repaired else self.problem.present_tense
        if is_answer_cell(self.cell):
            return f"your {name_answer(self.cell)}: its cell {state}"
        return f"the cell that begins `{_quote_start(self.cell)}` {state}"


def name_answer(cell: Cell) -> str:
    """Return what to call an answer cell after "your", such as "`gelu`" or "written answer"."""
    names = defined_names(cell["source"])
    if names:
        return f"`{min(names)}`"
    return "code answer" if is_code(cell) else "written answer"


def _quote_start(cell: Cell) -> str:
    text = demonstration_body(cell["source"]) or cell["source"]
    first_line = text.strip().split("\n")[0]
    return textwrap.shorten(MARKUP.sub("", first_line), LONGEST_QUOTATION, placeholder=" ...")
