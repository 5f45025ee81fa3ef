"""Chapter 01's widgets: the tokenizer, analogies and position tables."""

from collections.abc import Callable
from functools import cache

import tiktoken
import torch
from matplotlib.figure import Figure
from torch import Tensor

from gptref import CourseError, merge_ranks
from gptviz.markup import chips, paragraph, token_labels, visible
from gptviz.panel import Panel, choice, short_prompt, slider, text_box
from gptviz.style import BLUE, GREY, ORANGE, SIGNED, Picture, figure, plot

MAX_WORD_BYTES = 40


def show_tokens(tokenizer: tiktoken.Encoding, *texts: str) -> Picture:
    """Each text as a row of its tokens, with their ids."""
    rows = [tokenizer.encode_ordinary(text) for text in texts]
    pictures = [chips(token_labels(tokenizer, ids), ids) for ids in rows]
    return sum(pictures[1:], pictures[0])


def tokenizer_lab(tokenizer: tiktoken.Encoding, best_pair: Callable, merge_pair: Callable) -> Panel:
    """Tokenize typed text, and replay the merges of its last word with the learner's functions."""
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
        picture += paragraph("The last word, a merge at a time. The new piece is orange:")
        picture += chips([visible(piece) for piece in pieces])
        while (index := best_pair(pieces, ranks)) is not None:
            pieces = merge_pair(pieces, index)
            picture += chips([visible(piece) for piece in pieces], marked=index)
        return picture

    return Panel(draw, {"text": text_box("Text", "Data visualization empowers")})


def analogy_lab(table: Tensor, tokenizer: tiktoken.Encoding, analogy: Callable) -> Panel:
    """Solve a typed analogy with the learner's function, and draw it in a plane."""
    table = table.detach()

    def token(word: str) -> int:
        ids = tokenizer.encode_ordinary(" " + word.strip()[:100])
        if len(ids) != 1 or not word.strip():
            raise CourseError(f"{word[:100]!r} is not one token: try a commoner word.")
        return ids[0]

    @plot
    def draw(a: str, b: str, c: str) -> Figure:
        given = [token(word) for word in (a, b, c)]
        if len(set(given)) < 3:
            raise CourseError("Choose three different words.")
        found = analogy(table, *given, k=5)
        origin, to_b, to_c = table[given]
        target = to_b - origin + to_c
        plane, signs = torch.linalg.qr(torch.stack([to_b - origin, to_c - origin], dim=1))
        points = (table[[*given, found[0]]] - origin) @ plane * signs.diagonal().sign()
        drawn = figure(3.1)
        left, right = drawn.subplots(1, 2, width_ratios=[3, 2])
        for start, end in [(points[0], points[1]), (points[2], points[2] + points[1])]:
            arrow = {"arrowstyle": "->", "color": GREY, "linewidth": 1.5}
            left.annotate("", end.tolist(), start.tolist(), arrowprops=arrow)
        left.scatter(*(points[2] + points[1]), marker="x", color=GREY)
        left.annotate(
            "b - a + c", (points[2] + points[1]).tolist(), (-20, 8), textcoords="offset points"
        )
        left.scatter(*points.T, color=[BLUE, BLUE, BLUE, ORANGE])
        for label, point in zip(token_labels(tokenizer, [*given, found[0]]), points, strict=True):
            left.annotate(label, point.tolist(), (4, -12), textcoords="offset points")
        left.set(title="The plane through a, b and c", xlabel="along b - a", ylabel="towards c")
        left.margins(0.2)
        cosines = torch.cosine_similarity(table[found], target, dim=-1)
        right.bar_label(
            right.barh(range(5), cosines.tolist(), color=[ORANGE] + [GREY] * 4),
            fmt="%.2f",
            padding=3,
        )
        right.set_yticks(range(5), token_labels(tokenizer, found))
        right.set(title="Nearest to b - a + c", xlabel="cosine", xlim=(0, 1), ylim=(4.6, -0.6))
        return drawn

    words = {"a": ("a:", "man"), "b": ("is to b:", "woman"), "c": ("as c:", "uncle")}
    controls = {name: text_box(*word, "190px") for name, word in words.items()}
    others = [("France", "Paris", "Japan"), ("walk", "walked", "swim")]
    return Panel(draw, controls, discussed=[dict(zip("abc", o, strict=True)) for o in others])


def position_lab(learned: Tensor, sinusoidal_positions: Callable) -> Panel:
    """GPT-2's learned position table beside the learner's sinusoids."""
    learned = learned.detach()
    tables = {"Learned (GPT-2)": learned, "Sinusoids (yours)": sinusoidal_positions(*learned.shape)}

    @cache
    @plot
    def heat_maps(length: int) -> Figure:
        drawn = figure(2.6)
        for axes, (title, table) in zip(drawn.subplots(1, 2), tables.items(), strict=True):
            # Most learned features barely vary, so show the liveliest of them.
            liveliest = table.std(dim=0).argsort(descending=True)[:48]
            shown = table[:length, liveliest if table is learned else slice(0, None, 16)].T
            limit = float(shown[:, 1:].abs().max())
            image = axes.imshow(shown, aspect="auto", cmap=SIGNED, vmin=-limit, vmax=limit)
            drawn.colorbar(image, ax=axes)
            label = "the 48 liveliest features" if table is learned else "every 16th feature"
            axes.set(title=title, xlabel="position", ylabel=label, yticks=[])
        return drawn

    @plot
    def similarities(position: int, length: int) -> Figure:
        drawn = figure(2.2)
        axes = drawn.subplots()
        for title, table in tables.items():
            axes.plot(torch.cosine_similarity(table[:length], table[position], dim=-1), label=title)
        axes.axvline(position, color=GREY, linewidth=1)
        axes.set(title=f"Likeness to position {position}", xlabel="position", ylabel="cosine")
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
        return drawn

    def draw(position: int, length: int) -> Picture:
        return heat_maps(length) + similarities(position, length)

    position = slider("Position", 100, 0, len(learned) - 1)
    length = choice("Positions shown", [64, 256, len(learned)], 2)
    length.observe(lambda change: setattr(position, "max", change["new"] - 1), "value")
    return Panel(draw, {"position": position, "length": length})
