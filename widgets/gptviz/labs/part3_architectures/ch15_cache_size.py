"""Chapter 15's lab of grouped-query attention: the memory that the KV cache takes."""

from collections.abc import Callable

from matplotlib.figure import Figure

from gptref import GPTConfig, ModernConfig, ModernGPT
from gptref.io.checkpoints import build_uninitialized
from gptviz.ui.panel import Panel, slider
from gptviz.ui.plotting import figure, plot
from gptviz.ui.style import GREY, KEY, NARROW, PARAMETER


def cache_size_lab(config: ModernConfig, cache_bytes: Callable) -> Panel:
    """See the size of a model's KV cache, for each number of key and value heads it could have."""
    designs = [n for n in range(config.n_heads, 0, -1) if config.n_heads % n == 0]

    weights = 4 * sum(p.numel() for p in build_uninitialized(ModernGPT, config).parameters()) / 1e6

    def megabytes(kv_heads: int, length: int) -> float:
        sizes = GPTConfig(d_model=kv_heads * config.d_head, n_heads=1, n_layers=config.n_layers)
        return cache_bytes(sizes, length) / 1e6

    @plot
    def draw(length: int, texts: int) -> Figure:
        drawn = figure(2.7, NARROW)
        axes = drawn.subplots()
        names = [
            f"G = {n}\n(this model)" if n == config.n_kv_heads else f"G = {n}" for n in designs
        ]
        sizes = [texts * megabytes(n, length) for n in designs]
        colours = [KEY if n == config.n_kv_heads else GREY for n in designs]
        bars = axes.barh([*names, "the weights"], [*sizes, weights], color=[*colours, PARAMETER])
        axes.bar_label(bars, fmt="{:,.0f} MB", padding=3)
        axes.invert_yaxis()
        axes.margins(x=0.4)
        axes.locator_params(axis="x", nbins=3)
        title = f"The cache for {texts} × {length:,} tokens,\nwith G key and value heads"
        axes.set(title=title, xlabel="MB in float32")
        return drawn

    controls = {
        "length": slider("Tokens", config.context_length, 512, config.context_length, 512),
        "texts": slider("Texts at once", 1, 1, 64),
    }
    return Panel(draw, controls, discussed=[{"texts": 2}])
