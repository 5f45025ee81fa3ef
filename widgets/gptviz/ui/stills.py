"""What stands in for a widget when no kernel is behind it: in a saved or exported notebook, on the
website, and after a restart."""

from html import escape

from IPython.display import display

from gptviz.ui.markup import PLAIN
from gptviz.ui.style import GREY, Picture

ADVICE = "To work its controls, run the notebook down to this cell."


def _style(model_id: str) -> str:
    """Hides the still while its widget lives, and the widget, or its error notice, afterwards."""
    own, output = f".gptviz-{model_id}", ".jp-OutputArea-child"
    # ipywidgets gives this class to a widget whose kernel has gone.
    gone = ".jupyter-widgets-disconnected"
    alive = f"{own}.gptviz-live:not({gone}, {gone} *)"
    still = f"{own}.gptviz-still"
    widget = f"{output}:has(.jupyter-widgets, .gptviz-live):has(+ {output} {still})"
    hidden = [
        f"body:has({alive}) {still}",
        f".jp-OutputArea:has({alive}) {output}:has({still})",
        f".jp-OutputArea:not(:has({alive})) {widget}",
    ]
    return f"<style>{', '.join(hidden)} {{ display: none !important }}</style>"


class WithStill:
    """Shows a widget with a still picture under it. Only one of the two is ever visible."""

    model_id: str

    def still(self) -> Picture:
        raise NotImplementedError

    def _ipython_display_(self) -> None:
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        display({"application/vnd.jupyter.widget-view+json": view, "text/plain": ""}, raw=True)
        still = self.still()
        caption = f"<b>A still picture of a widget.</b> <span>{ADVICE}</span>"
        html = (
            f'{_style(self.model_id)}<div class="gptviz-still gptviz-{self.model_id}" '
            f'style="border: 1px dashed {GREY}; border-radius: 4px; padding: 6px 10px">'
            f'<p style="margin: 0 0 6px">{caption}</p>{still.html}</div>'
        )
        display({"text/html": html, "text/plain": still.text}, raw=True)


def variation(title: str, picture: Picture) -> Picture:
    """Another state of a widget. It is folded, since a reader is asked to predict it first."""
    summary = f'<summary {PLAIN} style="cursor: pointer">With {escape(title)}</summary>'
    return Picture(f"<details>{summary}{picture.html}</details>", "")
