"""What the front page's explorer shows, recorded from the real GPT-2.

Each recording is a script, which the page loads when it is wanted. Unlike JSON, a script also
loads in a page that is opened from disk.
"""

import base64
import json
from collections.abc import Iterator, Sequence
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
STAGES_OUTSIDE_THE_BLOCKS = ["embedding", "logits"]
# The explorer opens on this block. It is the only one whose matrices are recorded for the broken
# models too, since recording every block's would add about 100 MB to the site.
FIRST_SHOWN_BLOCK = 4


def record_explorer() -> Iterator[tuple[str, bytes]]:
    """Yield the path and the content of the explorer's script, its style and each recording."""
    explorer = explore(load_gpt2())
    yield "explorer.js", _bundle_script(explorer).encode()
    yield "explorer.css", widget.STYLE.encode()
    for number, prompt in enumerate(PROMPTS):
        explorer.breaks = []
        explorer.prompt = prompt
        yield from _record_stages(explorer, f"{number}-intact", range(explorer.inspector.n_layers))
        yield _make_recording(f"{number}-intact", _capture_run(explorer))
        for broken_part in BREAKS:
            explorer.breaks = [broken_part]
            yield from _record_stages(explorer, f"{number}-{broken_part}", [FIRST_SHOWN_BLOCK])
            yield _make_recording(f"{number}-{broken_part}", _capture_run(explorer))


def _bundle_script(explorer: Explorer) -> str:
    """Return the widget's script, joined to player.js, which answers it in place of a kernel."""
    widget_code = widget.SCRIPT.replace("export default", "const explorer =")
    player_code = Path(__file__).with_name("player.js").read_text("utf-8")
    state = {
        "sizes": explorer.sizes | {"recorded": PROMPTS},
        "colours": explorer.colours,
        "block": FIRST_SHOWN_BLOCK,
    }
    return f"{{\n{widget_code}\n{player_code}\nplay(explorer, {json.dumps(state)});\n}}\n"


def _capture_run(explorer: Explorer) -> dict[str, Any]:
    """Return what the explorer shows for its current prompt and breaks."""
    assert explorer.run
    trace = explorer.run.trace
    attention_weights = []
    for block in range(explorer.inspector.n_layers):
        for head in range(explorer.inspector.n_heads):
            matrix = views.head_weights(trace, block, head)
            attention_weights.append([[round(weight, 3) for weight in row] for row in matrix])
    # From these the player works out the probabilities, for any temperature, top-k and top-p.
    logits = trace.logits[0, -1].float().sort(descending=True).values
    return {
        "overview": explorer.overview,
        "comparison": explorer.comparison,
        "candidates": explorer.candidates,
        "weights": attention_weights,
        "logits": logits.numpy().tobytes() if explorer.candidates else b"",
    }


def _record_stages(
    explorer: Explorer, run_name: str, blocks: Sequence[int]
) -> Iterator[tuple[str, bytes]]:
    """Yield a recording of each stage's matrices in these blocks. Attention's has every head."""
    assert explorer.run
    trace = explorer.run.trace
    for stage in STAGES:
        stage_blocks = [0] if stage in STAGES_OUTSIDE_THE_BLOCKS else blocks
        n_heads = explorer.inspector.n_heads if stage == "attention" else 1
        for block in stage_blocks:
            grids = [views.stage_grids(trace, stage, block, head) for head in range(n_heads)]
            yield _make_recording(f"{run_name}-{stage}-{block}", grids)


def _make_recording(name: str, data: object) -> tuple[str, bytes]:
    """Return the path and the content of a script that hands the player `data`, as JSON text."""
    json_text = json.dumps(data, default=_encode_bytes)
    script = f"document.currentScript.recording = {json.dumps(json_text)};"
    return f"recorded/{name}.js", script.encode()


def _encode_bytes(content: bytes) -> dict[str, str]:
    return {"base64": base64.b64encode(content).decode()}
