"""Shortening the learner's code for a sentence that quotes it."""

import re

MAX_QUOTE_LENGTH = 60
OMISSION = "..."
WORDS_KEPT = 2  # At each end: a term and its operator.

STRING = r"""  "[^"]*"  |  '[^']*'  """
STRING_OR_BRACKET = re.compile(rf"{STRING} | [()\[\]{{}}]", re.VERBOSE)
WORD = re.compile(rf"(?: {STRING} | \S )+", re.VERBOSE)


def shorten_code(code: str) -> str:
    """Return code on one line. If it is long, whole parts give way to "...", never part of a name.

    What stands in brackets goes first, as in `torch.cat(...)`, and then the middle terms.
    """
    code = " ".join(code.split())
    while len(code) > MAX_QUOTE_LENGTH and (shorter := _empty_each_bracket(code)):
        fitting = [text for text in shorter if len(text) <= MAX_QUOTE_LENGTH]
        code = max(fitting, key=len) if fitting else min(shorter, key=len)
    return _drop_middle_words(code)


def _empty_each_bracket(code: str) -> list[str]:
    """Return a copy of the code for each pair of brackets, with "..." for what stands in them."""
    copies = []
    openings = []
    for token in STRING_OR_BRACKET.finditer(code):
        if token[0] in ("(", "[", "{"):
            openings.append(token.end())
        elif token[0] in (")", "]", "}") and openings:
            copies.append(code[: openings.pop()] + OMISSION + code[token.start() :])
    return [copy for copy in copies if len(copy) < len(code)]


def _drop_middle_words(code: str) -> str:
    """Return long code by its first and last two words, as in `a + ... + z`."""
    words = WORD.findall(code)
    if len(code) <= MAX_QUOTE_LENGTH or len(words) <= 2 * WORDS_KEPT:
        return code
    return " ".join([*words[:WORDS_KEPT], OMISSION, *words[-WORDS_KEPT:]])
