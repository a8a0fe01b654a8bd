"""The heatmap's controls and its legend."""

from collections.abc import Callable

import ctk
import qt

from holistic_consistency.results.case import Heatmap
from holistic_consistency.results.overlays import HEATMAP_TITLES, Legend
from holistic_consistency.review.guidance import SIDE_TITLES
from holistic_consistency.review.scene.guide import Guide
from holistic_consistency.review.scene.workbench import Workbench
from HolisticConsistencyLib.section import Section
from HolisticConsistencyLib.widgets import Choice, form, plain_label, row, silenced

_SMALL = 0.9


class HeatmapSection(Section):
    def __init__(self, workbench: Workbench, guide: Guide) -> None:
        super().__init__(workbench)
        self._guide = guide
        self.structure = Choice(lambda name: self.attempt(guide.set_heatmap_structure, name))
        self.side = Choice(lambda side: self.attempt(guide.set_heatmap_side, side))
        self._limits = row(self.structure.widget, self.side.widget)
        titles: dict[Heatmap | None, str] = {None: "None"}
        titles.update(HEATMAP_TITLES.items())
        self.choices = {kind: qt.QRadioButton(title) for kind, title in titles.items()}
        for kind, choice in self.choices.items():
            choice.clicked.connect(self.handler(workbench.set_heatmap, kind))
        self.opacity = self._percent_slider(workbench.set_heatmap_opacity)
        self.threshold = self._percent_slider(workbench.set_heatmap_threshold)

        self.ramp = qt.QLabel()
        self.ramp.setFixedHeight(12)
        self.meaning = plain_label(scale=_SMALL)
        ticks = [plain_label(text, scale=_SMALL) for text in ("0%", "50%", "100%")]
        ticks[1].setAlignment(qt.Qt.AlignCenter)
        ticks[2].setAlignment(qt.Qt.AlignRight)
        self.legend = qt.QWidget()
        stack = qt.QVBoxLayout(self.legend)
        stack.setContentsMargins(0, 0, 0, 0)
        stack.setSpacing(2)
        for widget in (self.ramp, row(*ticks), self.meaning):
            stack.addWidget(widget)
        self.add(
            form(
                (
                    "Show:",
                    row(*self.choices.values(), None),
                    "A cold map is no proof of a right mask.",
                ),
                ("Limit to:", self._limits, "One structure, or one kind of difference."),
                ("Opacity:", self.opacity, "How much the heatmap covers the scan."),
                ("Threshold:", self.threshold, "Lower values are left transparent."),
            ),
            self.legend,
        )

    def refresh(self) -> None:
        view = self.workbench.heatmap
        self.choices[view.kind].setChecked(True)
        for slider, share in ((self.opacity, view.opacity), (self.threshold, view.threshold)):
            slider.setEnabled(view.kind is not None)
            if round(slider.value) != round(100 * share):
                with silenced(slider):
                    slider.value = round(100 * share)
        result, limit = self.workbench.result, self._guide.heatmap_filter
        names = (
            {structure.name: structure.name for structure in result.structures} if result else {}
        )
        self.structure.show({None: "All structures", **names}, limit.structure)
        self.side.show(SIDE_TITLES, limit.side)
        self._limits.setEnabled(view.kind is not None)
        legend = self._guide.legend
        self.legend.setVisible(legend is not None)
        if legend is not None:
            self.meaning.setText(legend.meaning)
            self.ramp.setStyleSheet(_gradient(legend))

    def _percent_slider(self, apply: Callable[[float], None]) -> ctk.ctkSliderWidget:
        slider = ctk.ctkSliderWidget()
        slider.decimals = 0
        slider.minimum = 0
        slider.maximum = 100
        slider.suffix = "%"
        slider.connect("valueChanged(double)", lambda percent: self.attempt(apply, percent / 100))
        return slider


def _gradient(legend: Legend) -> str:
    """The colour bar, left clear below the threshold as the heatmap is."""
    edge = min(max(legend.threshold, 0.002), 0.998)
    nearest = min(legend.stops, key=lambda stop: abs(stop[0] - edge))[1]
    stops = [(0.0, "transparent"), (edge - 0.001, "transparent"), (edge, nearest)]
    stops += [stop for stop in legend.stops if stop[0] > edge]
    ramp = ", ".join(f"stop: {value:.3f} {color}" for value, color in stops)
    return (
        f"background: qlineargradient(x1: 0, y1: 0, x2: 1, y2: 0, {ramp}); "
        "border: 1px solid rgba(128, 128, 128, 150);"
    )
