"""How far a folder's audit sample has come, and what to do next."""

import os
import shlex
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from holistic_consistency.results.audit import USUAL_SIZE
from holistic_consistency.results.audit_file import Audit
from holistic_consistency.results.record import FAILED
from holistic_consistency.results.row import Row
from holistic_consistency.results.wording import counted

DRAW_QUESTION = "A sample can be enlarged later, but never redrawn. Colleagues share it."
_OFFER = (
    "Draw cases at random and correct each in full. About 30 can calibrate an estimated Dice "
    'for every case. To call any case "likely fine" takes about 100, or more.'
)
_ENLARGED_BY = 10


@dataclass(frozen=True)
class AuditProgress:
    """`done` of the sample's `size` cases are corrected in full."""

    folder: Path
    # 0 until a sample is drawn.
    size: int = 0
    done: int = 0
    # Audit cases that have since failed or been removed.
    lost: int = 0
    # The largest that the sample can be.
    largest: int = 0
    # Scored after the draw, so that the sample doesn't stand for them.
    later: int = 0

    @classmethod
    def of(cls, folder: Path, audit: Audit | None, rows: Mapping[str, Row]) -> "AuditProgress":
        """`rows` are all the folder's, by case. `audit` is None until a sample is drawn."""
        scored = {case for case, row in rows.items() if row.status != FAILED}
        if audit is None:
            return cls(folder, largest=len(scored))
        present = [rows[case] for case in audit.cases if case in scored]
        return cls(
            folder,
            audit.size,
            sum(row.outcome.corrected is not None for row in present),
            audit.size - len(present),
            len(audit.shuffled),
            len(scored.difference(audit.shuffled)),
        )

    @property
    def is_complete(self) -> bool:
        """False until a sample is drawn."""
        return 0 < self.size == self.done

    @property
    def next_size(self) -> int:
        """The size to offer. It equals `size` if the sample can't grow."""
        return min(max(USUAL_SIZE, self.size + _ENLARGED_BY), self.largest)

    @property
    def text(self) -> str:
        """Such as "12 of 30 corrected in full"."""
        return f"{self.done:,} of {self.size:,} corrected in full" if self.size else "none drawn"

    @property
    def next_step(self) -> str:
        """Sentences for the user. For a complete sample they end in the command to run."""
        if not self.size:
            return _OFFER
        sentences = []
        if self.lost:
            sentences.append(f"Score again the {counted(self.lost, 'audit case')} with no result.")
        if self.later:
            sentences.append(f"The draw left out {counted(self.later, 'case')} scored since.")
        if self.is_complete:
            folder, out = _quoted(self.folder), _quoted(self.folder / "calibration.json")
            sentences.append(
                "The audit sample is complete. To calibrate on it, run: "
                f"holistic-consistency calibrate {folder} --audit --out {out}"
            )
        else:
            sentences.append(
                'The filter "Audit sample" lists its cases. Correct them all, the poor ones too: '
                "leaving any out would bias the calibration."
            )
        return " ".join(sentences)


def _quoted(path: Path) -> str:
    return subprocess.list2cmdline([path]) if os.name == "nt" else shlex.quote(str(path))
