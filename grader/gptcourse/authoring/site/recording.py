"""What the front page's explorer shows, recorded from the real GPT-2.

Each recording is a script, which the page loads when it is wanted. Unlike JSON, a script also
loads in a page that is opened from disk.
"""

import base64
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gptref import load_gpt2
from gptviz.explorer import Explorer, explore, views, widget

PROMPTS = [
    widget.PROMPT,
    "The cat sat on the mat. The cat sat on the",
    "The capital of Japan is the city of",
]
BREAKS = ["scale", "mask", "norms", "shortcuts", "gelu", "positions"]
STAGES = ["embedding", "attention", "feed-forward", "stream", "logits"]
THE_SAME_IN_EVERY_BLOCK = ["embedding", "logits"]


def files() -> Iterator[tuple[str, bytes]]:
    explorer = explore(load_gpt2())
    facts = {"sizes": explorer.sizes | {"recorded": PROMPTS}, "colours": explorer.colours}
    player = Path(__file__).with_name("player.js").read_text("utf-8")
    code = widget.SCRIPT.replace("export default", "const explorer =")
    yield (
        "explorer.js",
        f"{{\n{code}\n{player}\nplay(explorer, {json.dumps(facts)});\n}}\n".encode(),
    )
    yield "explorer.css", widget.STYLE.encode()
    for number, prompt in enumerate(PROMPTS):
        explorer.breaks, explorer.prompt = [], prompt
        yield from _stages(explorer, number)
        for breaks in [[], *([name] for name in BREAKS)]:
            explorer.breaks = breaks
            yield _script(f"{number}-{''.join(breaks) or 'intact'}", _run(explorer))


def _run(explorer: Explorer) -> dict[str, Any]:
    assert explorer.run
    trace, inspector = explorer.run.trace, explorer.inspector
    heads = [(b, h) for b in range(inspector.n_layers) for h in range(inspector.n_heads)]
    weights = [views.head_weights(trace, *head) for head in heads]
    logits = trace.logits[0, -1].float().sort(descending=True).values
    return {
        "overview": explorer.overview,
        "comparison": explorer.comparison,
        "candidates": explorer.candidates,
        "weights": [[[round(w, 3) for w in row] for row in head] for head in weights],
        "logits": logits.numpy().tobytes() if explorer.candidates else b"",
    }


def _stages(explorer: Explorer, number: int) -> Iterator[tuple[str, bytes]]:
    assert explorer.run
    for stage in STAGES:
        blocks = 1 if stage in THE_SAME_IN_EVERY_BLOCK else explorer.inspector.n_layers
        heads = range(explorer.inspector.n_heads if stage == "attention" else 1)
        for block in range(blocks):
            grids = [views.stage_grids(explorer.run.trace, stage, block, head) for head in heads]
            yield _script(f"{number}-{stage}-{block}", grids)


def _script(name: str, data: object) -> tuple[str, bytes]:
    text = json.dumps(data, default=lambda raw: {"base64": base64.b64encode(raw).decode()})
    return f"recorded/{name}.js", f"document.currentScript.recording = {json.dumps(text)};".encode()
