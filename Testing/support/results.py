"""A small result folder, scored by the real formulas from members drawn here. Needs no torch."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from holistic_consistency.core.files import now, unique_name
from holistic_consistency.images.grid import Grid
from holistic_consistency.images.image import Image
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.structure import Structure
from holistic_consistency.results.arrays import Difference
from holistic_consistency.results.case import SCAN_COPY, Case, case_folder
from holistic_consistency.results.checking import check_and_store
from holistic_consistency.results.record import (
    NOTHING_FOUND,
    SCORED,
    CalibrationRecord,
    CaseEstimate,
    CaseResult,
    DeviceRecord,
    Estimate,
    ModelRecord,
    ScanRecord,
    StructureResult,
)
from holistic_consistency.results.scans import ScanFinder, scan_sha256
from holistic_consistency.results.writing import (
    ResultArrays,
    write_case,
    write_failure,
    write_result_file,
)
from holistic_consistency.scoring.consistency import (
    MODEL_WEIGHT,
    SUB_MODEL_WEIGHT,
    Member,
    count_overlap,
    hc_core,
)
from holistic_consistency.scoring.findings.finding import Finding, most_serious_first
from holistic_consistency.scoring.heatmaps import disagreement

SHAPE = (20, 30, 36)
STRAIGHT = Grid(SHAPE, np.diag([1.0, 1.0, 1.5, 1.0]))
# The label values have gaps. The spleen is absent, and only one member sees a cyst.
STRUCTURES = (
    Structure.of_label("liver", 1),
    Structure.of_label("spleen", 2),
    Structure.of_label("kidney", 5),
    Structure.of_label("cyst", 7),
)
# Here the kidney lies inside a region, so the mask has two layers.
REGIONS = (Structure("organs", (1, 5), 1, "#56b4e9"), Structure.of_label("kidney", 5))
LIVER = np.s_[5:15, 5:15, 4:14]
KIDNEY = np.s_[7:13, 18:25, 18:24]
# What single members add: liver (model 0's sub-model), and a cyst (model 1's).
MORE_LIVER = np.s_[5:15, 5:15, 14:19]
CYST = np.s_[2:5, 20:24, 5:9]
DOUBTED = np.s_[7:13, 22:28, 4:10]
MEMBERS = (
    Member(0, 0, "model", MODEL_WEIGHT),
    Member(0, 1, "sub-model", SUB_MODEL_WEIGHT),
    Member(1, 0, "model", MODEL_WEIGHT),
    Member(1, 1, "sub-model", SUB_MODEL_WEIGHT),
)


def rigid(degrees=(0, 0, 0), shift=(0, 0, 0)):
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    affine[:3, 3] = shift
    return affine


OBLIQUE = Grid(SHAPE, rigid((12, -9, 25), (40, -17, 8)) @ np.diag([-0.9, 1.1, 1.5, 1.0]))


def labels():
    drawn = np.zeros(SHAPE, np.uint8)
    drawn[LIVER], drawn[KIDNEY] = 1, 5
    return drawn


def scan():
    return (100 + 60 * (labels() > 0) + np.indices(SHAPE).sum(axis=0) // 2).astype(np.int16)


def member_labels():
    drawn = [labels() for _ in MEMBERS]
    drawn[1][MORE_LIVER] = 1
    drawn[3][CYST] = 7
    return drawn


def write_result(
    out,
    *,
    case="phantom",
    grid=STRAIGHT,
    structures=STRUCTURES,
    empty=False,
    drawn=None,
    findings=(),
):
    """Write the case, with its scan, into the result folder `out`.

    `empty` blanks the mask, and `drawn` replaces its labels. `findings` are stored as they are
    given, and None is a result from before there were any.
    """
    mask = Mask.from_labels((labels() if drawn is None else drawn) * (not empty), structures)
    members = member_labels()
    overlap = count_overlap(mask, members)
    consistency = hc_core(overlap, MEMBERS, min_voxels=10)
    folder = case_folder(out, case)
    result = CaseResult(
        case=case,
        run=unique_name(),
        created=now(),
        status=NOTHING_FOUND if empty else SCORED,
        hc=consistency.hc,
        hc_sum=consistency.hc_sum,
        scores={"hc": consistency.hc},
        structures=tuple(
            StructureResult(
                **vars(structure),
                hc=float(consistency.structure_hc[n]) if consistency.scored[n] else None,
                hc_sum=float(consistency.sums[n]) if consistency.scored[n] else None,
                volume_ml=float(overlap.mask[n] * grid.voxel_ml),
            )
            for n, structure in enumerate(structures)
        ),
        findings=findings and most_serious_first(findings),
        members=MEMBERS,
        target="ensemble",
        mask_sha256=mask.sha256(),
        min_voxels=10,
        scan=ScanRecord(
            (SCAN_COPY,), (str(folder / SCAN_COPY),), ("CT",), scan_sha256(scan()[None], grid)
        ),
        model=ModelRecord("phantom", "phantom", "", "deep ensemble"),
        device=DeviceRecord("cpu", "float32", "No network was run."),
        settings={},
        versions={},
        seconds=0.0,
    )
    doubt = np.zeros(SHAPE, np.uint8)
    doubt[DOUBTED] = 255
    differences = [Difference.between(mask.to_labels(), member) for member in members]
    votes = disagreement(mask, members, consistency)
    write_case(folder, result, ResultArrays(grid, mask, votes, doubt, differences, scan()))
    return Case.open(folder)


def write_mask_only(
    out, *, case="phantom", grid=STRAIGHT, structures=STRUCTURES, drawn=None, findings=None
):
    """As `write_result`, with no model. `findings` replace those of the real checks."""
    mask = Mask.from_labels(labels() if drawn is None else drawn, structures)
    stored = check_and_store(case_folder(out, case), mask, Image(scan()[None], grid))
    return stored if findings is None else set_findings(stored, findings)


def set_findings(case, findings):
    """Give a stored case these findings, in place of its own."""
    write_result_file(case.folder, replace(case.result, findings=most_serious_first(findings)))
    return Case.open(case.folder)


def finding(structure="liver", severity=0.8, *, kind="hole", box=LIVER, **more):
    """A made-up one. `box` is slices, or None."""
    bounds = box and tuple((part.start, part.stop) for part in box)
    point = box and tuple((start + stop) // 2 for start, stop in bounds)
    fields = {"text": f"{structure}: {kind}.", "box": bounds, "point": point} | more
    return Finding(kind=kind, structure=structure, severity=severity, **fields)


def restate(case, combined, *, suggestion=None, cautions=()):
    """Give a stored case this combined score and, with a suggestion, a made-up estimate.

    The estimate is 0.1 above the score. The kidney scores 0.2 lower, though its HC is 1.
    """

    def estimate(score):
        return Estimate(score + 0.1, score + 0.04, score + 0.15) if suggestion else None

    def restated(structure):
        score = combined - 0.2 * (structure.name == "kidney")
        return replace(structure, scores={"combined": score}, estimate=estimate(score))

    whole = suggestion and CaseEstimate(
        **vars(estimate(combined)),
        suggestion=suggestion,
        reason=f"The <b>reason</b> for {case.result.case}.",
        coverage=0.9,
        calibration=CalibrationRecord("<i>made up</i>", "0" * 64, 40),
        cautions=cautions,
    )
    result = replace(
        case.result,
        scores=case.result.scores | {"combined": combined},
        structures=tuple(s if s.hc is None else restated(s) for s in case.result.structures),
        estimate=whole,
    )
    write_result_file(case.folder, result)
    return Case.open(case.folder)


def write_estimated_cohort(out, *, calibrated=True):
    """From the most doubtful: wrong, unsure, fine. HC would put them the other way round."""
    for case, slices, combined, suggestion, cautions in (
        ("wrong", 0, 0.4, "likely wrong", ("It is smaller than any that the calibration saw.",)),
        ("unsure", 3, 0.76, "check", ()),
        ("fine", 7, 0.84, "likely fine", ()),
    ):
        stored = write_result(out, case=case, drawn=with_less_liver(slices))
        restate(stored, combined, suggestion=suggestion if calibrated else None, cautions=cautions)
    return out


def with_less_liver(slices):
    """Labels for `write_result`. The more slices are missing, the lower the score."""
    drawn = labels()
    drawn[5 : 5 + slices][drawn[5 : 5 + slices] == 1] = 0
    return drawn


def write_cohort(out, *, grid=STRAIGHT):
    """From the most doubtful: broken (failed), void (empty), worst, middle, best."""
    for case, slices in (("best", 0), ("middle", 3), ("worst", 7)):
        write_result(out, case=case, grid=grid, drawn=with_less_liver(slices))
    write_result(out, case="void", grid=grid, empty=True)
    write_failure(case_folder(out, "broken"), "The scan is blank.")
    return out


def scan_paths(case):
    """Where a review finds the case's scan."""
    return ScanFinder().read(case)[0]
