"""Playing random terms of grading, with Hypothesis's state machines."""

import shutil
import sys
from pathlib import Path
from tempfile import mkdtemp

import hypothesis
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, run_state_machine_as_test

from terms import Term


class EveryRule:
    """Stands in for Hypothesis's choice of the rules that one example may use."""

    def is_enabled(self, _rule_name):
        return True


class TermMachine(RuleBasedStateMachine):
    """A term that is played on its own copy of a course."""

    def __init__(self, template):
        super().__init__()
        # Hypothesis switches off a random half of the rules in each example, and has no setting
        # for that. It pays off over hundreds of examples, but our few would never try some rules.
        self._rules_strategy.enabled_rules_strategy = st.just(EveryRule())
        self.term = Term(Path(mkdtemp(prefix="term-", dir=template.folder)))
        shutil.copytree(template.course, self.term.course)

    def end_term(self):
        """Grade once more and check the results, so that the last steps are checked too."""
        raise NotImplementedError

    def teardown(self):
        # Hypothesis also calls this after a step has failed. That course is kept, to be looked at.
        if sys.exception() is None:
            self.end_term()
            shutil.rmtree(self.term.folder)


def play_terms(make_machine, seed, terms, steps):
    """Play some terms, which the seed decides. A failure prints the steps that led to it."""
    settings = hypothesis.settings(
        # Hypothesis's first example is always the simplest, in which next to nothing happens.
        max_examples=terms + 1,
        stateful_step_count=steps,
        # A term takes seconds, so shrinking one would take many minutes. To have a failure shrunk
        # all the same, add Phase.shrink.
        phases=[hypothesis.Phase.generate],
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    run_state_machine_as_test(hypothesis.seed(seed)(make_machine), settings=settings)
