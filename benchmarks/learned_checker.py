"""A small learned checker of scan and mask: trained on made faults, measured on real ones.

    python benchmarks/learned_checker.py TRAIN --set RESULTS TRUTH [--set ...] --out WORK

TRAIN holds images/ and labels/ of short-axis heart MRI, with the labels 1 to 3. RESULTS is a result
folder with those labels, and TRUTH holds its true masks. WORK keeps the weights, and a later run
uses them again. They are under the terms of TRAIN's data.
"""

import argparse
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from faults import cases_in
from safetensors.torch import load_file, save_file
from scipy import ndimage
from tables import print_table
from torch import nn
from torch.nn import functional

from holistic_consistency.analysis.accuracy import dice, structure_pairs
from holistic_consistency.analysis.evaluation.bootstrap import (
    difference,
    estimate,
    resampled_counts,
)
from holistic_consistency.analysis.evaluation.measured import COMBINED, HC, VOLUME
from holistic_consistency.analysis.evaluation.ranking import METRICS, RankingMetrics, filled_in
from holistic_consistency.analysis.evaluation.wording import number, score_title, with_interval
from holistic_consistency.analysis.truth import CaseTruth, TruthFolder
from holistic_consistency.results.anatomy import load_anatomy
from holistic_consistency.results.case import CASES, Case
from holistic_consistency.results.scans import ScanFinder
from holistic_consistency.scoring.findings.mask import check_mask, merged
from holistic_consistency.scoring.findings.order import rank_score

SEED = 0
# The crop's side in pixels, and a pixel's in millimetres.
SIDE, PIXEL = 64, 2.5
CLASSES = 4
WIDTHS = (16, 24, 40, 64)
STEPS, BATCH = 1800, 12

TRUE, CHECKER, CONTROL = "True Dice", "Learned checker", "Its network, blind to the mask"
FINDINGS = "Findings of the mask and the scan"

Random = np.random.Generator
_ROWS, _COLUMNS = np.mgrid[:SIDE, :SIDE]
_OFFSETS = np.stack([_COLUMNS, _ROWS], axis=-1) - (SIDE - 1) / 2


class Heart:
    """A scan and a label map, both [k, j, i], which are cropped round the map's median voxel."""

    def __init__(self, scan: np.ndarray, labels: np.ndarray, spacing: Sequence[float]) -> None:
        # With the end slices repeated, every slice has two neighbours.
        both = np.pad(np.stack([scan, labels]), ((0, 0), (1, 1), (0, 0), (0, 0)), "edge")
        self._scan, self._labels = torch.from_numpy(both.astype(np.float32))
        self.slices = len(scan)
        # These three are along i, then j, as grid_sample wants them.
        self._size, self._step = np.array(scan.shape[:0:-1]), PIXEL / np.array(spacing[:0:-1])
        voxels = np.argwhere(labels)[:, :0:-1]
        self._centre = np.median(voxels, axis=0) if len(voxels) else self._size / 2
        outside = (np.abs(voxels - self._centre) > self._step * SIDE / 2).any(axis=1)
        # How many pixels of each label the crop leaves out.
        self.outside = np.bincount(labels[labels > 0][outside], minlength=CLASSES)
        self.outside = self.outside / self._step.prod()
        crop = self._sampled(self._scan, _OFFSETS)
        self._scan = (self._scan - float(crop.mean())) / max(float(crop.std()), 1e-6)

    def view(self, k: int, offsets: np.ndarray = _OFFSETS) -> tuple[np.ndarray, np.ndarray]:
        """Scan and labels of slice k between its neighbours, each [3, SIDE, SIDE]."""
        # The nearest voxel would give ragged outlines, which tell a true one from a made one.
        planes = self._labels[k : k + 3, None] == torch.arange(CLASSES)[:, None, None]
        shares = self._sampled(planes.flatten(0, 1).float(), offsets)
        labels = shares.reshape(3, CLASSES, SIDE, SIDE).argmax(axis=1)
        return self._sampled(self._scan[k : k + 3], offsets), labels

    def _sampled(self, planes: torch.Tensor, offsets: np.ndarray) -> np.ndarray:
        places = (2 * (self._centre + offsets * self._step) + 1) / self._size - 1
        grid = torch.from_numpy(places).float()[None]
        return functional.grid_sample(planes[None], grid, align_corners=False)[0].numpy()


# Each fault takes a slice's mask and its scan, both [SIDE, SIDE], and returns another mask.


def warped(mask: np.ndarray, _scan: np.ndarray, random: Random) -> np.ndarray:
    strength = random.uniform(0.3, 2.5)
    rows, columns = (
        np.clip(np.rint(axis + strength * _smooth_noise(random)), 0, SIDE - 1).astype(int)
        for axis in (_ROWS, _COLUMNS)
    )
    return np.asarray(mask[rows, columns])


def dilated(mask: np.ndarray, _scan: np.ndarray, random: Random) -> np.ndarray:
    label = random.integers(1, CLASSES)
    grown = ndimage.binary_dilation(mask == label, iterations=random.integers(1, 3))
    return np.where(grown & (_smooth_noise(random) > random.uniform(-2, 0.5)), label, mask)


def eroded(mask: np.ndarray, _scan: np.ndarray, random: Random) -> np.ndarray:
    """What a structure loses goes to the nearest other label."""
    inside = mask == random.integers(1, CLASSES)
    depth, nearest = ndimage.distance_transform_edt(inside, return_indices=True)
    lost = depth < random.uniform(0.5, 2.5) + _smooth_noise(random)
    return np.where(lost, mask[*nearest], mask)


def leaking(mask: np.ndarray, scan: np.ndarray, random: Random) -> np.ndarray:
    """A structure spreads into background that is as bright as it is."""
    label = random.integers(1, CLASSES)
    if not (inside := mask == label).any():
        return mask
    alike = np.abs(scan - scan[inside].mean()) < random.uniform(0.4, 1.2)
    room = alike & (mask == 0) & (_smooth_noise(random) > 0)
    leak = ndimage.binary_dilation(inside, iterations=random.integers(2, 10), mask=room)
    return np.where(leak, label, mask)


def with_stray_piece(mask: np.ndarray, scan: np.ndarray, random: Random) -> np.ndarray:
    row, column = random.integers(SIDE, size=2)
    piece = _blob(row, column, random) & (np.abs(scan - scan[row, column]) < 0.8)
    return np.where(piece & (mask == 0), random.integers(1, CLASSES), mask)


def with_hole(mask: np.ndarray, _scan: np.ndarray, random: Random) -> np.ndarray:
    """At the rim it is a bite. It may be filled with another label."""
    if not len(pixels := np.argwhere(mask)):
        return mask
    row, column = pixels[random.integers(len(pixels))]
    hole = _blob(row, column, random) & (mask == mask[row, column])
    return np.where(hole, random.integers(CLASSES) * (random.random() < 0.4), mask)


FAULTS: tuple[Callable[[np.ndarray, np.ndarray, Random], np.ndarray], ...] = (
    *(warped, warped, dilated, eroded),
    *(leaking, with_stray_piece, with_hole),
)


def _smooth_noise(random: Random) -> np.ndarray:
    """[SIDE, SIDE], with a spread of about 1."""
    knots = torch.from_numpy(random.standard_normal((1, 1, 8, 8), np.float32))
    return functional.interpolate(knots, SIDE, mode="bicubic")[0, 0].numpy()


def _blob(row: int, column: int, random: Random) -> np.ndarray:
    radius = random.uniform(2, 10) * (1 + 0.3 * _smooth_noise(random))
    return np.asarray(np.hypot(_ROWS - row, _COLUMNS - column) < radius)


def with_faults(labels: np.ndarray, scan: np.ndarray, random: Random) -> np.ndarray:
    """A wrong mask for the middle one of three slices. Both arrays are [3, SIDE, SIDE]."""
    mask = labels[1]
    # At a structure's end, a neighbour's outline is a surplus slice or a missing one.
    other = labels[random.choice([0, 2])]
    at_end = set(np.unique(other)) != set(np.unique(mask))
    if random.random() < (0.6 if at_end else 0.15):
        mask = other
    if random.random() < 0.1:
        mask = np.where(np.isin(mask, ([1], [2, 3], [1, 2, 3])[random.integers(3)]), 0, mask)
    for index in random.integers(len(FAULTS), size=random.integers(1, 5)):
        mask = FAULTS[index](mask, scan[1], random)
    # Models draw smooth outlines, so a ragged one must not give the fault away.
    planes = np.eye(CLASSES, dtype=np.float32)[mask]
    return np.asarray(ndimage.gaussian_filter(planes, 0.6, axes=(0, 1)).argmax(axis=-1))


def example(heart: Heart, random: Random, *, faulty: bool) -> tuple[np.ndarray, ...]:
    """Three slices of the scan in a random pose and contrast, a mask, and the true one."""
    angle, flip = random.uniform(0, 2 * np.pi), random.choice([-1, 1])
    cos, sin = random.uniform(0.8, 1.25) * np.array([np.cos(angle), np.sin(angle)])
    offsets = _OFFSETS @ [[cos, sin], [-flip * sin, flip * cos]] + random.normal(0, 3, 2)
    scan, labels = heart.view(int(random.integers(heart.slices)), offsets)
    scan = scan[:: random.choice([-1, 1])] + random.uniform(-0.2, 0.2) * np.abs(scan[1])
    scan = scan * (random.uniform(0.75, 1.3) + 0.1 * _smooth_noise(random)) + random.normal(0, 0.2)
    return scan, with_faults(labels, scan, random) if faulty else labels[1], labels[1]


class Checker(nn.Module):
    """A U-Net that gives each pixel's true label, and so says which of the mask's are wrong.

    The control, which doesn't `see_mask`, is just another model that segments the crop.
    """

    def __init__(self, *, see_mask: bool) -> None:
        super().__init__()
        self._see_mask = see_mask
        steps = list(pairwise(WIDTHS))
        self.first = _layer(3 + CLASSES, WIDTHS[0], 3)
        self.down = nn.ModuleList(
            nn.Sequential(_layer(fine, coarse, 3, stride=2), _layer(coarse, coarse, 3))
            for fine, coarse in steps
        )
        self.narrow = nn.ModuleList(_layer(coarse, fine, 1) for fine, coarse in steps)
        self.up = nn.ModuleList(_layer(fine, fine, 3) for fine, _ in steps)
        self.last = nn.Conv2d(WIDTHS[0], CLASSES, 1)

    def forward(self, scans: np.ndarray, masks: np.ndarray) -> torch.Tensor:
        """Logits [n, CLASSES, j, i], from scans [n, 3, j, i] and masks [n, j, i]."""
        planes = np.eye(CLASSES, dtype=np.float32)[masks] * self._see_mask
        both = np.concatenate([np.moveaxis(scans, 1, -1), planes], axis=-1, dtype=np.float32)
        levels = [self.first(torch.from_numpy(np.ascontiguousarray(both)).permute(0, 3, 1, 2))]
        for down in self.down:
            levels.append(down(levels[-1]))
        features = levels.pop()
        for level in reversed(range(len(levels))):
            coarse = functional.interpolate(self.narrow[level](features), scale_factor=2)
            features = self.up[level](levels[level] + coarse)
        logits: torch.Tensor = self.last(features)
        return logits


def _layer(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def soft_dice(shares: torch.Tensor, masks: np.ndarray, outside: np.ndarray) -> torch.Tensor:
    """The structures' mean Dice with `shares` [n, CLASSES, j, i]. Pixels `outside` are wrong."""
    planes = torch.eye(CLASSES)[torch.from_numpy(masks)].permute(0, 3, 1, 2)
    shared, total = (both.sum((0, 2, 3)) for both in (shares * planes, shares + planes))
    return (2 * shared / (total + torch.from_numpy(outside)).clamp(min=1))[1:].mean()


def trained(folder: Path, weights: Path, *, see_mask: bool) -> Checker:
    """Trained on the folder's true masks, unless `weights` exists."""
    torch.manual_seed(SEED)
    checker = Checker(see_mask=see_mask)
    if weights.exists():
        checker.load_state_dict(load_file(weights))
        return checker.eval()
    random, started = np.random.default_rng(SEED), time.process_time()
    read = (case.read() for case in cases_in(folder))
    hearts = [Heart(scan.voxels[0], labels, scan.grid.spacing) for scan, labels in read]
    optimizer = torch.optim.AdamW(checker.parameters(), weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 8e-3, STEPS, pct_start=0.1)
    for step in range(1, STEPS + 1):
        drawn = random.integers(len(hearts), size=BATCH)
        batch = [example(hearts[n], random, faulty=see_mask) for n in drawn]
        scans, masks, truths = map(np.stack, zip(*batch, strict=True))
        logits = checker(scans, masks).contiguous()
        loss = functional.cross_entropy(logits, torch.from_numpy(truths))
        loss = loss + 1 - soft_dice(logits.softmax(1), truths, np.zeros(CLASSES))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 200 == 0:
            spent = time.process_time() - started
            print(f"{weights.stem} {step}: loss {loss.item():.3f}, {spent:.0f} s", file=sys.stderr)
    weights.parent.mkdir(parents=True, exist_ok=True)
    save_file(checker.state_dict(), weights)
    return checker.eval()


@torch.inference_mode()
def predicted_dice(checker: Checker, heart: Heart) -> float:
    """Probabilities ranked the development cases better than the likeliest labels did."""
    scans, labels = map(np.stack, zip(*map(heart.view, range(heart.slices)), strict=True))
    masks = labels[:, 1]
    return float(soft_dice(checker(scans, masks).softmax(1), masks, heart.outside))


def measured(found: CaseTruth, checkers: Mapping[str, Checker]) -> dict[str, float | None]:
    """The case's true Dice and each score, by title."""
    result, mask, grid = found.case.result, found.whole, found.grid
    if result.region or [one.value for one in mask.structures] != list(range(1, CLASSES)):
        sys.exit(f"{found.case.folder} must be a whole scan's result, with the labels 1 to 3.")
    scan = ScanFinder().read(found.case)[1].voxels[0]
    heart = Heart(scan, mask.to_labels(), grid.spacing)
    findings, _ = check_mask(
        mask, grid, scan, load_anatomy(None), region=result.box, has_spacing=True
    )
    pairs = structure_pairs(mask, found.truth)
    return {
        TRUE: fmean(dice(ours, theirs) for _, ours, theirs in pairs),
        **{title: predicted_dice(checker, heart) for title, checker in checkers.items()},
        FINDINGS: rank_score({}, merged(findings)),
        score_title(VOLUME): np.count_nonzero(mask.layers) * grid.voxel_ml,
        score_title(HC): result.hc,
        **{score_title(n): result.scores[n] for n in (COMBINED, "soft_dice", "pairwise_dice")},
    }


def print_set(results: Path, truth: Path, checkers: Mapping[str, Checker]) -> None:
    cases = [Case.open(folder) for folder in sorted((results / CASES).iterdir())]
    truths = TruthFolder(truth, [case.folder.name for case in cases])
    rows = [
        measured(CaseTruth.read(case, truths.masks_of(case.folder.name), "majority"), checkers)
        for case in cases
    ]
    columns = {title: np.array([row[title] for row in rows], float) for title in rows[0]}
    true = columns.pop(TRUE)
    subjects = [case.result.subject or case.result.case for case in cases]
    judge, metric = RankingMetrics(true, resampled_counts(subjects)), METRICS.index("spearman")
    figures = {title: judge.figures(filled_in(own))[metric] for title, own in columns.items()}
    table = [
        [
            title,
            with_interval(estimate(own), "spearman"),
            "" if title == CHECKER else with_interval(difference(figures[CHECKER], own), "gap"),
        ]
        for title, own in figures.items()
    ]
    print_table(results.name, ["Score", "Spearman", "The checker minus that"], table)
    flagged = np.count_nonzero(columns[FINDINGS] < 1)
    print(f"\n{len(cases)} cases of {len(set(subjects))} subjects; {flagged} with a finding.")
    for title, own in ((TRUE, true), *((title, columns[title]) for title in checkers)):
        print(f"{title}: mean {number(own.mean())}, lowest {number(own.min())}")


def main() -> None:
    parser = argparse.ArgumentParser(description="A learned checker, on real failures.")
    parser.add_argument("train", type=Path)
    parser.add_argument(
        "--set", type=Path, nargs=2, action="append", required=True, metavar=("RESULTS", "TRUTH")
    )
    parser.add_argument("--out", type=Path, required=True)
    given = parser.parse_args()
    for folder in (f for results, truth in given.set for f in (results / CASES, truth)):
        if not folder.is_dir():
            parser.error(f"{folder} is not a folder. Give a result folder and its true masks.")
    # The order of sums, and so the weights, would change with the number of threads.
    torch.set_num_threads(1)
    checkers = {
        CHECKER: trained(given.train, given.out / "checker.safetensors", see_mask=True),
        CONTROL: trained(given.train, given.out / "control.safetensors", see_mask=False),
    }
    for results, truth in given.set:
        print_set(results, truth, checkers)


if __name__ == "__main__":
    main()
