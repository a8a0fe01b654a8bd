"""How a heatmap volume, in percent, is drawn: colours, threshold and legend."""

import numpy as np
import slicer

from holistic_consistency.results.overlays import HEATMAP_TITLES, HeatmapView, ramp
from holistic_consistency.review.scene.hierarchy import NOT_IN_TREE

_FULL = 100
_LEGEND = "vtkMRMLColorLegendDisplayNode"


def add_color_node(scene: slicer.vtkMRMLScene, name: str) -> slicer.vtkMRMLColorNode:
    node = scene.AddNewNodeByClass("vtkMRMLProceduralColorNode", name)
    # A hidden node is left out of a saved scene.
    node.SetHideFromEditors(False)
    node.SetAttribute(NOT_IN_TREE, "1")
    values = np.linspace(0, 1, 17)
    for value, rgb in zip(values.tolist(), ramp(values).tolist(), strict=True):
        node.GetColorTransferFunction().AddRGBPoint(255 * value, *rgb)
    return node


def style_heatmap(
    volume: slicer.vtkMRMLScalarVolumeNode, colors: slicer.vtkMRMLColorNode, view: HeatmapView
) -> None:
    volume.CreateDefaultDisplayNodes()
    display = volume.GetDisplayNode()
    was_modifying = display.StartModify()
    display.SetAndObserveColorNodeID(colors.GetID())
    # A fixed range, so that a colour means the same in every case.
    display.AutoWindowLevelOff()
    display.SetWindowLevelMinMax(0, _FULL)
    display.AutoThresholdOff()
    display.SetThreshold(view.lowest_percent, _FULL)
    display.ApplyThresholdOn()
    # Smoothing would spread disagreement into voxels where there is none.
    display.InterpolateOff()
    display.EndModify(was_modifying)
    if view.kind and volume.GetScene().IsNodeClassRegistered(_LEGEND):
        _add_legend(display, f"{HEATMAP_TITLES[view.kind]} %")


def refresh_legend(volume: slicer.vtkMRMLScalarVolumeNode) -> None:
    """Slicer shows and hides a legend when the user changes a view's layers, not when code does."""
    if legend := slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(volume):
        legend.Modified()


def set_legend_title(volume: slicer.vtkMRMLScalarVolumeNode, title: str) -> None:
    if legend := slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(volume):
        legend.SetTitleText(title)


def _add_legend(display: slicer.vtkMRMLDisplayNode, title: str) -> None:
    """Slicer draws it in every view that shows the volume."""
    if slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(display):
        return
    legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(display)
    legend.SetTitleText(title)
    legend.SetLabelFormat("%.0f")
    legend.SetNumberOfLabels(5)
    legend.SetSize(0.1, 0.3)
    legend.SetPosition(0.98, 0.06)
    legend.SetVisibility(True)
