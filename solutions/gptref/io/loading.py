"""Loading a decoder of either architecture."""

from pathlib import Path

from gptref.gpt import GPT
from gptref.io.gpt2 import load_gpt2
from gptref.io.hub import is_modern
from gptref.io.smollm import load_smollm
from gptref.modern import ModernGPT


def load_model(model: str | Path) -> GPT | ModernGPT:
    """Return a published or trained decoder in eval mode: a GPT or a ModernGPT, as its files say.

    `model` is a short name such as gpt2 or smollm2, a hub id (owner/name) or a folder.
    """
    return load_smollm(model) if is_modern(model) else load_gpt2(model)
