"""Still pictures, which stand in for widgets when no kernel is behind them.

That is so in a saved or exported notebook, on the website, and after a restart. Every widget is
displayed with its still below it, and a style rule hides whichever of the two is not wanted.
"""

from html import escape

from IPython.display import display

from gptviz.ui.markup import PLAIN
from gptviz.ui.style import GREY, Picture

ADVICE = "To work its controls, run the notebook down to this cell."


class WithStill:
    """A mixin for a widget that is displayed with its still. The widget implements `still`."""

    model_id: str  # ipywidgets' id of the widget.

    def still(self) -> Picture:
        raise NotImplementedError

    def _ipython_display_(self) -> None:
        """Display the widget as ipywidgets would, and then its still as a second output."""
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        display({"application/vnd.jupyter.widget-view+json": view, "text/plain": ""}, raw=True)
        still = self.still()
        caption = f"<b>A still picture of a widget.</b> <span>{ADVICE}</span>"
        html = (
            f'{_hiding_style(self.model_id)}<div class="gptviz-still gptviz-{self.model_id}" '
            f'style="border: 1px dashed {GREY}; border-radius: 4px; padding: 6px 10px">'
            f'<p style="margin: 0 0 6px">{caption}</p>{still.html}</div>'
        )
        display({"text/html": html, "text/plain": still.text}, raw=True)


def variation(title: str, picture: Picture) -> Picture:
    """Return another state of a widget, folded, since a reader is asked to predict it first."""
    summary = f'<summary {PLAIN} style="cursor: pointer">With {escape(title)}</summary>'
    return Picture(f"<details>{summary}{picture.html}</details>", "")


def _hiding_style(model_id: str) -> str:
    """Return the style that hides a still while its widget lives, and the widget afterwards."""
    output = ".jp-OutputArea-child"  # JupyterLab's box round one output of a cell.
    disconnected = ".jupyter-widgets-disconnected"  # A widget whose kernel has gone.
    live_widget = f".gptviz-{model_id}.gptviz-live:not({disconnected}, {disconnected} *)"
    still = f".gptviz-{model_id}.gptviz-still"
    output_above_still = f"{output}:has(.jupyter-widgets, .gptviz-live):has(+ {output} {still})"
    hidden = [
        # While the widget lives: the still, in any editor, and its empty box in JupyterLab.
        f"body:has({live_widget}) {still}",
        f".jp-OutputArea:has({live_widget}) {output}:has({still})",
        # Afterwards: the dead widget, or the error notice that has taken its place.
        f".jp-OutputArea:not(:has({live_widget})) {output_above_still}",
    ]
    return f"<style>{', '.join(hidden)} {{ display: none !important }}</style>"
