"""Finding a student's written answers, wherever in the notebook they were put.

An answer that is not found scores 0 with nobody looking, so whatever may be one is taken.
"""

import re
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from gptcheck.notebooks.statements import is_demonstration
from gptcourse.hashing import digest
from gptcourse.notebook import figures
from gptcourse.notebook.cells import Attachments, Cell, is_code, without_whitespace
from gptcourse.notebook.master import Master, wording
from gptcourse.notebook.matching import Match

# How many words make a comment or a string worth a marker's look, by where it is.
WORDS_IN_AN_EXERCISE = 10
WORDS_IN_OTHER_CODE = 3
WORDS_BESIDE_THE_QUESTION = 1

WORDS_IN_A_SENTENCE = 5  # So many bare words in a row are hardly ever Python.
LONGEST_COMMON_LINE = 8  # Characters. Anyone may write a line this short, such as a code fence.
MOST_SEARCHED_FOR_STRINGS = 20_000  # Characters.

# `start --update` puts this above an answer whose question has changed, with the old question.
OUTDATED_ANSWER = (
    "NOTE: The question has changed since you wrote this answer. Revise the answer, and then "
    "delete this note. The old question was: "
)
COMMENT = re.compile(r"#+ ?(?P<text>.*)")
# A string in triple quotes, or one that a line begins with, prints or assigns.
STRING = re.compile(
    r"""(?s)(?P<triple>\"\"\"|''')(?P<long>.*?)(?P=triple)"""
    r"""|(?m:^\s*(?:print\(|\w+ *= *)?f?(?P<quote>["'])(?P<short>.*)(?P=quote))"""
)
# Chinese and Japanese put no space between words, which have about two characters.
WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\W\d_\u3040-\u9fff]+")


@dataclass
class Prose:
    """Some Markdown by a student. The names of the fields go into stored digests."""

    text: str = ""
    pictures: Attachments = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.text.strip() or self.pictures)


@dataclass
class Written(Prose):
    """The answer to a written question, which may be gathered from several cells."""

    is_in_place: bool = False  # Some of it is in its cell, or beside the question.
    is_gathered: bool = False  # Some of it is from outside its cell.

    @property
    def digest(self) -> str:
        return written_digest(self.text, list(self.pictures.values()))

    def add(self, prose: Prose) -> None:
        """Append some prose, and rename any of its pictures whose name is taken."""
        text = prose.text
        for name, picture in prose.pictures.items():
            free_name = f"{len(self.pictures)}-{name}" if name in self.pictures else name
            text = text.replace(f"attachment:{name}", f"attachment:{free_name}")
            self.pictures[free_name] = picture
        self.text = f"{self.text}\n\n{text}".strip("\n")


def written_digest(text: str, pictures: list[dict[str, str]]) -> str:
    """Return the id of a written answer, which its marks are stored under."""
    return digest(without_whitespace(text), pictures)


def find_written_answers(
    matches: list[Match], master: Master
) -> tuple[dict[str, Written], set[int]]:
    """Return each question's answer, and the indexes of the cells beside it that went into it."""
    answers = {name: Written() for name in master.written}
    used: set[int] = set()
    elsewhere = []
    for match in matches:
        if match.is_unchanged and not students_pictures(match.cell, master):
            continue
        if match.name in answers:
            _add_answer_cell(answers[match.name], match.cell, master)
        elif name := _find_question_beside(match, matches, master):
            prose = _extract_prose(match, master, WORDS_BESIDE_THE_QUESTION)
            if prose:
                answers[name].add(prose)
                answers[name].is_in_place = True
                answers[name].is_gathered = True
                used.add(match.index)
        else:
            elsewhere.append(match)

    at_the_end = [match for match in elsewhere if match.place == len(master.cells) - 1]
    for name, answer in answers.items():
        if not answer:
            _add_stray_prose(answer, elsewhere, master)
        elif name == master.written[-1]:  # Only the last answer can run on at the notebook's end.
            _add_stray_prose(answer, at_the_end, master)
    return {name: answer for name, answer in answers.items() if answer}, used


def _add_answer_cell(answer: Written, cell: Cell, master: Master) -> None:
    """Add the text of the answer's own cell, unless it is a copy that says nothing new."""
    prose = Prose(cell["source"], students_pictures(cell, master))
    if prose.pictures or without_whitespace(prose.text) not in without_whitespace(answer.text):
        answer.add(prose)
        answer.is_in_place = True


def _add_stray_prose(answer: Written, matches: list[Match], master: Master) -> None:
    """Add whatever may be an answer in cells that are nowhere near the question."""
    for match in matches:
        least_words = WORDS_IN_AN_EXERCISE if match.name in master.answers else WORDS_IN_OTHER_CODE
        prose = _extract_prose(match, master, least_words)
        if prose:
            answer.add(prose)
            answer.is_gathered = True


def _find_question_beside(match: Match, matches: list[Match], master: Master) -> str:
    """Return the grade id of the written answer that a cell stands beside, or "".

    That is the question's own cell, or a new cell just above or below the answer's.
    """
    if match.name:
        return ""
    for name in master.written:
        answer_place = master.places_by_id[name]
        if match.place == answer_place - 1:
            return name
        if match.place == answer_place:
            return "" if _follows_old_prose(match, matches) else name
    return ""


def _follows_old_prose(match: Match, matches: list[Match]) -> bool:
    """Return whether another edition's text lies between a cell and the master's cell above it."""
    for above in reversed(matches[: match.index]):
        if above.is_matched:
            break
        if above.is_unchanged and above.cell.get("cell_type") == "markdown":
            return True
    return False


def _extract_prose(match: Match, master: Master, least_words: int) -> Prose:
    """Return the student's prose in a cell. In code, that is the longer comments and strings."""
    cell = match.cell
    if not is_code(cell) and match.name not in master.answers:
        return students_prose(cell, master)

    lines = [
        line
        for line in cell["source"].split("\n")
        if without_whitespace(line) not in master.course_lines
    ]
    pictures = students_pictures(cell, master)
    if least_words == WORDS_BESIDE_THE_QUESTION and not is_demonstration(cell["source"]):
        # It may be plain text, or a proof in code, so all of it is shown, as a block of code.
        return Prose("\n".join(f"    {line}" for line in lines), pictures)

    passages = [*_find_strings(lines), *_find_comments(lines)]
    long_enough = [text.strip() for text in passages if len(WORD.findall(text)) >= least_words]
    if match.name:  # What an exercise or a check has drawn is no answer to a written question.
        pictures = {}
    return Prose("\n\n".join(long_enough), pictures)


def _find_strings(lines: list[str]) -> list[str]:
    code = "\n".join(lines)[:MOST_SEARCHED_FOR_STRINGS]
    return [string["long"] or string["short"] or "" for string in STRING.finditer(code)]


def _find_comments(lines: list[str]) -> list[str]:
    """Return each run of comments and bare sentences in some code, as one line."""
    passages = []
    for is_prose, run in groupby(lines, key=lambda line: "#" in line or _is_sentence(line)):
        if is_prose:
            passages.append(" ".join(_comment_text(line) for line in run))
    return passages


def _comment_text(line: str) -> str:
    comment = COMMENT.search(line)
    return comment["text"] if comment else line


def _is_sentence(line: str) -> bool:
    """Return whether a line in a code cell is plain English, with no # before it."""
    if "=" in line or "(" in line or '"' in line:
        return False
    words_in_a_row = 0
    for word in line.split():
        words_in_a_row = words_in_a_row + 1 if word.rstrip(",.").isalpha() else 0
        if words_in_a_row == WORDS_IN_A_SENTENCE:
            return True
    return False


def students_prose(cell: Cell, master: Master) -> Prose:
    """Return a text cell without the lines and figures that the course put there."""
    lines = cell["source"].split("\n")
    texts = [without_whitespace(line) for line in lines]
    from_course = {text for text in texts if text and text in master.course_lines}
    # Short lines alone do not show that this began as one of the course's cells.
    if any(len(text) > LONGEST_COMMON_LINE for text in from_course):
        lines = [line for line, text in zip(lines, texts, strict=True) if text not in from_course]
    markdown = figures.remove_figures("\n".join(lines), master.captions, master.pictures)
    return Prose(markdown.strip("\n"), students_pictures(cell, master))


def students_pictures(cell: Cell, master: Master) -> Attachments:
    """Return the pictures attached to a cell, apart from the course's own figures."""
    attachments = cell.get("attachments")
    if not isinstance(attachments, dict):
        return {}
    pictures = {}
    for name, formats in attachments.items():
        if not isinstance(formats, dict) or name in master.pictures:
            continue
        for media_type, data in formats.items():
            if media_type.startswith("image/"):
                # nbformat allows any long string to be stored as a list of lines.
                lines = data if isinstance(data, list) else [data]
                pictures[name] = {media_type: "".join(str(line) for line in lines)}
    return pictures


def find_old_question(name: str, matches: list[Match], master: Master) -> str:
    """Return what this student was asked, if the question has been changed since, or else ""."""
    for match in matches:
        if match.name == name and OUTDATED_ANSWER in match.cell["source"]:
            _, _, after_note = match.cell["source"].partition(OUTDATED_ANSWER)
            return after_note.split("\n")[0]

    current, *others = master.wordings[name]
    if name in master.written:
        # The student may have an edition that the course has no copy of.
        for above, answer in pairwise(matches):
            if answer.name == name and above.is_unchanged and not above.is_matched:
                others.append(wording(above.cell))
    if not others:
        return ""

    whole_text = without_whitespace("".join(match.cell["source"] for match in matches))
    present = [text for text in [current, *others] if without_whitespace(text) in whole_text]
    asked = max(present, key=len, default="")  # One wording may be another with a sentence added.
    return "" if without_whitespace(asked) == without_whitespace(current) else asked
