from dataclasses import replace

import numpy as np
import pytest

import holistic_consistency
from holistic_consistency.analysis.calibration.calibrate import fit_calibration
from holistic_consistency.core.progress import silent
from holistic_consistency.core.settings import SafetyTarget
from holistic_consistency.images.mask import Mask
from holistic_consistency.images.structure import Structure
from holistic_consistency.results.audit import draw_audit
from holistic_consistency.results.case import Case
from holistic_consistency.results.decisions import Edits, write_decision
from holistic_consistency.results.writing import write_result_file
from support.command_line import run_command
from support.scans import read_voxels


def correct(study, case):
    """To the truth, with a structure of the reviewer's own."""
    labels = read_voxels(study.truth / f"{case.result.case}.nii.gz").astype(np.uint8)
    labels[0, 0, :4] = 9
    mask = Mask.from_labels(labels, [*case.result.structures, Structure.of_label("cyst", 9)])
    edits = Edits(mask, case.read_mask()[1], {"cyst": 4})
    write_decision(case, "accepted", edits=edits, corrected_in_full=True)


def test_only_a_finished_audit_calibrates(study):
    command = ("calibrate", study.results, "--audit", "--out", study.out)
    assert "no audit sample" in run_command(*command).err
    assert "either" in run_command(*command, "--truth", study.truth).err
    sample = draw_audit(study.results, 34).cases
    cases = {path.name: Case.open(path) for path in (study.results / "cases").iterdir()}
    glanced_at, rescored, rejected = sample[:3]
    for name in {*cases} - {glanced_at, rejected}:
        correct(study, cases[name])
    write_decision(cases[glanced_at], "accepted")
    write_decision(cases[rejected], "rejected")
    stored = cases[rescored]
    write_result_file(stored.folder, replace(stored.result, run="later", mask_sha256="other"))

    run = run_command(*command)
    assert (run.status, study.out.exists()) == (2, False)
    assert "Correct 3 more of its 34 cases" in run.err
    assert f"{glanced_at}: It was accepted without" in run.err
    assert f"{rescored}: It was decided on an earlier mask" in run.err
    assert f"{rejected}: It was rejected, not corrected" in run.err
    assert "31 of 34 corrected in full" in run_command("audit", study.results).out

    correct(study, cases[rejected])
    correct(study, cases[glanced_at])
    write_result_file(stored.folder, stored.result)
    assert run_command(*command).status == 0

    def true_dice(truth=None, audit=False):
        plain = {"target": SafetyTarget(), "settle": False, "mask_source": None, "name": None}
        done = fit_calibration(
            study.results, study.out, truth=truth, audit=audit, progress=silent, **plain
        )
        return {case.result.case: case.dice for case in done.labels.cases}

    assert {
        item.case: item.corrected for item in holistic_consistency.audit(study.results)
    } == dict.fromkeys(sample, True)
    truth = true_dice(truth=study.truth)
    expected = {name: truth[name] for name in sample}
    audited = true_dice(audit=True)
    assert audited == pytest.approx(expected)
    assert tuple(audited) == sample
