"""Controls above a picture that is drawn again whenever one of them changes."""

from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets as widgets
from torch import Tensor

from gptref import CourseError, Tokenizer, encode_prompt
from gptviz.ui.markup import paragraph
from gptviz.ui.stills import WithStill, variation
from gptviz.ui.style import Picture

MAX_TOKENS = 64
LABEL = {"description_width": "initial"}
Settings = dict[str, Any]


class Panel(WithStill, widgets.VBox):
    """Calls `draw` with each control's value under the control's name.

    `discussed` holds the other settings that a chapter's text speaks of, for the still to show.
    """

    def __init__(
        self,
        draw: Callable[..., Picture],
        controls: dict[str, widgets.ValueWidget],
        shown: Sequence[widgets.Widget] = (),
        discussed: Sequence[Settings] = (),
    ) -> None:
        self.draw, self.controls, self.discussed = draw, controls, discussed
        self.draw_still = draw  # Differs where part of the widget draws itself.
        self.view = widgets.HTML()
        bar = widgets.Box(list(shown or controls.values()), layout={"flex_flow": "row wrap"})
        super().__init__([bar, self.view])
        for name in ("panel", "live", self.model_id):
            self.add_class(f"gptviz-{name}")
        self.view.add_class("gptviz-view")
        for control in controls.values():
            control.observe(self.redraw, "value")
        self.redraw()

    def _drawn(self, draw: Callable[..., Picture], changes: Settings) -> Picture:
        # An exception in a callback would go to a log that the learner never sees.
        try:
            return draw(**{name: c.value for name, c in self.controls.items()} | changes)
        except CourseError as error:
            return paragraph(str(error))
        except Exception as error:
            return paragraph(f"Cannot draw this. {type(error).__name__}: {error}")

    def redraw(self, _: object = None) -> None:
        self.picture = self._drawn(self.draw, {})
        self.view.value = self.picture.html

    def still(self) -> Picture:
        now = self._in_words({name: c.value for name, c in self.controls.items()})
        same = self.draw_still is self.draw
        picture = Picture(paragraph(now).html, "") + (
            self.picture if same else self._drawn(self.draw_still, {})
        )
        for changes in self.discussed:
            if all(_offers(self.controls[name], value) for name, value in changes.items()):
                picture += variation(self._in_words(changes), self._drawn(self.draw_still, changes))
        return Picture(picture.html, picture.text.strip("\n"))

    def _in_words(self, settings: Settings) -> str:
        named = ((self.controls[name], value) for name, value in settings.items())
        return " · ".join(
            f"{control.description.rstrip(':')}: {_as_shown(control, value)}"
            for control, value in named
            if control.description
        )


def _labels(control: widgets.Dropdown) -> list[tuple[str, Any]]:
    return [each if isinstance(each, tuple) else (str(each), each) for each in control.options]


def _offers(control: widgets.ValueWidget, value: Any) -> bool:
    """A widget may be given another model than its chapter's, with fewer blocks or heads."""
    if isinstance(control, widgets.Dropdown):
        return any(value == each for _, each in _labels(control))
    return not hasattr(control, "max") or control.min <= value <= control.max


def _as_shown(control: widgets.ValueWidget, value: Any) -> str:
    if isinstance(control, widgets.Dropdown):
        return next((label for label, each in _labels(control) if each == value), "")
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, list):
        return "(" + ", ".join(f"{each:g}" for each in value) + ")"
    return f"“{value}”" if isinstance(value, str) else f"{value:g}"


def slider(label: str, value: float, low: float, high: float, step: float = 1) -> widgets.Widget:
    kind = widgets.IntSlider if isinstance(value, int) else widgets.FloatSlider
    return kind(
        value, min=low, max=high, step=step, description=label, style=LABEL, continuous_update=False
    )


def text_box(label: str, value: str, width: str = "560px") -> widgets.Text:
    return widgets.Text(
        value, description=label, style=LABEL, continuous_update=False, layout={"width": width}
    )


def choice(label: str, options: Sequence[Any], index: int = 0) -> widgets.Dropdown:
    if any(each is None or (isinstance(each, tuple) and each[1] is None) for each in options):
        raise ValueError("ipywidgets takes None for no choice at all, and goes blank")
    layout = {"width": "max-content", "margin": "2px 16px 2px 2px"}
    return widgets.Dropdown(
        options=list(options), index=index, description=label, style=LABEL, layout=layout
    )


def switch(label: str, value: bool) -> widgets.Checkbox:
    return widgets.Checkbox(value, description=label, indent=False, layout={"width": "140px"})


def short_prompt(tokenizer: Tokenizer, text: str, limit: int = MAX_TOKENS) -> Tensor:
    """The ids (1, T) of a typed prompt, if it is short enough to show."""
    if len(text) > 200 * limit or (ids := encode_prompt(tokenizer, text)).shape[1] > limit:
        raise too_long(limit)
    return ids


def too_long(limit: int) -> CourseError:
    return CourseError(f"That is too long for this widget: shorten it to {limit} tokens or less.")
