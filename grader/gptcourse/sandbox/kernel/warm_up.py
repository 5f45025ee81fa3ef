"""Work that is the same for every student, and is done once, in the fork server.

A forked kernel inherits whatever the server has computed or compiled. Nothing here sees a
student's code: it needs only the names of the exercises, and the course's seed.
"""

from contextlib import suppress
from functools import cache

from gptcheck.catalogue import variants_of, wrong_answer
from gptcheck.evaluating import PUBLIC_SEED, evaluate
from gptcheck.judging.trials import prepare_in_advance
from gptcheck.notebooks.assembling import assemble, define_answer
from gptcheck.topics import EXERCISES

# Torch and the checker load and set up a good deal on their first use.
WRONG_ANSWER = "def relu(x):\n    return x.clamp(max=0)"


def warm_up_checker() -> None:
    """Run one check and one diagnosis, so that no kernel has to pay for a first call."""
    evaluate("LayerNorm", EXERCISES["LayerNorm"].reference)
    evaluate("relu", define_answer("relu", WRONG_ANSWER))


def prepare_exercises(names: list[str], secret_seed: int | None) -> None:
    """Do the reference's share of checking these exercises."""
    for name in names:
        # If this fails, the kernel's own check fails too, and knows how to report that.
        with suppress(Exception):
            _prepare_exercise(name, secret_seed)


@cache
def _prepare_exercise(name: str, secret_seed: int | None) -> None:
    exercise = EXERCISES[name]
    prepare_in_advance(exercise, PUBLIC_SEED)
    if secret_seed is not None:
        prepare_in_advance(exercise, secret_seed)
    # These are called for their compiled code, which `gptcheck.reference` keeps.
    assemble(None, before=exercise.chapter)
    for variant in variants_of(name):
        wrong_answer(name, (variant,))
