"""The figures of chapter 08: from ids to logits, and from a checkpoint to a model."""

import torch
from matplotlib.patches import Rectangle
from torch import Tensor

from drawing import real
from drawing.canvas import (
    FAINT,
    INK,
    KEY,
    LINE,
    MIDDLE,
    PARAMETER,
    PROBABILITY,
    QUERY,
    SCORE,
    TOKEN,
    VALUE,
    VECTOR,
    WRONG,
    Canvas,
    number,
    tint,
)
from gptref import GPT, GPTConfig, encode_prompt, gpt2_tokenizer
from gptviz import token_labels
from gptviz.real_models import layer_outputs

VOCABULARY = ["The", "cat", "sat", "on", "the", "floor"]
CAT, FLOOR = 1, 5
FEATURES = ["article", "noun", "verb", "place"]
TOKEN_VECTORS = torch.tensor(
    [[2.0, 0, 0, 0], [0, 2, 0, -1], [0, 0, 3, 0], [0, 0, 0, 1], [1, 0, 0, 0], [0, 2, 0, 1]]
)
FINAL_VECTOR = torch.tensor([-1.0, 1, -1, 2])
LOGITS = FINAL_VECTOR @ TOKEN_VECTORS.T
TINY = GPTConfig(vocab_size=6, context_length=5, d_model=4, n_heads=2, n_layers=3)
TWO_INPUTS = torch.tensor([2.0, 1])


def sentence_ids() -> Tensor:
    return encode_prompt(gpt2_tokenizer(), real.SENTENCE)


def whole_model() -> None:
    model, ids = real.gpt2(), sentence_ids()
    embedded = model.embedding(ids)
    stream = model.blocks(embedded)
    normed = model.final_norm(stream)
    logits = model.head(normed)

    canvas = Canvas(55)
    top = canvas.grid(2, 3.4, ids, TOKEN, (), real.SENTENCE.split(), cell_width=5.8)
    canvas.text(33, top.centre_y, f"ids {tuple(ids.shape)}", align="left")
    steps = [
        ("embedding, then dropout", embedded, VECTOR),
        (f"{len(model.blocks)} blocks", stream, VECTOR),
        ("final norm", normed, VECTOR),
        ("LM head", logits, SCORE),
    ]
    y = top.bottom
    for name, result, colour in steps:
        canvas.arrow((top.centre_x, y), (top.centre_x, y + 7.8))
        canvas.box(top.centre_x, y + 3.4, 24, name, PARAMETER)
        shown = [[*result[0, -1, :3].tolist(), "…"]]
        row = canvas.grid(2, y + 7.8, shown, colour, cell_width=7.25, decimals=2)
        canvas.text(33, row.centre_y, str(tuple(result.shape)), align="left")
        y = row.bottom
    largest, best = logits[0, -1].max(dim=-1)
    token = gpt2_tokenizer().decode([int(best)]).strip()
    canvas.text(2, y + 3, f"The largest logit is {number(float(largest))}, for “{token}”", "left")
    canvas.save("gpt")


def head() -> None:
    canvas = Canvas(35)
    vector = canvas.grid(6.5, 5.5, FINAL_VECTOR, VECTOR, (), FEATURES, "final vector", 6)
    canvas.arrow((vector.centre_x, 8.5), (vector.centre_x, 13))
    canvas.text(vector.centre_x + 1, 10.6, "dot product with each row", "left", colour=FAINT)
    weight = canvas.grid(6.5, 13.2, TOKEN_VECTORS, PARAMETER, VOCABULARY, cell_width=6)
    logits = canvas.grid(33, 13.2, LOGITS[:, None], SCORE, cell_width=5)
    shares = LOGITS.softmax(dim=-1)[:, None]
    softmax = canvas.grid(41, 13.2, shares, PROBABILITY, cell_width=5.4, decimals=2, shade_up_to=1)
    for grid, name in [(weight, "weight (6, 4)"), (logits, "logits"), (softmax, "softmax")]:
        canvas.outline(grid, row=FLOOR)
        canvas.text(grid.centre_x, 32, name, bold=True)
    canvas.arrow((30.8, weight.centre_y), (32.8, weight.centre_y))
    canvas.arrow((38.4, weight.centre_y), (40.7, weight.centre_y))
    canvas.save("gpt-head")


def positions() -> None:
    words = real.SENTENCE.split()
    shares, best = real.trace().logits[0].softmax(dim=-1).max(dim=-1)
    guesses = token_labels(gpt2_tokenizer(), best)
    canvas = Canvas(26)
    canvas.heading(1.8, "What a position can see")
    canvas.text(39.5, 1.8, "its best guess", bold=True)
    for row, guess in enumerate(guesses):
        y = 5.8 + 4.2 * row
        for place, word in enumerate(words[: row + 1]):
            canvas.box(3.6 + 5.6 * place, y, 5.2, word, bold=place == row)
        canvas.arrow((6.4 + 5.6 * row, y), (32, y))
        name = guess.replace("␣", "").replace("↵", "line break")
        canvas.box(39.5, y, 15, f"{name} {shares[row]:.0%}", PROBABILITY)
    canvas.save("gpt-positions")


def tying() -> None:
    canvas = Canvas(39)
    canvas.heading(1.8, "On the way in: look up one row")
    canvas.box(7, 5.6, 11, f"id {CAT}: {VOCABULARY[CAT]}")
    canvas.box(MIDDLE - 2, 5.6, 12, "embedding", bold=True)
    canvas.grid(31.5, 4.2, TOKEN_VECTORS[CAT], VECTOR, cell_width=3.8)
    canvas.arrow((12.5, 5.6), (16, 5.6))
    canvas.arrow((28, 5.6), (31.5, 5.6))

    matrix = canvas.grid(14.4, 10.6, TOKEN_VECTORS, PARAMETER, VOCABULARY, (), "", 3.8, 2.6)
    canvas.outline(matrix, row=CAT)
    canvas.text(31.5, matrix.centre_y, "one parameter,\nshape (6, 4)", "left")
    canvas.arrow((22, matrix.top), (22, 7.3), colour=PARAMETER, width=2.5)
    canvas.arrow((22, matrix.bottom), (22, 29.6), colour=PARAMETER, width=2.5)

    canvas.grid(1, 29.9, FINAL_VECTOR, VECTOR, title="final vector", cell_width=3.3)
    canvas.box(21.7, 31.3, 10, "LM head", bold=True)
    canvas.grid(29.2, 29.9, LOGITS, SCORE, title="logits", cell_width=3)
    canvas.arrow((14.2, 31.3), (16.7, 31.3))
    canvas.arrow((26.7, 31.3), (29.2, 31.3))
    canvas.heading(36, "On the way out: score every row")
    canvas.save("gpt-tying")


def count() -> None:
    model = GPT(TINY)
    block = model.blocks[0]
    canvas = Canvas(47)
    side = 0.9

    def size(module: torch.nn.Module) -> int:
        return sum(parameter.numel() for parameter in module.parameters())

    def draw(x: float, top: float, name: str, module: torch.nn.Module) -> None:
        """A square for each number. A weight lies as in the file, so that its bias fits below."""
        canvas.text(x, top, f"{name}\n{size(module)}")
        y = top + 2.4
        for parameter in module.parameters():
            if isinstance(module, torch.nn.Linear) and parameter.dim() == 2:
                parameter = parameter.T
            rows, columns = torch.atleast_2d(parameter).shape
            if rows > 8:  # The tall weight of `project` is laid on its side, to save room.
                rows, columns = columns, rows
            fill = tint(PARAMETER, 0.45 if parameter.dim() == 2 else 1)
            for place in range(rows * columns):
                row, column = divmod(place, columns)
                corner = (x + (column - columns / 2) * side, y + row * side)
                canvas.axes.add_patch(Rectangle(corner, side, side, fc=fill, ec="white", lw=0.8))
            y += rows * side + 0.4

    outside = size(model) - size(model.blocks)
    canvas.heading(1.8, f"Outside the blocks: {outside}")
    draw(8, 5.4, "token", model.embedding.token)
    draw(24, 5.4, "position", model.embedding.position)
    draw(40, 5.4, "final norm", model.final_norm)
    canvas.heading(16, f"In each of {TINY.n_layers} blocks: {size(block)}")
    draw(5, 19.8, "norm1", block.norm1)
    for place, name in enumerate(["query", "key", "value", "out"]):
        draw(15 + 9 * place, 19.8, name, getattr(block.attention, name))
    draw(5, 30.4, "norm2", block.norm2)
    draw(19.5, 30.4, "expand", block.feed_forward.expand)
    draw(37.5, 30.4, "project", block.feed_forward.project)
    canvas.text(MIDDLE, 40.6, "Pale: weights. Dark: biases, scales and shifts.", colour=FAINT)
    total = f"{outside} + {TINY.n_layers} × {size(block)} = {size(model)} parameters"
    canvas.text(MIDDLE, 44.2, total, bold=True)
    canvas.save("gpt-count")


def fused() -> None:
    weight, bias = torch.arange(1.0, 13).reshape(2, 6), torch.arange(1, 7) / 10
    colours = [QUERY, QUERY, KEY, KEY, VALUE, VALUE]
    canvas = Canvas(35)
    whole = canvas.grid(13, 3.4, weight, [colours] * 2, title="c_attn: weight (2, 6), bias (6,)")
    canvas.text(12.4, whole.centre_y, "weight", "right")
    canvas.grid(13, 9.6, bias, [colours], ["bias"])
    parts = zip(["query", "key", "value"], weight.chunk(3, -1), bias.chunk(3, -1), strict=True)
    for place, (name, own_weight, own_bias) in enumerate(parts):
        left, colour = 9.4 + 12.8 * place, colours[2 * place]
        part = canvas.grid(left, 18.8, own_weight, colour, title=name)
        canvas.grid(left, 25, own_bias, colour, [] if place else ["bias"])
        canvas.arrow((whole.x(2 * place + 0.5), 12.7), (part.centre_x, 16.2))
        first, second = (number(output) for output in (TWO_INPUTS @ own_weight).tolist())
        canvas.text(part.centre_x, 32.6, f"({first}, {second})", bold=True)
    canvas.text(8.8, 21.6, "weight", "right")
    canvas.text(26.8, 30.2, "The input (2, 1) times each weight:", colour=FAINT)
    canvas.save("gpt-fused")


def transpose() -> None:
    stored = torch.arange(1.0, 7).reshape(2, 3)
    canvas = Canvas(39)

    def outputs(y: float, values: Tensor, colour: str, formula: str) -> None:
        canvas.text(37, y - 1.6, formula, code=True)
        canvas.grid(30.1, y, values, colour)

    canvas.heading(1.8, "In the file: (in, out)")
    canvas.text(37, 1.8, "x = (2, 1)", code=True)
    grid = canvas.grid(9, 4, stored, PARAMETER, ["in 0", "in 1"])
    canvas.outline(grid, column=0)
    outputs(6.8, TWO_INPUTS @ stored, VECTOR, "x @ weight")

    canvas.heading(12.6, "Transposed for torch: (out, in)")
    names = ["out 0", "out 1", "out 2"]
    canvas.outline(canvas.grid(9, 14.6, stored.T, PARAMETER, names), row=0)
    outputs(18.6, TWO_INPUTS @ stored, VECTOR, "x @ weight.T")

    canvas.heading(26.2, "Reshaped: the right shape, but wrong")
    reshaped = stored.reshape(3, 2)
    canvas.grid(9, 28.2, reshaped, WRONG, names)
    outputs(32.2, TWO_INPUTS @ reshaped.T, WRONG, "x @ weight.T")
    canvas.save("gpt-transpose")


def copy() -> None:
    stored = torch.tensor([10.0, 20, 30])
    canvas = Canvas(28)
    cases = [
        ("While torch is recording", "refused", torch.zeros(3), WRONG),
        ("Under torch.no_grad()", "copy_", stored, INK),
    ]
    for place, (title, verdict, held, colour) in enumerate(cases):
        top = 1.8 + 12 * place
        canvas.heading(top, title)
        source = canvas.grid(2, top + 4.6, stored, TOKEN, (), ["", "from the file", ""])
        target = canvas.grid(31, top + 4.6, held, PARAMETER, (), ["", "layer.bias", ""])
        canvas.outline(target)
        end = 24 if colour == WRONG else 30.6
        canvas.arrow((16.2, source.centre_y), (end, source.centre_y), colour=colour, width=2)
        canvas.text(23.4, top + 3.6, verdict, colour=colour)
        if colour == WRONG:
            canvas.line((24.4, source.top), (24.4, source.bottom), colour=WRONG, width=3)
    canvas.text(MIDDLE, 25, "The parameter stays. Only its numbers change.", colour=FAINT)
    canvas.save("gpt-copy")


def names() -> None:
    rows = [
        ("ln_1", "norm1", PARAMETER),
        ("", "attention.query", QUERY),
        ("attn.c_attn", "attention.key", KEY),
        ("", "attention.value", VALUE),
        ("attn.c_proj", "attention.out", PARAMETER),
        ("ln_2", "norm2", PARAMETER),
        ("mlp.c_fc", "feed_forward.expand", PARAMETER),
        ("mlp.c_proj", "feed_forward.project", PARAMETER),
    ]
    canvas = Canvas(42)
    canvas.text(8.5, 2, "file: h.7.", bold=True)
    canvas.text(36.5, 2, "model: blocks[7].", bold=True)
    for row, (theirs, ours, colour) in enumerate(rows):
        y = 5.8 + 4.1 * row
        if theirs:
            canvas.box(8.5, y, 14, theirs)
        canvas.box(36.5, y, 20, ours, colour)
        start = y if theirs else 5.8 + 4.1 * 2
        canvas.arrow((15.5, start), (26.5, y))
    canvas.text(18, 10.6, "split", colour=FAINT)
    canvas.box(8.5, 38.6, 14, "attn.bias", WRONG)
    canvas.text(17, 38.6, "a stored mask: not used", "left", colour=FAINT)
    canvas.save("gpt-names")


def keep_tie() -> None:
    old, new = TOKEN_VECTORS[FLOOR], 10 * TOKEN_VECTORS[FLOOR]
    canvas = Canvas(31)

    def layers(top: float, title: str, embedding_to: float, head_to: float) -> None:
        canvas.heading(top, title)
        for name, y, end in [("embedding", top + 4, embedding_to), ("LM head", top + 8.4, head_to)]:
            canvas.box(8, y, 13, name)
            canvas.arrow((14.5, y), (21.8, end))

    layers(1.8, "copy_: still one parameter", 7.4, 8.6)
    canvas.grid(22, 6.6, new, PARAMETER)
    canvas.text(41.5, 8, "new", "left")
    layers(15.2, "A new parameter: the tie is broken", 19.2, 23.6)
    canvas.grid(22, 17.8, new, PARAMETER)
    canvas.text(41.5, 19.2, "new", "left")
    canvas.grid(22, 22.2, old, WRONG)
    canvas.text(41.5, 23.6, "old", "left")
    canvas.text(MIDDLE, 28.4, "Of each matrix, only the row of floor is shown.", colour=FAINT)
    canvas.save("gpt-keep-tie")


def divergence() -> None:
    model, ids, faulty = real.gpt2(), sentence_ids(), "blocks.7.attention.out"
    weight = model.get_parameter(f"{faulty}.weight")
    right, kept = layer_outputs(model, ids), weight.clone()
    weight.copy_(kept.T)
    wrong = layer_outputs(model, ids)
    weight.copy_(kept)  # The other figures share this model.
    layers = list(right)
    gaps = [float((right[name] - wrong[name]).abs().max()) for name in layers]
    first = layers.index(faulty)
    assert not any(gaps[:first]) and all(gaps[first:]) and max(gaps) > gaps[first]

    canvas = Canvas(29)
    axes = canvas.plot(7.5, 2, 39, 21)
    axes.bar(range(len(gaps)), gaps, color=WRONG, width=0.8)
    axes.plot(range(first), gaps[:first], color=LINE, linewidth=4)
    starts = [layers.index(f"blocks.{block}.norm1") for block in range(len(model.blocks))]
    axes.set_xticks(starts, [str(block) for block in range(len(starts))])
    axes.set(xlabel="the layers in order, by block", ylabel="largest difference")
    height = max(gaps)
    label = "the first to differ:\nattention.out, block 7"
    y = 0.9 * gaps[first]
    axes.text(first - 10, y, label, ha="right", va="center")
    axes.annotate("", (first, y), (first - 9, y), arrowprops={"arrowstyle": "-|>", "color": INK})
    axes.text(first / 2, 0.06 * height, "no difference", ha="center", color=FAINT)
    canvas.save("gpt-divergence")


def draw_all() -> None:
    whole_model()
    head()
    positions()
    tying()
    count()
    fused()
    transpose()
    copy()
    names()
    keep_tie()
    divergence()
