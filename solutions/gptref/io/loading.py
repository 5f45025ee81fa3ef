"""Loading a decoder of either architecture."""

from pathlib import Path

from gptref.gpt import GPT
from gptref.io.gpt2 import load_gpt2
from gptref.io.hub import is_modern
from gptref.io.smollm import load_smollm
from gptref.modern import ModernGPT


def load_model(model: str | Path) -> GPT | ModernGPT:
    """A published or trained model in eval mode, by its name, hub id or folder."""
    return load_smollm(model) if is_modern(model) else load_gpt2(model)
