"""Running one tool on one workload, and reading what it wrote."""

import json
import os
import shutil
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
from processes import Cost, measure
from speed_inputs import Inputs, prepare
from speed_launch import MASK
from speed_sizes import Workload

from holistic_consistency.images.reading import read_image
from holistic_consistency.results.case import CASES, Case

_LAUNCHER = Path(__file__).with_name("speed_launch.py")
_PACKAGE = Path(__file__).parents[1] / "HolisticConsistency"
# The last is nnU-Net's own: without it, it takes at most 8 threads to predict and 8 to export.
_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
    "nnUNet_def_n_proc",
)
# These rows are about the scan's size, so the user's CT doesn't replace theirs.
_ALWAYS_PHANTOMS = ("f", "g")


@dataclass(frozen=True)
class Run:
    """A finished process. `reused` if its figures are from an earlier call of speed.py."""

    out: Path
    cost: Cost
    notes: dict[str, float]
    reused: bool = False

    def cases(self) -> list[Case]:
        """Empty for a tool that writes only a mask."""
        return [Case.open(folder) for folder in sorted((self.out / CASES).glob("[!.]*"))]

    def labels(self) -> np.ndarray:
        """The first scan's [k, j, i] mask, whichever tool wrote it."""
        if (self.out / MASK).exists():
            return read_image(self.out / MASK).voxels[0]
        return self.cases()[0].read_mask()[0].to_labels()


@dataclass(kw_only=True)
class Bench:
    """Each run happens once, however many rows ask for it."""

    work: Path
    workloads: dict[str, Workload]
    device: str = "cpu"
    threads: int = 1
    repeats: int = 1
    reuse_nnunet: bool = False
    ct: Path | None = None
    model: Path | None = None
    # Our first run of each workload.
    scored: dict[str, Run] = field(default_factory=dict)
    _runs: dict[Path, Run] = field(default_factory=dict)

    def inputs(self, name: str) -> Inputs:
        """The model and scans of the workload `name`, made if need be."""
        workload = self.workloads[name]
        if name.startswith(_ALWAYS_PHANTOMS):
            return prepare(workload, self.work)
        if self.model and self.ct:
            return Inputs(self.model, (self.ct,), workload.mirror)
        return prepare(workload, self.work, self.ct)

    def score(self, name: str, *options: str, bfloat16: bool = False) -> Run:
        """Our `score` command, with these further `options`."""
        inputs = self.inputs(name)
        tool = "command_in_bfloat16" if bfloat16 else "command"
        out = self._out(f"{name}-{tool.replace('command', 'score')}{''.join(options)}")
        words = ("--model", inputs.model, "--out", out, "--device", self.device, _mirror(inputs))
        run = self._once(out, tool, "score", *inputs.scans, *words, *options)
        self.scored.setdefault(name, run)
        return run

    def plain(self, name: str) -> Run:
        """Our engine's mask alone, for the first scan."""
        return self._mask_only("plain", self.inputs(name), self._out(f"{name}-plain"))

    def nnunet(self, name: str) -> Run:
        """nnUNetPredictor's mask, for the first scan."""
        inputs = self.inputs(name)
        out = self._out(f"{name}-nnunet-{self.device}-{self.threads}threads-{inputs.key}")
        kept = out / "measured.json"
        if self.reuse_nnunet and kept.exists() and out not in self._runs:
            measured = json.loads(kept.read_text(encoding="utf-8"))
            return Run(out, Cost(**measured["cost"]), measured["notes"], reused=True)
        run = self._mask_only("nnunet", inputs, out)
        kept.write_text(json.dumps({"cost": asdict(run.cost), "notes": run.notes}), "utf-8")
        return run

    def launch(self, name: str, *words: object, repeats: int | None = None) -> Run:
        """`words` are a function of speed_launch.py and its arguments."""
        return self._once(self._out(name), *words, repeats=repeats)

    def _mask_only(self, tool: str, inputs: Inputs, out: Path) -> Run:
        words = (inputs.scans[0], inputs.model, out, self.device, _mirror(inputs))
        return self._once(out, tool, *words)

    def _out(self, name: str) -> Path:
        return self.work / "runs" / name

    def _once(self, out: Path, *words: object, repeats: int | None = None) -> Run:
        if out not in self._runs:
            runs = [self._run(out, *words) for _ in range(repeats or self.repeats)]
            self._runs[out] = min(runs, key=lambda run: run.cost.seconds)
        return self._runs[out]

    def _run(self, out: Path, *words: object) -> Run:
        print(f"Running {out.name}", file=sys.stderr, flush=True)
        # `score` would skip a case that is there already.
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir(parents=True)
        log, notes = (out.with_name(f"{out.name}.{ending}") for ending in ("log", "json"))
        cost = measure((sys.executable, _LAUNCHER, notes, *words), log, self._variables())
        return Run(out, cost, json.loads(notes.read_text(encoding="utf-8")))

    def _variables(self) -> dict[str, str]:
        paths = filter(None, (str(_PACKAGE), os.environ.get("PYTHONPATH")))
        return {
            **dict.fromkeys(_THREAD_LIMITS, str(self.threads)),
            "PYTHONPATH": os.pathsep.join(paths),
            # nnU-Net uses one GPU, so we do too.
            # An installed package has its bytecode, as nnU-Net does.
            "PYTHONDONTWRITEBYTECODE": "",
            "CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0],
        }


def _mirror(inputs: Inputs) -> str:
    return "--mirror" if inputs.mirror else "--no-mirror"
