"""Going through a model from its embedding to its logits, and examining each step in turn."""

from dataclasses import dataclass

from gptcheck.auditing.steps import arrangement
from gptcheck.auditing.steps.attention import Attention, examine_attention
from gptcheck.auditing.steps.common import Context
from gptcheck.auditing.steps.embedding import Embedding, examine_embedding, note_missing_positions
from gptcheck.auditing.steps.feed_forward import FeedForward, examine_feed_forward
from gptcheck.auditing.steps.layout import Layout, Linear, Sublayer
from gptcheck.auditing.steps.output import examine_head
from gptcheck.auditing.steps.residual import Stop, Stream


@dataclass
class Anatomy:
    """A model's parts, once each has been recognised."""

    embedding: Embedding
    sublayers: list[Sublayer]
    stops: list[Stop]  # One for each sublayer, and a last one for the LM head.
    attentions: list[Attention]
    networks: list[FeedForward]
    head: Linear


def examine_steps(context: Context) -> Anatomy:
    """Note all that is wrong or unusual in a model's steps. This may raise CannotFollow."""
    notes = context.notes
    layout = Layout(context)
    first = layout.sublayers[0]
    first_layer = (first.readers + first.writers)[0]
    embedding = examine_embedding(context, layout, first_layer.input.node)

    stream = Stream(context, layout, embedding.end)
    attentions: list[Attention] = []
    networks: list[FeedForward] = []
    try:
        for sublayer in layout.sublayers:
            if sublayer.is_attention:
                notes.block = len(attentions)
                attentions.append(examine_attention(context, layout, sublayer))
            else:
                networks.append(examine_feed_forward(context, sublayer))
            stop = stream.read(sublayer.readers, sublayer.title)
            stream.write(stop, sublayer)
    finally:
        notes.block = None
    stream.read([layout.head], "the LM head")
    examine_head(context, layout.head)

    arrangement.check_norm_placement(context, stream.stops)
    arrangement.check_order(context, layout.sublayers, stream.stops)
    arrangement.check_sharing(context, layout.sublayers, stream.stops)
    tries_rope = "rope" in notes.choices or any("rotary" in p.cause for p in notes.problems)
    could_see_rope = all(group.is_understood for item in attentions for group in item.groups)
    if not embedding.positions and not tries_rope and could_see_rope and not notes.unknowns:
        note_missing_positions(context, layout, first_layer.operation)
    _note_missing_biases(context, layout.sublayers, stream.stops)
    return Anatomy(embedding, layout.sublayers, stream.stops, attentions, networks, layout.head)


def _note_missing_biases(context: Context, sublayers: list[Sublayer], stops: list[Stop]) -> None:
    lacking = set()
    for sublayer, stop in zip(sublayers, stops, strict=False):
        if not all(reader.biases for reader in sublayer.readers):
            lacking.add("query, key and value" if sublayer.is_attention else "feed-forward")
        if stop.total and not stop.biases:
            lacking.add("attention output" if sublayer.is_attention else "feed-forward")
    if len(lacking) == 3:
        context.notes.choice("no-biases", "The linear layers have no biases.")
    elif lacking:
        names = " layers and the ".join(sorted(lacking, reverse=True))
        context.notes.choice("no-biases", f"The {names} layers have no biases.")
