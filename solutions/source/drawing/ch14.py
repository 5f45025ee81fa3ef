"""The figures of chapter 14: reading "thu 27 sep 1984", and a small model trained on dates."""

import math
from functools import cache

import torch
from torch import Tensor, nn

from drawing.canvas import (
    FAINT,
    KEY,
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
)
from gptref import (
    GPTConfig,
    Translator,
    date_pairs,
    next_token_loss,
    sinusoidal_positions,
    translate,
)
from gptviz.labs.part3_architectures.ch14_cross_attention import alignment

SOURCE, TARGET = ["thu", "27", "sep", "1984"], ["^", "1984"]
KINDS = ["day", "month", "year"]
CONTENTS = ["27", "09", "10", "1984", "1985"]
Q = torch.tensor([[0.0, 0, 3], [0, 3, 0]])
K = torch.tensor([[0.0, 0, 0], [2, 0, 0], [0, 2, 0], [0, 0, 2]])
V = torch.tensor([[0.0, 0, 0, 0, 0], [10, 0, 0, 0, 0], [0, 10, 0, 0, 0], [0, 0, 0, 10, 0]])
SCORES = Q @ K.T
WEIGHTS = (SCORES / math.sqrt(3)).softmax(dim=-1)

WRITTEN, STANDARD = "27 september 1984", "1984-09-27"
PAIRS = date_pairs(21000)
ALPHABET = "_^" + "".join(sorted({character for pair in PAIRS for character in "".join(pair)}))
CONFIG = GPTConfig(vocab_size=len(ALPHABET), d_model=64, n_heads=4, n_layers=1, dropout=0)
STEPS = 900


def encode(texts: list[str]) -> Tensor:
    rows = [torch.tensor([ALPHABET.index(character) for character in text]) for text in texts]
    return nn.utils.rnn.pad_sequence(rows, batch_first=True)


@cache
def trained() -> Translator:
    """The chapter's model, trained as the chapter trains it."""
    torch.manual_seed(0)
    sources = encode([written for written, _ in PAIRS])
    targets = encode(["^" + standard for _, standard in PAIRS])
    model = Translator(CONFIG)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda done: min((done + 1) / 50, 1 - done / STEPS)
    )
    for _ in range(STEPS):
        rows = torch.randint(1000, len(PAIRS), (64,))
        optimizer.zero_grad()
        next_token_loss(model(sources[rows], targets[rows, :-1]), targets[rows, 1:]).backward()
        optimizer.step()
        schedule.step()
    return model.eval().requires_grad_(False)


def task() -> None:
    canvas = Canvas(23)
    title = f"source: {len(WRITTEN)} characters"
    source = canvas.grid(1.9, 3.6, [list(WRITTEN.replace(" ", "␣"))], title=title, cell_width=2.6)
    target = canvas.grid(11, 15.6, [list(STANDARD)], cell_width=2.6)
    canvas.text(MIDDLE, 20.2, f"target: {len(STANDARD)} characters", bold=True)
    for before, after in [("27", "27"), ("september", "09"), ("1984", "1984")]:
        ends = []
        for grid, text, part, y in [
            (source, WRITTEN, before, 7.2),
            (target, STANDARD, after, 14.8),
        ]:
            first = text.index(part)
            left, right = grid.x(first) - 1, grid.x(first + len(part) - 1) + 1
            canvas.line((left, y), (right, y), width=2.4)
            ends.append(((left + right) / 2, y))
        (from_x, from_y), (to_x, to_y) = ends
        canvas.arrow((from_x, from_y), (to_x, to_y - 0.6))
    canvas.save("cross-task")


def vectors() -> None:
    canvas = Canvas(41)
    canvas.heading(1.8, "From the target")
    canvas.grid(5.4, 8.4, Q, QUERY, TARGET, KINDS, "queries: I want a", 5.8)
    canvas.text(27, 1.8, "From the source", align="left", bold=True)
    canvas.grid(30, 8.4, K, KEY, SOURCE, KINDS, "keys: I am a", 5.8)
    canvas.grid(21.4, 28, V, VALUE, SOURCE, CONTENTS, "values: write this", 5.2)
    canvas.save("cross-vectors")


def rectangle() -> None:
    canvas = Canvas(40)
    scores = canvas.grid(11, 5.5, SCORES, SCORE, TARGET, SOURCE, "scores (2, 4)", 6.5)
    canvas.arrow((MIDDLE, 11.5), (MIDDLE, 14.6))
    canvas.text(MIDDLE + 1.2, 13, "÷ √3, softmax", align="left", colour=FAINT)
    weights = canvas.grid(
        11, 19.3, WEIGHTS, PROBABILITY, TARGET, SOURCE, "weights (2, 4)", 6.5, 2.8, 2, 1
    )
    canvas.arrow((MIDDLE, 25.3), (MIDDLE, 28.4))
    canvas.text(MIDDLE + 1.2, 26.8, "mix the 4 values", align="left", colour=FAINT)
    outputs = canvas.grid(
        9, 33.1, WEIGHTS @ V, VALUE, TARGET, CONTENTS, "outputs (2, 5)", 6, 2.8, 1, 10
    )
    for grid in (scores, weights, outputs):
        canvas.outline(grid, row=0)
    canvas.save("cross-rectangle")


def layer() -> None:
    canvas = Canvas(41)
    t, s, d, h = len(STANDARD), len(WRITTEN), CONFIG.d_model, CONFIG.n_heads
    canvas.box(9, 2.6, 16, f"x (1, {t}, {d})", VECTOR)
    canvas.box(32.5, 2.6, 22, f"memory (1, {s}, {d})", VECTOR)
    canvas.arrow((9, 4.2), (9, 8.4))
    for x in (25, 40):
        canvas.arrow((32.5, 4.2), (32.5, 6), (x, 6), (x, 8.4))
    for x, name, colour, length in [
        (9, "query", QUERY, t),
        (25, "key", KEY, s),
        (40, "value", VALUE, s),
    ]:
        canvas.box(x, 10, 13, name, PARAMETER)
        canvas.arrow((x, 11.6), (x, 13.4))
        canvas.box(x, 15, 13, f"(1, {length}, {d})", colour)
    for x in (9, 25):
        canvas.arrow((x, 16.6), (x, 19.8))
    canvas.box(17, 21.4, 29, f"weights (1, {h}, {t}, {s})", PROBABILITY)
    canvas.arrow((17, 23), (17, 25.6))
    canvas.arrow((40, 16.6), (40, 25.6))
    canvas.box(MIDDLE, 27.2, 44, f"mix the values, merge the heads (1, {t}, {d})", "white")
    canvas.arrow((MIDDLE, 28.8), (MIDDLE, 31))
    canvas.box(MIDDLE, 32.6, 13, "out", PARAMETER)
    canvas.arrow((MIDDLE, 34.2), (MIDDLE, 36.4))
    canvas.box(MIDDLE, 38, 28, f"an update for x (1, {t}, {d})", VECTOR)
    canvas.save("cross-layer")


def masks() -> None:
    canvas = Canvas(42)
    source, target = [*SOURCE[1:], "pad"], [*TARGET, "09"]
    is_real = torch.tensor([token != "pad" for token in source])

    def mask(left: float, top: float, allowed: Tensor, *names: list[str], title: str) -> None:
        marks = [["✓" if may else "✗" for may in row] for row in allowed.tolist()]
        colours = [[TOKEN if may else WRONG for may in row] for row in allowed.tolist()]
        canvas.grid(left, top, marks, colours, names[0], names[1], title, 4.8)

    mask(14.4, 5.5, is_real.expand(4, 4), source, source, title="encoder: source reads source")
    canvas.heading(21.5, "decoder")
    causal = torch.ones(3, 3, dtype=torch.bool).tril()
    mask(6, 28.6, causal, target, target, title="target reads target")
    mask(28, 28.6, is_real.expand(3, 4), target, source, title="target reads source")
    canvas.text(MIDDLE, 39.8, "rows: queries      columns: keys", colour=FAINT)
    canvas.save("cross-masks")


def block() -> None:
    canvas = Canvas(50)
    path, side = 8, 25
    shape = f"(1, {len(STANDARD)}, {CONFIG.d_model})"
    canvas.box(path, 2.4, 14, f"x {shape}", VECTOR)
    for number, name in enumerate(["attention", "cross_attention", "feed_forward"]):
        top = 4 + 13.8 * number
        canvas.arrow((path, top), (path, top + 5.8), width=2.4)
        canvas.arrow((path, top + 1.2), (side, top + 1.2), (side, top + 2.8))
        canvas.box(side, top + 4.4, 17, name, PARAMETER, bold=number == 1)
        canvas.arrow((side, top + 6), (side, top + 7.2), (path + 1.6, top + 7.2))
        canvas.box(path, top + 7.2, 3.2, "+", "white", 2.8)
        canvas.arrow((path, top + 8.6), (path, top + 10.6), width=2.4)
        canvas.box(path, top + 12.2, 10, f"norm{number + 1}", PARAMETER)
    canvas.arrow((path, 45.4), (path, 48.6), width=2.4)
    canvas.text(path + 1.5, 47.6, shape, align="left", colour=FAINT)
    canvas.box(41, 15, 12, f"memory\n(1, {len(WRITTEN)}, {CONFIG.d_model})", VECTOR, 5)
    canvas.arrow((41, 17.5), (41, 21.6), (33.5, 21.6))
    canvas.box(41, 29.4, 12, "its padding\nmask", height=5)
    canvas.arrow((41, 26.9), (41, 22.8), (33.5, 22.8))
    canvas.save("cross-block")


def positions() -> None:
    canvas = Canvas(38)
    tokens = ["1", "9", "1"]
    learned = torch.tensor([[1.0, 0, 2, 0], [0, 2, 0, 1], [1, 0, 2, 0]])
    waves = sinusoidal_positions(3, 4)
    places = [f"position {place}" for place in range(3)]
    both = [f'"{token}" at {place}' for place, token in enumerate(tokens)]
    names = [f'"{token}"' for token in tokens]
    canvas.grid(13, 3.2, learned, PARAMETER, names, (), "token embeddings: learned", 7)
    canvas.grid(13, 15.6, waves, TOKEN, places, (), "+ sinusoids: fixed", 7, decimals=2)
    total = canvas.grid(13, 28, learned + waves, VECTOR, both, (), "= the result", 7, decimals=2)
    canvas.outline(total, row=0)
    canvas.outline(total, row=2)
    canvas.save("cross-positions")


def model() -> None:
    canvas = Canvas(47)
    s, t, d = len(WRITTEN), len(STANDARD), CONFIG.d_model
    encoder = [
        (f"{WRITTEN}", TOKEN),
        ("embedding", PARAMETER),
        ("encoder block 0", PARAMETER),
        ("encoder block 1", PARAMETER),
        (f"memory (1, {s}, {d})", VECTOR),
    ]
    decoder = [
        (f"^{STANDARD[:-1]}", TOKEN),
        ("embedding", PARAMETER),
        ("decoder block 0", PARAMETER),
        ("decoder block 1", PARAMETER),
        ("head", PARAMETER),
        (f"logits (1, {t}, {CONFIG.vocab_size})", SCORE),
    ]
    for x, title, steps in [(10.6, f"source (1, {s})", encoder), (38, f"target (1, {t})", decoder)]:
        canvas.text(x, 1.8, title, bold=True)
        for step, (name, colour) in enumerate(steps):
            y = 5.4 + 7.6 * step
            canvas.box(x, y, 18.6, name, colour)
            if step:
                canvas.arrow((x, y - 6), (x, y - 1.6))
    canvas.line((19.9, 13), (28.7, 13), colour=FAINT, linestyle=":")
    canvas.text(24.3, 11.6, "shared", colour=FAINT)
    for y in (20.6, 28.2):
        canvas.arrow((19.9, 35.8), (24.3, 35.8), (24.3, y), (28.7, y), colour=VECTOR, width=2.4)
    canvas.save("cross-model")


def teacher_forcing() -> None:
    canvas = Canvas(26)
    whole = "^" + STANDARD
    canvas.grid(12, 1.5, [list(whole)], TOKEN, ["target"], cell_width=3.2)
    canvas.text(MIDDLE + 4, 7, "without its last token", colour=FAINT)
    reads = canvas.grid(12, 8.4, [list(whole[:-1])], TOKEN, ["it reads"], cell_width=3.2)
    wanted = canvas.grid(12, 15, [list(whole[1:])], TOKEN, ["to predict"], cell_width=3.2)
    canvas.text(MIDDLE + 4, 19.2, "without its first token", colour=FAINT)
    for place in range(len(STANDARD)):
        canvas.arrow((reads.x(place), reads.bottom), (wanted.x(place), wanted.top))
    canvas.text(MIDDLE, 23.6, f'Every position can also read "{WRITTEN}".')
    canvas.save("cross-teacher")


def writing() -> None:
    canvas = Canvas(39)
    texts = [WRITTEN, "5/12/2050"]
    written = translate(trained(), encode(texts), 1, 3).tolist()
    rows = [["^", *(ALPHABET[token] for token in row)] for row in written]
    for step in range(3):
        top = 4 + 12.6 * step
        canvas.heading(top - 2.2, f"Step {step + 1}: the target has shape (2, {step + 1})")
        so_far = canvas.grid(19, top, [row[: step + 1] for row in rows], TOKEN, texts, (), "", 3.4)
        canvas.arrow((so_far.right + 0.6, so_far.centre_y), (38.4, so_far.centre_y))
        canvas.text(34, so_far.centre_y - 1.4, "model", colour=FAINT)
        new = canvas.grid(39, top, [[row[step + 1]] for row in rows], PROBABILITY, cell_width=3.4)
        canvas.text(new.centre_x, new.bottom + 1.3, "best guesses", colour=FAINT)
    canvas.save("cross-writing")


def looking() -> None:
    canvas = Canvas(33)
    source = encode([WRITTEN])
    written = translate(trained(), source, 1, len(STANDARD))
    weights = alignment(trained(), CONFIG.n_heads, source, written).mean(dim=0)
    axes = canvas.plot(6, 4, 41, 23.5)
    axes.imshow(weights, cmap="Blues", vmin=0, aspect="auto")
    axes.set_xticks(range(len(WRITTEN)), WRITTEN.replace(" ", "␣"))
    axes.set_yticks(range(len(STANDARD)), [ALPHABET[token] for token in written[0]])
    axes.set(xlabel="the source", ylabel="being written")
    canvas.text(
        MIDDLE + 2, 2, f"The darkest weight is {weights.max():.2f}. White is 0.", colour=FAINT
    )
    canvas.save("cross-alignment")


def ending() -> None:
    canvas = Canvas(22)
    rows = [["7", "end"], ["4", "9", "5", "end"], ["8", "6", "end"]]
    longest = max(map(len, rows))
    shown = [row + ["0"] * (longest - len(row)) for row in rows]
    colours = [[PROBABILITY] * len(row) + [TOKEN] * (longest - len(row)) for row in rows]
    names = [f"row {number}" for number in range(len(rows))]
    steps = [f"step {step + 1}" for step in range(longest)]
    canvas.grid(11, 5.5, shown, colours, names, steps, "the result (3, 4)", 8.5)
    going = [
        ", ".join(str(number) for number, row in enumerate(rows) if step < len(row))
        for step in range(longest)
    ]
    canvas.grid(11, 16.5, [going], "white", ["rows fed"], cell_width=8.5)
    canvas.save("cross-ending")


def draw_all() -> None:
    for draw in (task, vectors, rectangle, layer, masks, block, positions, model, teacher_forcing):
        draw()
    for draw in (writing, looking, ending):
        draw()
