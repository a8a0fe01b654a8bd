"""A state machine that scores, reviews and exports at random, and is held against `review_model`.

1. A correction belongs to its scan.
2. What was on screen at Accept is what is exported.
3. An export destroys nothing.
"""

import contextlib
import shutil
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import numpy as np
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from holistic_consistency import export, score
from holistic_consistency.core.errors import HolisticConsistencyError, StorageError
from holistic_consistency.results import replacing
from holistic_consistency.results.decisions import read_decided_mask
from holistic_consistency.results.outcome import outcome_of
from holistic_consistency.results.runs import last_run, run_to_review
from holistic_consistency.results.segments import mask_of
from holistic_consistency.review import claims, listing, shared_worklist
from holistic_consistency.review.drafts import read_draft
from holistic_consistency.review.scene import autosave
from holistic_consistency.review.scene.geometry import voxels_of
from holistic_consistency.review.scene.overlays import reviewed_node
from holistic_consistency.review.scene.segmentations import read_segments
from holistic_consistency.review.session import ReviewSession
from support.disk_faults import Fault, nothing_stored
from support.review_model import (
    MODELS,
    SHAPE,
    Case,
    Draft,
    Word,
    laid_over,
    model_mask,
    scan_voxels,
)
from support.scans import read_voxels, write_scan
from support.scenes import Stage, paint

STEPS_IN_A_ROUND = 50
FILES = ("a", "b")
SECOND = "label 2"
# Most steps go to one result folder and one case, so that they meet.
studies = st.sampled_from([0, 0, 0, 1])
picks = st.sampled_from([0, 0, 0, 1, 2, 3])
# Ada has two windows.
REVIEWERS = ("Ada", "Bo", "Ada")
windows = st.sampled_from([0, 0, 1, 1, 2])
verdicts = st.sampled_from(["accepted", "accepted", "rejected"])
strokes = st.tuples(st.sampled_from([1, 2]), st.integers(0, 5))


def faults(operations):
    kinds = st.sampled_from([None, None, None, None, "kill", "full disk"])
    return st.builds(Fault, kinds, st.sampled_from(range(operations)))


# Hypothesis begins with a round of the first choice alone, so that one is idle.
STEPS = [st.none()]


def step(weight, **arguments):
    """As separate rules, Hypothesis would switch many of these off for a whole round."""

    def register(method):
        drawn = st.tuples(st.just(method.__name__), st.fixed_dictionaries(arguments))
        STEPS.extend([drawn] * weight)
        return method

    return register


@dataclass(eq=False)
class Study:
    folder: Path
    cases: dict[str, Case] = field(default_factory=dict)
    # After a run that was cut short, a case may be unfinished until the next one.
    is_interrupted: bool = False


class Window:
    def __init__(self, reviewer):
        self.reviewer, self.stage = reviewer, Stage()
        self.session = ReviewSession(self.stage.scene, reviewer=reviewer)
        # What it opened, which the folder may no longer hold.
        self.study = self.name = self.scan = self.model = self.stored = self.draft = None
        # The decision that it can take back.
        self.last = None

    @property
    def case(self):
        return self.study.cases[self.name]

    @property
    def is_outdated(self):
        is_rescored = (self.scan, self.model) != (self.case.scan, self.case.model)
        return is_rescored or self.study.is_interrupted or self.session.worklist.rescored

    def screen(self):
        state = self.session.shown.state
        return labels_of(read_segments(reviewed_node(state), state.grid, None))

    def drop_draft(self):
        self.case.drafts = [draft for draft in self.case.drafts if draft is not self.draft]
        self.draft = None

    def note_autosave(self):
        self.drop_draft()
        mask = self.screen()
        if not np.array_equal(mask, self.stored):
            self.draft = Draft(self.reviewer, mask, self.scan, self.stored)
            self.case.drafts.append(self.draft)

    def leave(self):
        if self.session.worklist.case:
            self.note_autosave()
        self.session.worklist.close_folder(unsaved="keep")
        self.draft = None

    def kill(self):
        with nothing_stored():
            self.session.close()
        self.stage.close()


class ReviewMachine(RuleBasedStateMachine):
    def __init__(self, steps, events):
        super().__init__()
        self.steps, self.events = steps, events
        self.root = Path(tempfile.mkdtemp()).resolve()
        self.scans, self.exported = self.root / "scans", self.root / "exported"
        self.files, self.moves, self.model = {}, 0, 0
        self.scan_count, self.has_drive = 0, True
        for file in FILES:
            self._write_scan(file)
        self.studies = [Study(self.root / f"results{number}") for number in range(2)]
        self.windows = {}
        # For each exported case, the study that wrote it. And the files changed by hand.
        self.owners, self.retouched = {}, set()

    def teardown(self):
        for window in self.windows.values():
            window.kill()
        shutil.rmtree(self.root)

    @step(2, study=studies, force=st.booleans(), fault=faults(30))
    def score_again(self, study, force, fault):
        self._score(self.studies[study], fault, force)

    @step(2, study=studies, turn=st.sampled_from([1, 2]), fault=faults(30))
    def score_with_a_new_model(self, study, turn, fault):
        self.model = (self.model + turn) % len(MODELS)
        self._score(self.studies[study], fault)

    @step(1)
    def move_the_scans(self):
        self._connect_drive()
        self.scans = self.scans.rename(self._new_place("scans"))

    @step(1, study=studies)
    def move_the_results(self, study):
        study = self._scored(study)
        for window in self.windows.values():
            if window.study is study:
                window.leave()
            window.last = None
        study.folder = study.folder.rename(self._new_place("results"))

    @step(1, study=studies, rescore=st.booleans())
    def lose_or_regain_the_drive(self, study, rescore):
        if not self.has_drive:
            self._connect_drive()
            return
        self.scans.rename(self.root / "unplugged")
        self.has_drive = False
        if rescore:
            self._score(self.studies[study], Fault())

    @step(1, file=st.sampled_from(FILES), restore=st.booleans())
    def replace_a_scan(self, file, restore):
        """By a new scan, or by the file's first."""
        self._connect_drive()
        self._write_scan(file, FILES.index(file) + 1 if restore else None)

    @step(3, window=windows, study=studies, pick=picks)
    def open_a_case(self, window, study, pick):
        self._open(self._window(window), self._scored(study), pick)

    @step(3, number=windows, stroke=strokes, fault=faults(2))
    def edit_and_autosave(self, number, stroke, fault):
        window = self._at_work(number)
        self._paint(window, stroke)
        with fault.injected():
            window.session.poll()
        if not fault.struck:
            assert window.session.edits.autosaved
            window.note_autosave()
        elif fault.kind == "kill":
            # Its draft is now the earlier one or this one.
            if window.draft and is_among(window.screen(), self._drafts(window.study, window.name)):
                window.note_autosave()
        else:
            window.session.poll()
            window.note_autosave()
        self._after(fault, "autosave", number)

    @step(2, number=windows)
    def crash_and_restore_a_draft(self, number):
        old = self._at_work(number)
        self.windows.pop(number).kill()
        window = self._window(number)
        if not self._open(window, old.study, list(old.study.cases).index(old.name)):
            return
        own = [draft for draft in window.case.drafts if draft.reviewer == window.reviewer]
        offer = window.session.edits.draft
        assert offer or not own, "a draft is not offered"
        if not offer:
            return
        mask = labels_of(read_draft(offer.path))
        taken = [draft for draft in own if np.array_equal(draft.mask, mask)]
        window.case.drafts = [draft for draft in window.case.drafts if draft not in taken]
        assert all(offer.can_restore == (draft.scan == window.scan) for draft in taken)
        if not offer.can_restore:
            window.session.edits.discard_draft(confirmed=True)
            return
        window.session.edits.restore_draft()
        for draft in taken:
            drawn = draft.mask != draft.base
            assert (window.screen() == mask)[drawn].all() or len(taken) > 1, (
                "a draft's edits are lost"
            )
        window.note_autosave()
        self.events["drafts restored"] += 1

    @step(4, number=windows, verdict=verdicts, fault=faults(3))
    def decide(self, number, verdict, fault):
        self._decide(number, verdict, fault)

    @step(
        3,
        number=windows,
        stroke=strokes,
        settle=st.sampled_from([True, True, False]),
        fault=faults(4),
    )
    def correct_and_accept(self, number, stroke, settle, fault):
        window = self._at_work(number)
        self._paint(window, stroke)
        window.session.poll()
        window.note_autosave()
        self._decide(number, "accepted", fault, settle)

    @step(1, number=windows, verdict=st.sampled_from(["accepted", "rejected"]))
    def decide_a_structure_and_accept(self, number, verdict):
        self._decide(number, "accepted", Fault(), on_second=verdict)

    @step(2, number=windows)
    def take_back(self, number):
        if self._at_work(number).last is None:
            self._decide(number, "accepted", Fault())
        window = self._at_work(number)
        if window.last not in window.case.words or window.is_outdated:
            return
        mask = window.screen()
        window.session.decisions.take_back()
        window.case.words.remove(window.last)
        assert np.array_equal(window.screen(), mask), "edits went with their decision"
        window.stored = self._stored_under(window)
        window.note_autosave()
        self.events["decisions taken back"] += 1

    @step(7, study=studies, format=st.sampled_from(["nifti", "nnunet"]), fault=faults(8))
    def export_to_one_place(self, study, format, fault):
        study, rows = self._scored(study), {}
        before = {name: self._exported_files(name) for name in {*self.owners, *study.cases}}
        with fault.injected():
            scans = self.scans if self.has_drive else None
            done = export(study.folder, out=self.exported, format=format, scans=scans)
            rows = {row.case: row for row in done}
        self._after(fault, "export")
        is_whole = not (fault.struck or study.is_interrupted or any(r.error for r in rows.values()))
        for name, old in before.items():
            new, case, row = self._exported_files(name), study.cases.get(name), rows.get(name)
            if old and (self.owners[name] is not study or self.retouched & set(old)):
                assert new == old, f"an export changed {name}, which it does not own"
                assert not (row and row.file)
                self.events["others' files that an export kept"] += 1
                continue
            if new:
                self.owners[name] = study
            mask = case.accepted_mask()
            if mask is not None and case.lacks_second:
                # A training set would teach that the structure is background.
                mask = None if format == "nnunet" else np.where(mask == 2, 0, mask)
            if mask is None:
                assert new.items() <= old.items(), f"{name} is exported, but not accepted"
                # A failed run takes nothing away.
                has_failed = (study.folder / "cases" / name / "failure.json").exists()
                assert not (new and is_whole) or has_failed, f"{name} stays exported, unaccepted"
                continue
            assert self._masks_in(new) or not self._masks_in(old), f"an export lost {name}"
            was_written = bool(row and row.file)
            for path in new:
                if was_written or new[path] != old.get(path):
                    right = scan_voxels(case.scan) if path.parent.name == "imagesTr" else mask
                    assert np.array_equal(read_voxels(path), right), f"{path} is wrong"
            lacks_scan = format == "nnunet" and not self._has_scan(case)
            assert not (was_written and lacks_scan)
            if not (fault.struck or study.is_interrupted or lacks_scan):
                assert was_written and self.exported / row.file in new, f"not exported: {row}"
                self.events["exported masks compared"] += 1

    @step(1, pick=picks)
    def retouch_an_export_or_move_it_away(self, pick):
        masks = [
            path for name in self.owners for path in self._masks_in(self._exported_files(name))
        ]
        if not masks:
            return
        path = sorted(masks)[pick % len(masks)]
        if path in self.retouched:
            path.unlink()
            self.retouched.remove(path)
        else:
            labels = read_voxels(path)
            labels[4] = 1
            write_scan(path, labels)
            self.retouched.add(path)
            self.events["exported masks edited by hand"] += 1

    @rule(drawn=st.sampled_from(range(len(STEPS))).flatmap(STEPS.__getitem__))
    def take(self, drawn):
        if drawn:
            name, arguments = drawn
            getattr(self, name)(**arguments)
            self.steps[name.replace("_", " ")] += 1

    @invariant()
    def no_work_is_lost(self):
        for study in self.studies:
            for name, case in study.cases.items():
                stored = self._drafts(study, name) if case.drafts else []
                assert all(is_among(one.mask, stored) for one in case.drafts), "a draft is lost"
                if case.words:
                    self._check_decisions(study, name, case)

    def _check_decisions(self, study, name, case):
        try:
            run = run_to_review(study.folder / "cases" / name)
        except StorageError:
            assert study.is_interrupted, f"the reviewed case {name} can't be opened"
            return
        outcome, mask = outcome_of(run), case.accepted_mask()
        assert (outcome.status == "accepted") == (mask is not None), f"{name} is {outcome.status}"
        if mask is not None:
            stored = read_decided_mask(run, outcome.decision)[0].to_labels()
            assert np.array_equal(stored, mask), f"{name} has another mask than was accepted"

    def _score(self, study, fault, force=False):
        members = self.root / f"model{self.model}"
        for file, scan in self.files.items():
            for member in ("x", "y"):
                write_scan(members / member / f"{file}.nii", model_mask(self.model, scan))
        # A list names its scans even while they are missing.
        paths = [str(self.scans / f"{file}.nii") for file in FILES]
        (listed := self.root / "list.csv").write_text("\n".join(["image", *paths]), "utf-8")
        entries = []
        with fault.injected():
            entries = score(listed, model=f"masks:{members}", out=study.folder, force=force)
        self._after(fault, "scoring")
        study.is_interrupted = fault.struck
        worked = {(c.file, c.scan): name for name, c in study.cases.items() if c.is_worked_on}
        for folder in sorted(study.folder.glob("cases/[!.]*")):
            self._follow(study, folder)
        if fault.struck:
            return
        assert [e.status for e in entries] == ["scored" if self.has_drive else "failed"] * 2, (
            entries
        )
        if self.has_drive:
            found = {entry.case: study.cases[entry.case] for entry in entries}
            assert {case.file: case.scan for case in found.values()} == self.files
            for name, case in found.items():
                assert case.model == self.model
                assert worked.get((case.file, case.scan), name) == name, "a scan left its case"

    def _follow(self, study, folder):
        """Learn which run a case holds. The product chooses names, and a fault its moment."""
        run = last_run(folder)
        if run is None or (study.is_interrupted and run.folder != folder):
            return
        labels = run.read_mask()[0].to_labels()
        scan = int(np.packbits(labels[0].flat[:8])[0])
        (model,) = (one for one in MODELS if np.array_equal(model_mask(one, scan), labels))
        file = Path(run.result.scan.original_paths[0]).stem
        case = study.cases.setdefault(folder.name, Case(file, scan, model))
        assert case.scan == scan or not case.is_worked_on, "another scan took a reviewed case"
        case.file, case.scan, case.model = file, scan, model

    def _scored(self, number):
        study = self.studies[number]
        if not study.cases:
            self._connect_drive()
            self._score(study, Fault())
        return study

    def _window(self, number):
        if number not in self.windows:
            self.windows[number] = Window(REVIEWERS[number])
        return self.windows[number]

    def _at_work(self, number):
        """The window, with a case open. It may have been open for many steps."""
        window, study = self._window(number), self._scored(0)
        if not (window.session.worklist.case or self._open(window, study, 0)):
            self._connect_drive()
            self._score(study, Fault())
            assert any(self._open(window, study, pick) for pick in range(len(study.cases)))
        return window

    def _open(self, window, study, pick):
        window.leave()
        name = list(study.cases)[pick % len(study.cases)]
        case, folder = study.cases[name], study.folder / "cases" / name
        try:
            window.session.worklist.open_folder(
                study.folder, scans=self.scans if self.has_drive else None
            )
            window.session.worklist.open_case(name, anyway=True)
        except HolisticConsistencyError:
            has_failed = (folder / "failure.json").exists() and not case.is_worked_on
            if study.is_interrupted or has_failed or not self._has_scan(case):
                return False
            raise
        shown = voxels_of(window.session.shown.volume_node.GetImageData())[..., 0]
        assert np.array_equal(shown, scan_voxels(case.scan)), "a mask lies over another scan"
        window.study, window.name, window.scan, window.model = study, name, case.scan, case.model
        window.stored = window.screen()
        assert np.array_equal(window.stored, self._stored_under(window))
        own = case.last_word(window.reviewer)
        if own in case.standing and own.verdict == "accepted":
            assert np.array_equal(window.stored, own.mask), "a reviewer's own mask is not shown"
        return True

    def _stored_under(self, window):
        """The mask that the window's edits start from."""
        return window.case.mask_of(
            window.session.shown.decision and window.session.shown.decision.id
        )

    def _paint(self, window, stroke):
        label, place = stroke
        node, grid = window.session.edits.begin(), window.session.shown.state.grid
        box = np.s_[5:6, place : place + 1, 0:2]
        paint(node, f"label_{label}", grid, box, overwrite=True)
        assert (window.screen()[box] == label).all()

    def _decide(self, number, verdict, fault, settle=False, on_second=None):
        """`on_second` is a verdict on the second structure, which comes first."""
        window = self._at_work(number)
        case, mask, session = window.case, window.screen(), window.session
        folder = window.study.folder / "cases" / window.name / "decisions"
        seen = {decision.id for decision in session.decisions.history} if settle else set()
        before, is_done = set(folder.glob("[!.]*.json")), False
        try:
            if on_second:
                session.decisions.decide(on_second, structure=SECOND, advance=False)
                before = set(folder.glob("[!.]*.json"))
            promise = session.decisions.what_accept_stores(None)
            with fault.injected():
                session.decisions.decide(verdict, advance=False, settle=settle)
                is_done = True
        except HolisticConsistencyError as error:
            self._check_refusal(window, str(error), mask)
        new = set(folder.glob("[!.]*.json")) - before
        assert bool(new) == is_done or fault.kind == "kill"
        if new:
            assert window.scan == case.scan, "a decision is stored with another scan"
            name = new.pop().stem
            word = Word(name, window.reviewer, verdict, mask, window.model, on_second, seen)
            case.words.append(word)
            if verdict == "accepted" and is_done:
                assert (SECOND in promise) == case.rejects_second(window.reviewer), promise
            window.drop_draft()
            window.stored, window.last = mask, None if on_second else word
            self.events["decisions stored"] += 1
        self._after(fault, "a decision", number)

    def _check_refusal(self, window, why, mask):
        case = window.case
        if "on a structure" in why:
            assert any(word.on_second for word in case.words if word.reviewer == window.reviewer)
            self.events["decisions refused after one in another window"] += 1
        elif "in another window" in why:
            theirs = case.last_word(window.reviewer).mask
            assert np.array_equal(window.screen(), laid_over(window.stored, mask, theirs))
            window.stored = theirs
            window.session.poll()
            window.note_autosave()
            self.events["decisions refused after one in another window"] += 1
        elif "has changed since" in why:
            assert case.rejects_second(window.reviewer)
            self.events["decisions refused over a rejected structure"] += 1
        else:
            assert window.is_outdated, why
            window.leave()
            self.events["decisions refused after a new run"] += 1

    def _after(self, fault, action, window=None):
        if fault.struck:
            self.events[f"{fault.kind} during {action}"] += 1
            if fault.kind == "kill" and window is not None:
                self.windows.pop(window).kill()

    def _write_scan(self, file, scan=None):
        self.scan_count += 1
        self.files[file] = scan or self.scan_count
        write_scan(self.scans / f"{file}.nii", scan_voxels(self.files[file]))

    def _has_scan(self, case):
        return self.has_drive and self.files[case.file] == case.scan

    def _connect_drive(self):
        if not self.has_drive:
            (self.root / "unplugged").rename(self.scans)
            self.has_drive = True

    def _new_place(self, stem):
        self.moves += 1
        return self.root / f"{stem}-{self.moves}"

    def _drafts(self, study, name):
        paths = (study.folder / "cases" / name).glob("drafts/[!.]*.npz")
        return [labels_of(read_draft(path)) for path in paths]

    def _exported_files(self, name):
        names = (f"{name}.nii.gz", f"labelsTr/{name}.nii.gz", f"imagesTr/{name}_0000.nii.gz")
        paths = (self.exported / name for name in names)
        return {path: path.read_bytes() for path in paths if path.exists()}

    def _masks_in(self, files):
        return [path for path in files if path.parent.name != "imagesTr"]


def labels_of(drawn):
    mask, labels = mask_of(drawn, SHAPE), np.zeros(SHAPE, np.uint8)
    for index, structure in enumerate(mask.structures):
        labels[mask.binary(index)] = int(structure.name.removeprefix("label "))
    return labels


def is_among(mask, masks):
    return any(np.array_equal(mask, other) for other in masks)


def run_machine(steps, first_seed=0):
    """Take at least this many steps. Returns how often each was taken, and what came of them."""
    taken, events = Counter(), Counter()
    options = settings(
        # The simplest round, and a random one. Further ones would be near copies of that.
        max_examples=2,
        stateful_step_count=STEPS_IN_A_ROUND,
        deadline=None,
        database=None,
        derandomize=False,
        # Shrinking would take many minutes. A failure prints its steps.
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    with contextlib.ExitStack() as stack:
        # Nothing waits, and nothing depends on how fast the machine is.
        stack.enter_context(mock.patch.object(replacing, "STALLED_SECONDS", 0))
        stack.enter_context(mock.patch.multiple(autosave, PAUSE_SECONDS=0, _RETRY_SECONDS=0))
        stack.enter_context(mock.patch("holistic_consistency.review.session.FILE_POLL_SECONDS", 0))
        for module in (claims, listing, shared_worklist):
            stack.enter_context(mock.patch.object(module, "monotonic", lambda: 1000.0))
        while taken.total() < steps:
            factory = seed(first_seed)(lambda: ReviewMachine(taken, events))
            run_state_machine_as_test(factory, settings=options)
            first_seed += 1
    return taken, events
