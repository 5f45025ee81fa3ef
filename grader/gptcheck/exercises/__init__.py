"""Every exercise of the course, in the order in which it is taught."""

from gptcheck.exercises import (
    attention,
    caching,
    encoders,
    generation,
    interpreting,
    layers,
    models,
    modern,
    tokens,
    training,
)
from gptcheck.judging.exercise import Exercise
from gptref import CourseError

_GPT2 = (layers, tokens, attention, models, generation)
_BEYOND = (training, caching, interpreting, encoders, modern)
_ALL = [exercise for part in (*_GPT2, *_BEYOND) for exercise in part.EXERCISES]
EXERCISES = {exercise.name: exercise for exercise in sorted(_ALL, key=lambda e: e.chapter)}
CHAPTERS = list(dict.fromkeys(exercise.chapter for exercise in EXERCISES.values()))


def find_exercise(name: str) -> Exercise:
    """The exercise of this name."""
    if not isinstance(name, str) or name not in EXERCISES:
        raise CourseError(
            f"There is no exercise {name!r}. Give its name first, in quotes, "
            'as in check("LayerNorm", LayerNorm).'
        )
    return EXERCISES[name]
