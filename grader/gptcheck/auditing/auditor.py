"""The audit of a model, from copying it to the report."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import nn

from gptcheck.auditing import behaviour, starting_values, training
from gptcheck.auditing.course_weights import read_course_weights
from gptcheck.auditing.gpt2_weights import check_gpt2_weights
from gptcheck.auditing.notes import CannotFollow, Notes
from gptcheck.auditing.report import AuditReport, Summary, write_report
from gptcheck.auditing.steps.common import Context
from gptcheck.auditing.steps.walk import Anatomy, examine_steps
from gptcheck.auditing.subject import Subject
from gptcheck.auditing.tracing.graph import Graph
from gptcheck.judging.limits import TooSlow
from gptcheck.judging.output import captured_output
from gptcheck.judging.settings import standard_torch
from gptcheck.tracebacks import one_line
from gptref import CourseError

SEED = 0


@dataclass
class Examination:
    """All that was learnt of a model. Afterwards, the subject holds the user's own weights."""

    subject: Subject
    notes: Notes
    anatomy: Anatomy | None = None


def audit(model: nn.Module) -> AuditReport:
    """Say what is wrong with a GPT that is written in any style, or that it is right.

    `model(ids)` must take token ids of shape (batch, positions), and return logits. The audit
    works on a copy, so the model is left exactly as it was.
    """
    with undisturbed():
        examination = examine(model)
        subject, notes, anatomy = examination.subject, examination.notes, examination.anatomy
        name = type(subject.model).__name__
        starting_values.check_finite(subject, notes)
        if anatomy is None:
            return write_report(notes, Summary(name))

        published = ""
        if weights := read_course_weights(subject, anatomy):
            published = check_gpt2_weights(weights, notes, anatomy.attentions[0].head_count)
        if not published:
            starting_values.check_starting_values(subject, notes, anatomy)
        sizes = _describe_sizes(subject, anatomy)
        summary = Summary(name, sizes, len(anatomy.attentions), published, subject.was_training)
        return write_report(notes, summary)


@contextmanager
def undisturbed() -> Iterator[None]:
    """Run a block with torch's standard settings, and leave the user's seed and output alone."""
    with standard_torch(SEED), captured_output(), torch.no_grad():
        try:
            yield
        except TooSlow:
            raise CourseError(
                "One call of the model took over a minute for a few tokens, so the audit has "
                "stopped. Look for a loop that never ends, or audit a smaller model."
            ) from None


def examine(model: nn.Module) -> Examination:
    """Run every check that needs only the model's code, on a copy with random weights."""
    examination = _examine_subject(Subject(model))
    if not {"mixes-rows", "raises"} & {problem.cause for problem in examination.notes.problems}:
        return examination
    # The model may be right, and want its ids the other way round, as torch's own layers do.
    turned = _examine_subject(Subject(model, is_sequence_first=True))
    if turned.notes.problems or turned.notes.unknowns:
        return examination
    turned.notes.choice(
        "sequence-first",
        "The model takes ids of shape (positions, batch), where GPT-2 takes (batch, positions).",
        suits_gpt2_weights=True,
    )
    return turned


def _examine_subject(subject: Subject) -> Examination:
    examination = Examination(subject, Notes())
    notes = examination.notes
    try:
        subject.find_input_size()
        subject.randomise()
        ids = subject.draw_ids()
        graph = subject.record(ids)
    except CourseError:
        raise
    except Exception as error:
        behaviour.note_error(subject, notes, error, subject.last_shape)
        subject.restore()
        return examination

    training.check_registration(subject, notes, graph)
    if behaviour.check_repeatable(subject, notes, graph, ids):
        examination.anatomy = _follow_steps(subject, notes, graph)
        if behaviour.check_finite(subject, notes, graph):
            try:
                _check_behaviour(examination, graph, ids)
                notes.has_checked_behaviour = True
            except Exception as error:
                notes.unknown(f"The audit could not finish its checks ({one_line(error)}).")
    subject.restore()
    return examination


def _follow_steps(subject: Subject, notes: Notes, graph: Graph) -> Anatomy | None:
    try:
        return examine_steps(Context(subject, graph, notes))
    except CannotFollow as error:
        notes.unknown(f"The audit could not {error}.", error.places)
    except Exception as error:  # A design that nobody foresaw. The other checks still hold.
        notes.unknown(f"The audit could not follow this model's steps ({one_line(error)}).")
    return None


def _check_behaviour(examination: Examination, graph: Graph, ids: torch.Tensor) -> None:
    subject, notes, anatomy = examination.subject, examination.notes, examination.anatomy
    table = anatomy.embedding.position_table if anatomy else None
    is_learned = isinstance(table, nn.Parameter)
    context_length = None
    if table is not None and is_learned and "position-offset" not in notes.choices:
        context_length = table.shape[:-1].numel()
    behaviour.check_causal(subject, notes, ids)
    behaviour.check_batch(subject, notes)
    behaviour.check_lengths(subject, notes, context_length)
    training_graph = behaviour.check_training_mode(subject, notes, ids)
    training.check_gradients(subject, notes, graph, training_graph, ids)
    if training_graph:
        notes.has_dropout = any(item.name == "bernoulli" for item in training_graph.operations)
    if training_graph and anatomy:
        is_pre_norm = "post-norm" not in notes.choices
        training.check_dropout(subject, notes, training_graph, anatomy, is_pre_norm)


def _describe_sizes(subject: Subject, anatomy: Anatomy) -> str:
    assert subject.token_table is not None
    vocabulary, width = subject.token_table.shape
    return (
        f"The audit read it as a GPT with these sizes: blocks {len(anatomy.attentions)}, heads "
        f"{anatomy.attentions[0].head_count}, width {width}, vocabulary {vocabulary:,}."
    )
