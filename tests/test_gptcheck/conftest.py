import pytest

from gptcheck.diagnosis import diagnose
from gptcheck.diagnosis.results.analysis import Analysis, Certainty
from gptcheck.judging.findings import Finding


@pytest.fixture
def repair_alone(monkeypatch):
    """Switch off the reading of results, so that any cause must come from the repair search."""
    nothing_known = Analysis(Finding(), Certainty.SYMPTOM)
    monkeypatch.setattr(diagnose, "analyse_results", lambda *_: nothing_known)
    monkeypatch.setattr(diagnose, "refine_with_operands", lambda analysis, *_: analysis)
