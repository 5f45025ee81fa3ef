"""The diagnosis of a wrong answer, from its failure to a finding.

A cause is stated only if it was reproduced or proved, and nothing that the answer computes
speaks against it. The verdict has been settled already, and nothing here can change it.
"""

from dataclasses import replace

from gptcheck.diagnosis.localize.side_effects import find_harmful_line
from gptcheck.diagnosis.localize.substitution import Leads, find_leads
from gptcheck.diagnosis.localize.suspects import add_suspect_lines
from gptcheck.diagnosis.program.grafting import replace_faulty_part
from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.runner import Runner, Stage, make_judge
from gptcheck.diagnosis.program.source import read_source
from gptcheck.diagnosis.repair.explanation import explain_repair, only_hides_error
from gptcheck.diagnosis.repair.partial import explain_partial_repair
from gptcheck.diagnosis.repair.search import RepairSearch, find_repair
from gptcheck.diagnosis.results.analysis import Analysis, Certainty, analyse_results
from gptcheck.diagnosis.results.broken_rules import find_broken_rules, is_fully_explained
from gptcheck.diagnosis.results.idle_lines import explain_idle_line
from gptcheck.diagnosis.results.operands import refine_with_operands
from gptcheck.diagnosis.results.parts import FindFault
from gptcheck.diagnosis.results.symptoms import take_sample
from gptcheck.judging.cases import first_failed
from gptcheck.judging.findings import Failure, Finding, Reason, point_to
from gptcheck.judging.limits import TooSlow
from gptcheck.judging.verdict import Judge

# Budgets, in the units of work that `program/tracing.py` counts.
FULL_BUDGET = 1_100_000  # For the search among known mistakes and the repair search together.
SMALL_BUDGET = 250_000  # When the cause is known, and only its line is sought. Also the least.
QUICK_SEARCH = 60_000  # Enough for the obvious patches.
SEARCH_NEAR_LEAD = 120_000  # When the cause is known, and a substitution has shown its line.


def diagnose_failure(judge: Judge, failure: Failure, find_fault: FindFault) -> Finding:
    """Return all that can be found out about why an answer has failed.

    `find_fault` checks an earlier answer, in case the fault lies in one that this answer calls.
    """
    # 1. See what the results show by themselves.
    analysis = analyse_results(judge, failure, find_fault)
    if analysis.certainty is Certainty.FINAL:
        return analysis.finding

    # 2. Read the source, and run it again to see the value of each expression.
    runner = Runner(judge, _choose_budget(analysis), is_endless=isinstance(failure.error, TooSlow))
    program = _inspect_source(judge, failure, runner)
    analysis = refine_with_operands(analysis, judge, failure, program)
    if program is None:
        return _finish(_point_to_suspects(analysis, judge, None, Leads()), analysis, judge)

    # 3. Look for a few small patches that make the whole check pass. If the obvious ones do not,
    #    find the suspect lines by putting in the reference's values, and try those first.
    search = RepairSearch(program, runner)
    leads = Leads()
    patches = find_repair(search, QUICK_SEARCH)
    if not patches:
        leads = find_leads(program, runner)
        search.favour(leads.suspects)
        runner.budget = max(runner.budget, QUICK_SEARCH)
        is_located = analysis.certainty is Certainty.REPRODUCED and leads.substitution
        patches = find_repair(search, SEARCH_NEAR_LEAD if is_located else runner.budget)
    if patches and not only_hides_error(patches):
        return _finish(explain_repair(analysis, patches), analysis, judge)

    if idle_line := explain_idle_line(analysis, program):
        return _finish(idle_line, Analysis(idle_line, Certainty.SYMPTOM), judge)

    # 4. If a layer is built wrongly, look past it for a mistake in the rest of the module.
    if further := _diagnose_past_structure(judge, analysis.finding, find_fault):
        fault = _point_to_suspects(analysis, judge, program, leads)
        is_whole = False if further.is_whole is False else None  # The layer may hide another.
        return replace(fault.with_further(further), is_whole=is_whole)

    # 5. Settle for one patch that removes the first of several mistakes.
    if analysis.certainty is not Certainty.REPRODUCED:
        partial = explain_partial_repair(analysis, search, find_fault)
        if partial:
            return _finish(partial, analysis, judge)

    # 6. With no repair, show the lines that the evidence points to.
    return _finish(_point_to_suspects(analysis, judge, program, leads), analysis, judge)


def _diagnose_past_structure(judge: Judge, fault: Finding, find_fault: FindFault) -> Finding | None:
    """Return what is proved to be wrong with a module, once its faulty layers are replaced."""
    answer = judge.answer
    current = fault
    while answer := replace_faulty_part(answer, judge.exercise.reference, current):
        grafted_judge = make_judge(answer, like=judge)
        failure = grafted_judge.find_failure()
        if failure is None:
            return None
        if failure.finding and failure.finding.causes == fault.causes:
            current = failure.finding  # The same mistake, in another layer.
            continue
        further = diagnose_failure(grafted_judge, failure, find_fault)
        # Anything less sure may come from the graft: the module may still hold an old layer.
        is_broken_rule = failure.finding and "extra-parameter" not in further.causes
        is_proved = is_broken_rule or further.is_from_catalogue or further.is_whole
        return further if further.causes and is_proved and not further.faulty_helpers else None
    return None


def _choose_budget(analysis: Analysis) -> int:
    is_explained = analysis.certainty is Certainty.REPRODUCED
    if is_explained or "uses-builtin" in analysis.finding.causes:
        return SMALL_BUDGET
    return max(SMALL_BUDGET, FULL_BUDGET - analysis.work)


def _inspect_source(judge: Judge, failure: Failure, runner: Runner) -> Program | None:
    """Return the answer's source as a program, if it can be found and fails as the answer did.

    The source may not be what ran, as when a file has been edited and not run again.
    """
    source = read_source(judge.answer)
    if source is None:
        return None
    program = Program(source, runner)
    trial = first_failed(judge.trials)
    if failure.is_wrong_result and trial:
        has_same_error = type(program.error) is type(trial.actual.error)
        fails_alike = has_same_error and program.run.stage < Stage.RIGHT_VALUES
    else:
        fails_alike = program.run.stage > Stage.STOPPED or isinstance(failure.error, TooSlow)
    return program if fails_alike else None


def _point_to_suspects(
    analysis: Analysis, judge: Judge, program: Program | None, leads: Leads
) -> Finding:
    fault = analysis.finding
    if not fault.causes and not fault.places:
        fault = replace(fault, is_unproved=True)
    return add_suspect_lines(fault, analysis, judge, program, leads)


def _finish(fault: Finding, analysis: Analysis, judge: Judge) -> Finding:
    """Add the sample of wrong entries, and any broken rules that a repair does not cover."""
    fault = replace(fault, sample=take_sample(judge))
    if fault.is_whole:
        return fault
    broken_rules = [
        rule for rule in find_broken_rules(judge, analysis) if set(rule.causes) - set(fault.causes)
    ]
    if not broken_rules:
        return replace(fault, is_whole=True) if is_fully_explained(judge, analysis) else fault
    if not fault.causes:
        fault = replace(fault, is_whole=False)  # The wrong results are still unexplained.
    for rule in broken_rules:
        fault = fault.with_further(_point_to_side_effect(rule, judge))
    return fault


def _point_to_side_effect(rule: Finding, judge: Judge) -> Finding:
    line = find_harmful_line(judge, rule) if "input-changed" in rule.causes else None
    if line is None:
        return rule
    return replace(rule, pointers=(point_to([line], Reason.SIDE_EFFECT),), hint="")
