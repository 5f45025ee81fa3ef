import shutil
from functools import cache

import pytest
from nbgrader import api

from terms import Term

# nbgrader starts a program, for some seconds, to ask this whenever it makes a new gradebook.
api.get_alembic_version = cache(api.get_alembic_version)


@pytest.fixture(scope="session")
def released_course(tmp_path_factory):
    term = Term(tmp_path_factory.mktemp("released"))
    term.release("02,03")
    return term.course


@pytest.fixture
def term(tmp_path, released_course):
    """A course that has released chapters 02 and 03, and declared nothing."""
    shutil.copytree(released_course, tmp_path / "course")
    return Term(tmp_path)


@pytest.fixture
def new_term(tmp_path):
    """No course folder yet."""
    return Term(tmp_path)
