"""A stored case from any mask and members, scored by the real formulas."""

import numpy as np

from holistic_consistency.core.files import now, unique_name
from holistic_consistency.images.grid import Grid
from holistic_consistency.results.arrays import Difference
from holistic_consistency.results.case import SCAN_COPY, Case, case_folder
from holistic_consistency.results.record import (
    SCORED,
    CaseResult,
    DeviceRecord,
    ModelRecord,
    ScanRecord,
    StructureResult,
)
from holistic_consistency.results.writing import ResultArrays, write_case
from holistic_consistency.scoring.consistency import (
    MODEL_WEIGHT,
    SUB_MODEL_WEIGHT,
    Member,
    count_overlap,
    hc_core,
)
from holistic_consistency.scoring.heatmaps import disagreement


def ensemble(models=3, cells=(8, 64)):
    """Each model, then one sub-model for each cell size."""
    return tuple(
        Member(model, head, "sub-model", SUB_MODEL_WEIGHT, cell)
        if head
        else Member(model, 0, "model", MODEL_WEIGHT)
        for model in range(models)
        for head, cell in enumerate((0, *cells))
    )


def write_drawn_case(
    out, mask, members, label_maps, *, spacing=(1, 1, 1), doubt=None, region=None, min_voxels=20
):
    """`label_maps` is gone through several times, one map at a time. `spacing` is k, j, i."""
    grid = Grid(mask.shape, np.diag([*spacing[::-1], 1.0]))
    box = tuple(slice(*bounds) for bounds in region or [(None, None)] * 3)
    judged, base = mask.cropped(box), mask.to_labels()

    def pasted(part, outside):
        everything = outside.copy()
        everything[box] = part
        return everything

    overlap = count_overlap(judged, (labels[box] for labels in label_maps))
    core = hc_core(overlap, members, min_voxels=min_voxels)
    folder = case_folder(out, "drawn")
    result = CaseResult(
        case="drawn",
        run=unique_name(),
        created=now(),
        status=SCORED,
        hc=core.hc,
        hc_sum=core.hc_sum,
        scores={},
        structures=tuple(
            StructureResult(
                **vars(structure),
                hc=float(core.structure_hc[n]) if core.scored[n] else None,
                hc_sum=float(core.sums[n]) if core.scored[n] else None,
                volume_ml=float(overlap.mask[n] * grid.voxel_ml),
            )
            for n, structure in enumerate(mask.structures)
        ),
        members=tuple(members),
        target="given",
        mask_sha256=mask.sha256(),
        region=region,
        min_voxels=min_voxels,
        scan=ScanRecord((SCAN_COPY,), (str(folder / SCAN_COPY),), ("CT",), ""),
        model=ModelRecord("drawn", "drawn", "", "deep ensemble"),
        device=DeviceRecord("cpu", "float32", "No network was run."),
        settings={},
        versions={},
        seconds=0.0,
    )
    blank = np.zeros(mask.shape, np.uint8)
    arrays = ResultArrays(
        grid,
        mask,
        pasted(disagreement(judged, (labels[box] for labels in label_maps), core), blank),
        blank if doubt is None else pasted(doubt[box], blank),
        [Difference.between(base, pasted(labels[box], base)) for labels in label_maps],
        (base > 0) * np.int16(100),
    )
    write_case(folder, result, arrays)
    return Case.open(folder)
