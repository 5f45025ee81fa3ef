"""Chapter 01's labs: the tokenizer, position embeddings, cosine similarity and analogies."""

import math
from collections.abc import Callable, Sequence
from functools import cache

import tiktoken
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from torch import Tensor

from gptref import CourseError, merge_ranks
from gptviz.ui.markup import chips, paragraph, token_labels, visible
from gptviz.ui.panel import Panel, choice, short_prompt, slider, text_box
from gptviz.ui.plotting import figure, plot
from gptviz.ui.style import GREY, INK, NARROW, PARAMETER, SIGNED, VECTOR, Picture, join_pictures

MAX_WORD_BYTES = 40
HANDS = 4  # With 8 features, each hand is ten times slower than the one before.


def show_tokens(tokenizer: tiktoken.Encoding, *texts: str) -> Picture:
    """Show each text as a row of its tokens, with their ids below them."""
    rows = [tokenizer.encode_ordinary(text) for text in texts]
    return join_pictures(chips(token_labels(tokenizer, ids), ids) for ids in rows)


def tokenizer_lab(tokenizer: tiktoken.Encoding, best_pair: Callable, merge_pair: Callable) -> Panel:
    """Type a text, see its tokens, and watch its last word being merged one pair at a time."""
    ranks = merge_ranks(tokenizer)

    def draw(text: str) -> Picture:
        if not text:
            return paragraph("No text, so no tokens. Type something and press Enter.")
        count = short_prompt(tokenizer, text).shape[1]
        _, space, word = text.rstrip().rpartition(" ")
        pieces = [bytes([byte]) for byte in (space + word).encode()]
        picture = paragraph(f"{len(text)} characters, {count} tokens:") + show_tokens(
            tokenizer, text
        )
        if len(pieces) > MAX_WORD_BYTES:
            return picture + paragraph(
                f"The last word has {len(pieces)} bytes. To see its merges, end the text with one "
                f"of {MAX_WORD_BYTES} or less."
            )
        picture += paragraph("The last word, a merge at a time. The new piece is outlined:")
        picture += chips([visible(piece) for piece in pieces])
        while (index := best_pair(pieces, ranks)) is not None:
            pieces = merge_pair(pieces, index)
            captions = ["\u00a0"] * len(pieces)  # A blank line keeps the pieces level.
            captions[index] = f"rank {ranks.get(pieces[index])}"
            picture += chips([visible(piece) for piece in pieces], captions, marked=index)
        return picture

    return Panel(draw, {"text": text_box("Text", "Data visualization empowers")})


def _arrow(axes: Axes, start: Sequence[float], end: Sequence[float], colour: str) -> None:
    head = {"arrowstyle": "-|>", "color": colour, "linewidth": 2, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", (end[0], end[1]), (start[0], start[1]), arrowprops=head)


def clock_lab(sinusoidal_positions: Callable) -> Panel:
    """Choose a position, and see its sinusoidal embedding as the hands of four clocks."""
    table = sinusoidal_positions(101, 2 * HANDS)

    @plot
    def draw(position: int) -> Figure:
        drawn = figure(1.9, NARROW)
        axes = drawn.subplots()
        for hand, (sine, cosine) in enumerate(table[position].reshape(HANDS, 2).tolist()):
            x = 2.5 * hand
            axes.add_patch(Circle((x, 0), 1, fill=False, edgecolor=GREY))
            _arrow(axes, (x, 0), (x + sine, cosine), VECTOR)
            label = f"angle {position / 10**hand:g}\nsin {sine:.2f}\ncos {cosine:.2f}"
            axes.text(x, -1.2, label, ha="center", va="top")
        axes.set(title=f"Position {position}", xlim=(-1.2, 8.7), ylim=(-2.6, 1.2), aspect="equal")
        axes.axis("off")
        return drawn

    controls = {"position": slider("Position", 0, 0, len(table) - 1)}
    return Panel(draw, controls, discussed=[{"position": 44}])


def cosine_lab(cosine_similarities: Callable) -> Panel:
    """Turn and stretch an arrow, and see its dot product and cosine similarity with another."""
    cat = torch.tensor([4.0, 3.0])

    @plot
    def draw(angle: int, length: int) -> Figure:
        direction = math.atan2(cat[1], cat[0]) + math.radians(angle)
        other = length * torch.tensor([math.cos(direction), math.sin(direction)])
        similarity = cosine_similarities(other.unsqueeze(0), cat)[0]
        # Adding 0.0 keeps a right angle from showing as -0.00.
        dot, similarity = (round(float(each), 2) + 0.0 for each in (other @ cat, similarity))
        drawn = figure(3.2, NARROW)
        axes = drawn.subplots()
        _arrow(axes, (0, 0), cat.tolist(), INK)
        _arrow(axes, (0, 0), other.tolist(), VECTOR)
        axes.text(4.5, 2.2, "cat")
        axes.set(xlim=(-11, 11), ylim=(-11, 11), aspect="equal", xlabel="noun", ylabel="animal")
        axes.set_title(f"dot product {dot:.1f}\ncosine similarity {similarity:.2f}")
        return drawn

    controls = {
        "angle": slider("Degrees from cat", 60, 0, 180, 5),
        "length": slider("Length", 5, 1, 10),
    }
    return Panel(draw, controls, discussed=[{"length": 10}])


def analogy_lab(table: Tensor, tokenizer: tiktoken.Encoding, analogy: Callable) -> Panel:
    """Type an analogy, "a is to b as c is to what?", and see the nearest tokens to its answer.

    `table` is the embedding matrix (V, D).
    """
    table = table.detach()

    def token(word: str) -> int:
        ids = tokenizer.encode_ordinary(" " + word.strip()[:100])
        if len(ids) != 1 or not word.strip():
            raise CourseError(f"{word[:100]!r} is not one token: try a commoner word.")
        return ids[0]

    @plot
    def in_a_plane(given: list[int], best: int) -> Figure:
        origin, to_b, to_c = table[given]
        plane, signs = torch.linalg.qr(torch.stack([to_b - origin, to_c - origin], dim=1))
        points = (table[[*given, best]] - origin) @ plane * signs.diagonal().sign()
        target = (points[2] + points[1]).tolist()
        drawn = figure(2.8, NARROW)
        axes = drawn.subplots()
        _arrow(axes, points[0].tolist(), points[1].tolist(), GREY)
        _arrow(axes, points[2].tolist(), target, GREY)
        axes.scatter(*target, marker="x", color=INK)
        axes.annotate("target", target, (-14, 8), textcoords="offset points")
        axes.scatter(*points.T, color=[GREY, GREY, GREY, VECTOR])
        for label, point in zip(token_labels(tokenizer, [*given, best]), points, strict=True):
            axes.annotate(label, point.tolist(), (4, -12), textcoords="offset points")
        axes.set(title="The step from a to b, taken again from c", xticks=[], yticks=[])
        axes.margins(0.25)
        return drawn

    @plot
    def nearest(found: list[int], target: Tensor) -> Figure:
        drawn = figure(2.8, NARROW)
        # A layout is reused for labels with as many letters, which may be wider.
        drawn.set_layout_engine("constrained", w_pad=0.2)
        axes = drawn.subplots()
        cosines = torch.cosine_similarity(table[found], target, dim=-1)
        bars = axes.barh(range(5), cosines.tolist(), color=[VECTOR] + [GREY] * 4)
        axes.bar_label(bars, fmt="%.2f", padding=3)
        axes.set_yticks(range(5), token_labels(tokenizer, found))
        axes.set(title="Nearest to the target, b - a + c", xlabel="cosine similarity")
        axes.set(xlim=(0, 1), ylim=(4.6, -0.6))
        return drawn

    def draw(a: str, b: str, c: str) -> Picture:
        given = [token(word) for word in (a, b, c)]
        if len(set(given)) < 3:
            raise CourseError("Choose three different words.")
        found = analogy(table, *given, k=5)
        origin, to_b, to_c = table[given]
        return in_a_plane(given, found[0]) + nearest(found, to_b - origin + to_c)

    words = {"a": ("a:", "man"), "b": ("is to b:", "woman"), "c": ("as c:", "uncle")}
    controls = {name: text_box(*word, "190px") for name, word in words.items()}
    others = [("France", "Paris", "Japan"), ("walk", "walked", "swim")]
    return Panel(draw, controls, discussed=[dict(zip("abc", o, strict=True)) for o in others])


def position_lab(learned: Tensor, sinusoidal_positions: Callable, compare: bool = True) -> Panel:
    """Show GPT-2's learned position embeddings beside the sinusoidal ones, as heat maps.

    `learned` has a row for each position. With `compare`, it also plots the cosine similarity of a
    chosen position to the others.
    """
    learned = learned.detach()
    tables = {"Learned (GPT-2)": learned, "Sinusoids": sinusoidal_positions(*learned.shape)}

    @cache
    @plot
    def heat_map(title: str, length: int) -> Figure:
        table = tables[title]
        if table is learned:
            # Most learned features barely vary, and would make a blank picture.
            features = table.std(dim=0).argsort(descending=True)[:48]
            label = "the 48 features that vary most"
        else:
            features = torch.arange(0, table.shape[1], 16)
            label = "every 16th feature"
        shown = table[:length, features].T
        limit = float(shown[:, 1:].abs().max())
        drawn = figure(2.7, NARROW)
        axes = drawn.subplots()
        image = axes.imshow(shown, aspect="auto", cmap=SIGNED, vmin=-limit, vmax=limit)
        drawn.colorbar(image, ax=axes)
        axes.set(title=title, xlabel="position", ylabel=label, yticks=[])
        return drawn

    @plot
    def similarities(position: int, length: int) -> Figure:
        drawn = figure(2.8, NARROW)
        axes = drawn.subplots()
        for title, table in tables.items():
            colour, dashes = (PARAMETER, "--") if table is learned else (VECTOR, "-")
            cosines = torch.cosine_similarity(table[:length], table[position], dim=-1)
            axes.plot(cosines, label=title, color=colour, linestyle=dashes)
        axes.axvline(position, color=GREY, linewidth=1)
        axes.set(title=f"Likeness to position {position}")
        axes.set(xlabel="position", ylabel="cosine similarity")
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.25), ncols=2)
        return drawn

    def heat_maps(length: int) -> Picture:
        learned_map, sinusoid_map = (heat_map(title, length) for title in tables)
        return learned_map + sinusoid_map

    def draw(position: int, length: int) -> Picture:
        return heat_maps(length) + similarities(position, length)

    length = choice("Positions shown", [64, 256, len(learned)], 2)
    if not compare:
        return Panel(heat_maps, {"length": length})
    position = slider("Position", 100, 0, len(learned) - 1)
    length.observe(lambda change: setattr(position, "max", change["new"] - 1), "value")
    return Panel(draw, {"position": position, "length": length})
