"""Chapter 00's first lab: what the real GPT-2 expects to come next."""

import tiktoken
import torch

from gptref.fast import tuned
from gptviz.real_models import Model
from gptviz.ui.charts import probability_bars
from gptviz.ui.markup import chips, token_labels
from gptviz.ui.panel import Panel, short_prompt, text_box
from gptviz.ui.style import Picture


def next_token_lab(model: Model, tokenizer: tiktoken.Encoding, prompt: str) -> Panel:
    """Type a prompt, and see the ten tokens that a model finds likeliest to come next."""
    model = tuned(model)

    @torch.no_grad()
    def draw(prompt: str) -> Picture:
        ids = short_prompt(tokenizer, prompt)
        top = model(ids)[0, -1].softmax(dim=-1).topk(10)
        title = f"The ten likeliest next tokens hold {top.values.sum():.0%} of the probability"
        bars = probability_bars(token_labels(tokenizer, top.indices), top.values, title)
        return chips(token_labels(tokenizer, ids[0])) + bars

    controls = {"prompt": text_box("Prompt", prompt)}
    return Panel(draw, controls, discussed=[{"prompt": "Thank you very"}])
