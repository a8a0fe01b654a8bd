"""Giving each case of a result folder the findings that need its peers.

They are merged into result.json's `findings`. A merge can hide one of the case's own, so those are
kept whole in a file beside it, from which they come back when the cohort's finding goes.
"""

import functools
import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from holistic_consistency.core.errors import HolisticConsistencyError, StorageError
from holistic_consistency.core.files import read_json, write_json
from holistic_consistency.images.grid import bounding_box
from holistic_consistency.results.case import FAILURE, Case, case_folder
from holistic_consistency.results.record import CaseResult, finding_of
from holistic_consistency.results.replacing import amend_run
from holistic_consistency.results.worklist import case_names
from holistic_consistency.results.writing import write_result_file
from holistic_consistency.scoring.findings.cohort import Profile, check_cohort
from holistic_consistency.scoring.findings.finding import COHORT_KINDS, Finding
from holistic_consistency.scoring.findings.mask import merged

OWN_FINDINGS = "own_findings.json"
_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, kw_only=True)
class Peer:
    """What the folder's summaries need of a case. Thousands fit in memory, unlike whole results."""

    profile: Profile
    run: str
    mask_key: str
    # For each of the profile's names.
    voxels: np.ndarray
    # As in result.json, with the cohort's.
    findings: tuple[Finding, ...] | None
    source: str | None
    month: str | None


def read_peers(folder: Path) -> dict[str, Peer]:
    """By name, in order, without the cases that the worklist shows as failed."""
    peers = {}
    for name in sorted(case_names(folder)):
        place = case_folder(folder, name)
        try:
            if not (place / FAILURE).exists():
                peers[name] = _peer(name, Case.open(place))
        except (StorageError, OSError, TypeError, ValueError, AttributeError) as error:
            # One damaged result must not cost the others their summaries.
            _log.debug("A case is no peer: %s", type(error).__name__)
    return peers


def add_cohort_findings(folder: Path) -> dict[str, Peer]:
    """Bring each case's findings up to date with its peers, and return `read_peers` as it then is.

    Only results that change are written. One that can't be has its findings in what is returned.
    A result that has not been checked yet is left as it is.
    """
    peers = read_peers(folder)
    found = check_cohort([peer.profile for peer in peers.values()])
    for (name, peer), findings in zip(list(peers.items()), found, strict=True):
        if peer.findings is None or not (findings or _of_cohort(peer.findings)):
            continue
        place = case_folder(folder, name)
        wanted = merged([*peer.profile.findings, *_with_boxes(place, peer, findings)])
        if wanted != peer.findings:
            peers[name] = replace(peer, findings=wanted)
            try:
                _store(place, peer, wanted)
            except StorageError as error:
                _log.warning("The cohort's findings of %s are not stored. %s", name, error)
    return peers


def own_findings(case: Case) -> tuple[Finding, ...]:
    """Those that need no peers, with any that one of the cohort's hides."""
    stored = case.result.findings or ()
    if not _of_cohort(stored):
        return stored
    try:
        kept = read_json(case.folder / OWN_FINDINGS)
        if kept["of"] == _stamp(case.result):
            return tuple(map(finding_of, kept["findings"]))
    except (StorageError, KeyError, TypeError) as error:
        _log.debug("Only the findings on show are known: %s", type(error).__name__)
    return tuple(one for one in stored if one.kind not in COHORT_KINDS)


def _of_cohort(findings: Sequence[Finding]) -> list[Finding]:
    return [one for one in findings if one.kind in COHORT_KINDS]


def _stamp(result: CaseResult) -> str:
    """What the case's own findings depend on."""
    return f"{result.run} {result.checked}"


def _peer(name: str, case: Case) -> Peer:
    result, structures = case.result, case.result.structures
    unknown = (np.nan,) * 3
    centers = [(result.scan.has_spacing and one.center) or unknown for one in structures]
    profile = Profile(
        case=name,
        scan_sha256=result.scan.sha256,
        mask_sha256=result.mask_sha256,
        names=_shared(tuple(one.name for one in structures)),
        drawn=np.array([bool(one.voxels or one.volume_ml) for one in structures], bool),
        whole=np.array([one.partial is False for one in structures], bool),
        ml=np.array([one.volume_ml for one in structures], float),
        centers=np.array(centers, np.float32).reshape(len(structures), 3),
        intensities=np.array([one.intensity for one in structures], np.float32),
        score=result.scores.get("combined"),
        findings=own_findings(case),
    )
    return Peer(
        profile=profile,
        run=result.run,
        mask_key=result.mask_key,
        voxels=np.array([one.voxels for one in structures], int),
        findings=result.findings,
        source=result.source,
        month=result.month,
    )


@functools.lru_cache(maxsize=32)
def _shared(names: tuple[str, ...]) -> tuple[str, ...]:
    """One copy for all cases that have these structures."""
    return names


def _with_boxes(place: Path, peer: Peer, findings: Sequence[Finding]) -> list[Finding]:
    """Each on a drawn structure gets that structure's box. The mask is read only for a new one."""
    drawn = {name for name, own in zip(peer.profile.names, peer.voxels, strict=True) if own}
    known = {one.structure: (one.box, one.point) for one in _of_cohort(peer.findings or ())}
    if new := [one.structure for one in findings if one.structure in drawn]:
        new = [name for name in new if not any(known.get(name, ()))]
    try:
        mask = Case.open(place).read_mask()[0] if new else None
    except HolisticConsistencyError as error:
        _log.debug("The cohort's findings get no box: %s", type(error).__name__)
        mask = None
    for index, structure in enumerate(mask.structures if mask else ()):
        if mask and structure.name in new and (box := bounding_box(inside := mask.binary(index))):
            bounds = tuple((part.start, part.stop) for part in box)
            known[structure.name] = bounds, _middle(inside[box], bounds)
    places = (known.get(one.structure, (None, None)) for one in findings)
    return [replace(f, box=box, point=at) for f, (box, at) in zip(findings, places, strict=True)]


def _middle(inside: np.ndarray, bounds: tuple[tuple[int, int], ...]) -> tuple[int, ...]:
    """The structure's voxel that is nearest the centre of its largest slice."""
    k = int(inside.sum(axis=(1, 2)).argmax())
    pixels = np.argwhere(inside[k])
    j, i = pixels[((pixels - pixels.mean(axis=0)) ** 2).sum(axis=1).argmin()]
    return tuple(int(start + step) for (start, _), step in zip(bounds, (k, j, i), strict=True))


def _store(place: Path, peer: Peer, findings: tuple[Finding, ...]) -> None:
    def write(stage: Path) -> None:
        # Read afresh, so that an estimate or a check that came meanwhile is not undone.
        case = Case.open(place)
        if case.result.run == peer.run and (own := own_findings(case)) == peer.profile.findings:
            kept = {"of": _stamp(case.result), "findings": [asdict(one) for one in own]}
            write_json(stage / OWN_FINDINGS, kept)
            write_result_file(stage, replace(case.result, findings=findings))

    amend_run(place, peer.run, write)
