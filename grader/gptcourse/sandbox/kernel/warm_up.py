"""Work that is the same for every student, and is done once, in the fork server.

A forked kernel inherits whatever the server has computed or compiled. Nothing here sees a
student's code: it needs only the names of the exercises, and the course's seed.
"""

from contextlib import suppress
from functools import cache

from gptcheck.catalogue import variants_of, wrong_answer
from gptcheck.evaluating import PUBLIC_SEED, evaluate
from gptcheck.judging.trials import prepare_in_advance
from gptcheck.notebooks.assembling import PRELUDE, assemble
from gptcheck.notebooks.statements import compile_statement, statements
from gptcheck.reference import reference_source
from gptcheck.topics import EXERCISES


def warm_up_checker() -> None:
    """Diagnose one wrong answer, so that no kernel has to pay for the checker's first call.

    Torch and the checker load and set up a good deal when they are first used.
    """
    exercise = EXERCISES["MultiHeadAttention"]  # It is a module, which uses most of the checker.
    earlier_parts = assemble(None, before="07_block")
    namespace = PRELUDE | {name: part.value for name, part in earlier_parts.items()}
    namespace["__name__"] = "__main__"
    mistake = variants_of(exercise.name)[0]
    for statement in statements(mistake.edit.apply(reference_source(exercise.name)) or ""):
        exec(compile_statement(statement), namespace)
    evaluate(exercise.name, namespace[exercise.name])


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
