"""What the Segment Editor's effects show but have not yet put into the mask."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import qt
import slicer

from HolisticConsistencyLib.widgets import plain_tip

_QUESTION = (
    "{} shows a preview that is not part of the mask yet.\n\n"
    "Apply puts it into the mask before your decision is stored. Discard decides without it."
)


@dataclass(frozen=True)
class Preview:
    effect: str
    apply: Callable[[], None]
    discard: Callable[[], None]


def previews_in(editor: slicer.qMRMLSegmentEditorWidget) -> Iterator[Preview]:
    """Effects have no common way to tell, so each kind is known by what it offers."""
    active = editor.activeEffect()
    for name in editor.availableEffectNames():
        effect = editor.effectByName(name)
        # Those written in C++, such as Paint and Scissors, apply when the mouse is released.
        if not hasattr(effect, "self"):
            continue
        own = effect.self()
        if hasattr(own, "getPreviewNode"):
            # Fill between slices and Grow from seeds keep theirs while another effect is in use.
            if own.getPreviewNode() is not None and _owner(effect) == name:
                yield Preview(name, own.onApply, own.onCancel)
        elif active is not None and active.name == name:
            yield from _while_active(name, own, lambda: editor.setActiveEffect(None))


def settle(previews: Sequence[Preview]) -> bool:
    """Ask about each. False if the user would rather go on editing."""
    box = qt.QMessageBox
    for preview in previews:
        answer = slicer.util.messageBox(
            plain_tip(_QUESTION.format(preview.effect)),
            windowTitle="Apply the preview?",
            standardButtons=box.Apply | box.Discard | box.Cancel,
        )
        if answer == box.Apply:
            preview.apply()
        elif answer == box.Discard:
            preview.discard()
        else:
            return False
    return True


def _owner(effect: slicer.qSlicerSegmentEditorScriptedEffect) -> str:
    """Those effects share one preview, and each would take it for its own."""
    return str(effect.parameterSetNode().GetAttribute("SegmentationResultPreviewOwnerEffect"))


def _while_active(name: str, effect: object, leave: Callable[[], None]) -> Iterator[Preview]:
    outlines = [
        outline
        for outline in getattr(effect, "drawPipelines", {}).values()
        if outline.rasPoints.GetNumberOfPoints() > 2
    ]

    def close_outlines() -> None:
        for outline in outlines:
            outline.apply()

    if outlines:
        yield Preview(name, close_outlines, leave)
    # Threshold, and the effects of other extensions that are built like it.
    elif hasattr(effect, "preview") and hasattr(effect, "onApply"):
        yield Preview(name, effect.onApply, leave)
