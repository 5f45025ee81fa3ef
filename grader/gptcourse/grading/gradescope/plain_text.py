"""Setting out text for Gradescope, which shows a test's output as it is, in a fixed-width font.

`describe_failure` gives as text what `gptcheck.picturing.failure` gives as HTML.
"""

import re
import textwrap

from gptcheck.judging.findings import Place, Sample
from gptcourse.sandbox.job import Verdict

WIDTH = 100
INDENT = "    "
UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")


def join_lines(lines: list[str]) -> str:
    """Return lines as one text. Prose is wrapped. What is indented, as code is, is not."""
    text = UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", "\n".join(lines))
    wrapped = []
    for line in text.split("\n"):
        if line.startswith(" "):
            wrapped.append(line.rstrip())
        else:
            wrapped.append(textwrap.fill(line, WIDTH, break_on_hyphens=False))
    return "\n".join(wrapped)


def describe_failure(verdict: Verdict) -> list[str]:
    """Return a verdict's message, with the student's code underlined and their numbers compared."""
    places = [Place(**fields) for fields in verdict.exhibits.get("places", [])]
    # The message has a line for each place, which is replaced with a fuller form.
    places_by_line = {str(place): place for place in places if place.text}
    lines = []
    for line in verdict.message.splitlines():
        if line in places_by_line:
            lines += _underline(places_by_line[line])
        else:
            lines.append(line)
    if sample := verdict.exhibits.get("sample"):
        lines += _compare_numbers(Sample(**sample))
    return lines


def _underline(place: Place) -> list[str]:
    """Return a line of the student's code, with ^^^ under the part that is at fault, if known."""
    lines = [f"In `{place.function}`, line {place.line}:", INDENT + place.text.strip()]
    if place.end > place.start:
        own_indent = len(place.text) - len(place.text.lstrip())
        offset = len(INDENT) + place.start - own_indent
        length = min(place.end, len(place.text)) - place.start
        lines.append(" " * offset + "^" * length)
    return lines


def _compare_numbers(sample: Sample) -> list[str]:
    """Return the student's numbers, with a star after each wrong one, and then the right ones."""
    width = max(len(number) for row in [*sample.got, *sample.expected] for number in row)
    lines = ["", sample.caption, "You gave (* is wrong):"]
    for row, wrong in zip(sample.got, sample.wrong, strict=True):
        signs = ["*" if is_wrong else " " for is_wrong in wrong]
        cells = [number.rjust(width) + sign for number, sign in zip(row, signs, strict=True)]
        lines.append(INDENT + " ".join(cells))
    lines.append("Expected:")
    for row in sample.expected:
        lines.append(INDENT + " ".join(number.rjust(width) + " " for number in row))
    return lines
