"""evaluation.html: an evaluation for a reader who is no statistician."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from holistic_consistency.analysis.evaluation import plots, wording
from holistic_consistency.analysis.evaluation.groups import score_columns
from holistic_consistency.analysis.evaluation.measured import ESTIMATED, HC, CaseMeasurement
from holistic_consistency.analysis.evaluation.ranking import MIN_CASES, share_in_bottom
from holistic_consistency.analysis.evaluation.wrong_voxels import HEATMAPS
from holistic_consistency.analysis.truth import CaseTruth, TruthFolder
from holistic_consistency.core.errors import HolisticConsistencyError
from holistic_consistency.images.image import Image
from holistic_consistency.results.case import Case, case_folder
from holistic_consistency.results.report.pages import write_page
from holistic_consistency.results.scans import ScanFinder

REPORT = "evaluation.html"
_WORST_SHARE = 0.2
_MAX_PICTURES = 6
_CURVES = 3


@dataclass(frozen=True)
class _Miss:
    case: CaseMeasurement
    # In the worklist.
    place: int
    structure: str
    picture: str
    note: str


def write_report(
    folder: Path,
    evaluation: wording.Figures,
    cases: Sequence[CaseMeasurement],
    truths: TruthFolder,
    *,
    unit: str,
) -> None:
    """`evaluation` is the content of evaluation.json, and `unit` that of NSD's tolerance.

    The worst masks that the worklist misses are read again, for their pictures.
    """
    columns, dice = score_columns(cases), np.array([case.dice for case in cases])
    names, lead = wording.shown_scores(evaluation), evaluation["lead"]
    ours = [name for name in dict.fromkeys([lead, HC]) if name in columns]
    empty = [case.empty for case in cases]
    orders = {name: np.where(empty, -np.inf, columns[name]) for name in ours}
    missed = {name: _missed_cases(order, dice) for name, order in orders.items()}
    others = [name for name in names if name not in ours]
    rivals = [name for name in others if not name.startswith(("hc_", ESTIMATED))]
    plotted = [*ours, *rivals][:_CURVES]
    consensus, order = evaluation["settings"]["consensus"], orders[lead]
    label = "Agreement" if evaluation["own_masks"] else "True Dice"
    write_page(
        folder / REPORT,
        "evaluation.html",
        title=f"Evaluation of {folder.resolve().name}",
        evaluation=evaluation,
        wording=wording,
        summary=wording.summary(evaluation),
        names=names,
        unit=unit,
        scatters={
            name: plots.scatter(name, columns[name], dice, missed[name], label) for name in ours
        },
        small_scatters=plots.small_scatters({name: columns[name] for name in others}, dice, label),
        risk_curves=plots.risk_curves({name: columns[name] for name in plotted}, dice),
        gain_curves=plots.gain_curves(evaluation["review"]),
        **_optional_plots(evaluation, cases),
        missed=[cases[n].case for n in missed[lead]],
        pictured=[
            _miss(folder, cases[n], int((order <= order[n]).sum()), truths, consensus)
            for n in missed[lead][:_MAX_PICTURES]
        ],
        colors={"mask": plots.MASK_COLOR, "truth": plots.TRUTH_COLOR},
    )


def _missed_cases(scores: np.ndarray, dice: np.ndarray) -> list[int]:
    """In the worst fifth by Dice, but not wholly in the lowest fifth by score. The worst first."""
    if len(dice) < MIN_CASES:
        return []
    missed = share_in_bottom(dice, _WORST_SHARE) > share_in_bottom(scores, _WORST_SHARE)
    return [int(n) for n in np.argsort(dice, kind="stable") if missed[n] and dice[n] < dice.max()]


def _optional_plots(
    evaluation: wording.Figures, cases: Sequence[CaseMeasurement]
) -> dict[str, str]:
    """Each is empty if there is nothing to show."""
    heatmaps, findings = evaluation["heatmaps"], evaluation["findings"]
    drawn = dict.fromkeys(["reliability", "heatmap_curves", "finding_bars", "intervals"], "")
    if evaluation["reliability"]:
        drawn["reliability"] = plots.reliability(evaluation["reliability"])
    if heatmaps and heatmaps["doubt"]["auroc"]["value"] is not None:
        pooled = np.sum([c.wrong_voxels.histograms for c in cases if c.wrong_voxels], axis=0)
        drawn["heatmap_curves"] = plots.heatmap_curves(dict(zip(HEATMAPS, pooled, strict=True)))
    if findings and findings["all"]["n"]:
        drawn["finding_bars"] = plots.finding_bars(findings)
    if rows := [(case.dice, e.dice, e.low, e.high) for case in cases if (e := case.estimate)]:
        drawn["intervals"] = plots.estimate_intervals(np.array(rows))
    return drawn


def _miss(
    folder: Path, case: CaseMeasurement, place: int, truths: TruthFolder, consensus: str
) -> _Miss:
    stored = Case.open(case_folder(folder, case.case))
    found = CaseTruth.read(stored, truths.masks_of(case.case), consensus)
    mask, grid, box = found.mask, found.grid, stored.result.box
    worst = min(case.structures, key=lambda name: case.structures[name].dice)
    index = [structure.name for structure in mask.structures].index(worst)
    try:
        scan, note = ScanFinder().read(stored)[1], ""
    except HolisticConsistencyError:
        blank = np.zeros((1, *grid.shape), np.uint8)
        scan = Image(blank, grid, has_spacing=stored.result.scan.has_spacing)
        note = "The scan has moved or changed since it was scored, so only the outlines are shown."
    scan = replace(scan, voxels=scan.voxels[:, *box], grid=grid.cropped(box))
    picture = plots.truth_picture(scan, mask.binary(index), found.truth.binary(index))
    return _Miss(case, place, worst, picture, note)
