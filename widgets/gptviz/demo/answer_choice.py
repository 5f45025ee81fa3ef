"""Choosing the code that a widget runs on, so that it can be used before its exercise is solved."""

from types import SimpleNamespace
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.display import display

from gptcheck import evaluate, picturing
from gptcheck.topics import EXERCISES, find_exercise

# The website leaves out whatever has this class, since a reader there has no answers.
NOTEBOOK_ONLY = "gptviz-notebook-only"


class Answers(SimpleNamespace):
    """The chosen answers, by name. One that was not asked for is chosen when it is first used.

    A chapter calls each of these `answers`. So running an earlier widget's cell again replaces
    the one that a later cell made, and that cell's functions must go on working.
    """

    def __getattr__(self, name: str) -> Any:
        if name not in EXERCISES:
            raise AttributeError(f"There is no exercise called {name!r}.")
        answer = getattr(yours_or_reference(name), name)
        setattr(self, name, answer)
        return answer


def yours_or_reference(*names: str) -> Answers:
    """Return your answer to each named exercise if it passes its check, or else the reference's.

    The result has an attribute for each name, as in `yours_or_reference("gelu").gelu`. A note says
    which were chosen. So a widget can be used before its exercise is solved.
    """
    shell = get_ipython()
    defined = shell.user_ns if shell else {}
    chosen = {}
    yours = []
    references = []
    for name in names:
        exercise = find_exercise(name)
        if name in defined and evaluate(name, defined[name], diagnose=False).passed:
            chosen[name] = defined[name]
            yours.append(name)
        else:
            chosen[name] = exercise.reference
            references.append(name)
    text = _describe_choice(yours, references)
    if shell:
        html = picturing.edged("note", picturing.prose(text), NOTEBOOK_ONLY)
        display({"text/plain": text, "text/html": html}, raw=True)
    else:
        print(text)
    return Answers(**chosen)


def _describe_choice(yours: list[str], references: list[str]) -> str:
    """Return a sentence on which answers are the learner's, and which are the reference's."""
    if not references:
        return f"This runs on your {_join_names(yours)}."
    running_on = f"the reference {_join_names(references)}"
    if yours:
        running_on = f"your {_join_names(yours)}, and on {running_on}"
    return f"This runs on {running_on}. To use your own, run this cell again once your code passes."


def _join_names(names: list[str]) -> str:
    """Return names as "`a`, `b` and `c`"."""
    *others, last = (f"`{name}`" for name in names)
    if not others:
        return last
    return f"{', '.join(others)} and {last}"
