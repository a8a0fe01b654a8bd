"""A volume for each of a model's input channels."""

from collections.abc import Callable

import slicer

from holistic_consistency.models.summary import ModelSummary
from holistic_consistency.review.scene.channels import channels_filled, channels_of
from HolisticConsistencyLib.node_choice import NodeChoice
from HolisticConsistencyLib.widgets import button, column, plain_label, row, show_text

_KIND = "vtkMRMLScalarVolumeNode"
_NO_SCANS = ("vtkMRMLLabelMapVolumeNode", "vtkMRMLDiffusionTensorVolumeNode")


class ChannelChoice:
    """The first volume is the scan. One in colour fills three channels by itself."""

    def __init__(self, scene: slicer.vtkMRMLScene) -> None:
        self.on_change: list[Callable[[], None]] = []
        self.first = NodeChoice(scene, _KIND, except_kinds=_NO_SCANS)
        self.add = button("Add a channel", "For a model that takes several scans, in its order.")
        self.remove = button("Remove the last", "Take the last channel away.")
        self._scene = scene
        self._model = ModelSummary()
        self._may_add, self._added = False, 0
        self._captions = [plain_label()]
        self._pool: list[NodeChoice] = []
        self._rows = column(self._captions[0], self.first.widget)
        self.widget = column(self._rows, row(self.add, self.remove, None))
        self.first.on_change.append(self._meet_scan)
        self.add.clicked.connect(lambda: self._change_count(1))
        self.remove.clicked.connect(lambda: self._change_count(-1))

    @property
    def further(self) -> list[NodeChoice]:
        """The lists on show under the first."""
        return self._pool[: len(self._titles()) - 1]

    @property
    def missing(self) -> str | None:
        """What the user must still do."""
        if self.first.node is None:
            return "Load a scan to begin."
        for title, choice in zip(self._titles()[1:], self.further, strict=False):
            if choice.node is None:
                return f"Choose a volume for {title}."
        return None

    def ask_for(self, model: ModelSummary, *, may_add: bool) -> None:
        """`may_add` is for a model whose files don't name its channels."""
        if (model, may_add) != (self._model, self._may_add):
            self._model, self._may_add, self._added = model, may_add, 0
            self._meet_scan()
        self._lay_out()

    def close(self) -> None:
        for choice in (self.first, *self._pool):
            choice.close()

    def _titles(self) -> list[str]:
        names = self._model.channels
        if not names:
            return [f"channel {number}" for number in range(self._added + 1)]
        filled = len(names) if self._model.takes_grey else channels_filled(self.first.node, names)
        return [", ".join(names[:filled]), *names[filled:]]

    def _change_count(self, step: int) -> None:
        self._added += step
        self._lay_out()

    def _meet_scan(self) -> None:
        """The last scan's channels would be another patient's, or in another model's order."""
        self._lay_out()
        own = channels_of(self.first.node)[1:]
        own = own if len(own) == len(self.further) else []
        for index, choice in enumerate(self._pool):
            choice.choose(own[index] if index < len(own) else None)

    def _lay_out(self) -> None:
        titles = self._titles()
        while len(self._captions) < len(titles):
            self._captions.append(plain_label())
            choice = NodeChoice(self._scene, _KIND, none="Choose", except_kinds=_NO_SCANS)
            choice.on_change.append(self._announce)
            self._pool.append(choice)
            for widget in (self._captions[-1], choice.widget):
                self._rows.layout().addWidget(widget)
        named = len(titles) > 1 or len(self._model.channels) > 1
        for index, caption in enumerate(self._captions):
            show_text(caption, titles[index] if named and index < len(titles) else None)
        for index, choice in enumerate(self._pool, 1):
            choice.widget.setVisible(index < len(titles))
        self.add.setVisible(self._may_add)
        self.remove.setVisible(self._added > 0)
        self._announce()

    def _announce(self) -> None:
        for listener in self.on_change:
            listener()
