"""evaluation.html: an evaluation for a reader who is no statistician."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from holistic_consistency.errors import HolisticConsistencyError
from holistic_consistency.evaluation import plots, wording
from holistic_consistency.evaluation.groups import score_columns
from holistic_consistency.evaluation.measured import HC, MeasuredCase
from holistic_consistency.evaluation.picture import MASK_COLOR, TRUTH_COLOR, truth_picture
from holistic_consistency.evaluation.ranking import MIN_CASES, share_in_bottom
from holistic_consistency.evaluation.raters import consensus_of
from holistic_consistency.evaluation.truth import TruthFolder, read_truths
from holistic_consistency.images.image import Image
from holistic_consistency.reporting.pages import write_page
from holistic_consistency.results.case import StoredCase, case_folder
from holistic_consistency.results.scans import ScanFinder

REPORT = "evaluation.html"
_WORST_SHARE = 0.2
_MAX_PICTURES = 6
_RIVALS_PLOTTED = 2


@dataclass(frozen=True)
class _Miss:
    case: MeasuredCase
    # In a review from the lowest HC up.
    place: int
    structure: str
    picture: str
    note: str


def missed_cases(hc: np.ndarray, dice: np.ndarray) -> list[int]:
    """In the worst fifth by Dice, but not wholly in the lowest fifth by HC. The worst first."""
    if len(dice) < MIN_CASES:
        return []
    missed = share_in_bottom(dice, _WORST_SHARE) > share_in_bottom(hc, _WORST_SHARE)
    return [int(n) for n in np.argsort(dice, kind="stable") if missed[n] and dice[n] < dice.max()]


def write_report(
    folder: Path, evaluation: wording.Figures, cases: Sequence[MeasuredCase], truths: TruthFolder
) -> None:
    columns, dice = score_columns(cases), np.array([case.dice for case in cases])
    names, hc = wording.shown_scores(evaluation), columns[HC]
    missed = missed_cases(hc, dice)
    consensus = evaluation["settings"]["consensus"]
    rivals = [name for name in names[1:] if not name.startswith("hc_")][:_RIVALS_PLOTTED]
    write_page(
        folder / REPORT,
        "evaluation.html",
        title=f"Evaluation of {folder.resolve().name}",
        evaluation=evaluation,
        wording=wording,
        names=names,
        scatter=plots.scatter(hc, dice, missed),
        small_scatters=plots.small_scatters({name: columns[name] for name in names[1:]}, dice),
        risk_curves=plots.risk_curves({name: columns[name] for name in (HC, *rivals)}, dice),
        reliability=plots.reliability(bins) if (bins := evaluation["reliability"]) else "",
        missed=[cases[n].case for n in missed],
        pictured=[
            _miss(folder, cases[n], int((hc <= hc[n]).sum()), truths, consensus)
            for n in missed[:_MAX_PICTURES]
        ],
        colors={"mask": MASK_COLOR, "truth": TRUTH_COLOR},
    )


def _miss(
    folder: Path, case: MeasuredCase, place: int, truths: TruthFolder, consensus: str
) -> _Miss:
    stored = StoredCase.open(case_folder(folder, case.case))
    mask, grid = stored.read_mask()
    box = stored.result.box
    truth = consensus_of(read_truths(stored.result, truths.masks_of(case.case), grid)[0], consensus)
    worst = min(case.structures, key=lambda name: case.structures[name].dice)
    index = [structure.name for structure in mask.structures].index(worst)
    try:
        scan, note = ScanFinder().read(stored)[1], ""
    except HolisticConsistencyError:
        blank = np.zeros((1, *grid.shape), np.uint8)
        scan = Image(blank, grid, has_spacing=stored.result.scan.has_spacing)
        note = "The scan has moved or changed since it was scored, so only the outlines are shown."
    scan = replace(scan, voxels=scan.voxels[:, *box], grid=grid.cropped(box))
    picture = truth_picture(scan, mask.cropped(box).binary(index), truth.binary(index))
    return _Miss(case, place, worst, picture, note)
