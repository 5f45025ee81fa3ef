"""Right GPTs in styles unlike the course's, and a way to plant a bug in one."""

import importlib.util
import sys
from pathlib import Path

import torch

FOLDER = Path(__file__).parent
STYLES = ["spelled_out", "fused", "einsums", "head_list", "rotary", "built_in"]


def edited_source(style, *texts):
    """Return a style's source, with each old text in `texts` replaced by the one after it."""
    source = (FOLDER / f"{style}.py").read_text("utf-8")
    for old, new in zip(texts[::2], texts[1::2], strict=True):
        assert source.count(old) == 1, old
        source = source.replace(old, new)
    return source


def build(style, folder, *texts, **sizes):
    """Return a model of some style, edited, from a file of its own in `folder`."""
    path = folder / f"{style}_{len(list(folder.iterdir()))}.py"
    path.write_text(edited_source(style, *texts), "utf-8")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    sys.modules[path.stem] = module
    spec.loader.exec_module(module)
    torch.manual_seed(0)
    return module.Model(**sizes)
