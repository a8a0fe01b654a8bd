"""Whatever changes a mask or its combined score. Scores compare, and calibrate, only within one."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from holistic_consistency.results.record import CaseResult, ModelRecord

GIVEN = "given"
_NAMES_LISTED = 4


@dataclass(frozen=True, kw_only=True)
class Setup:
    # Only for people: a renamed folder holds the same model.
    model: str
    # Of the chosen members' weights and the model's description.
    model_sha256: str
    models: int
    structures: tuple[str, ...]
    mirror: bool
    orientation: str | None
    # 0 unless dropout runs stand in for sub-models. Otherwise they leave the combined score alone.
    dropout_runs: int
    combined_recipe: int | None
    # "ensemble", "first" or "given".
    masks: str
    # The user's name for whatever made the given masks.
    mask_source: str | None
    # See ModelRecord. No part of a calibration's file.
    paths_sha256: str | None = None

    @classmethod
    def of_run(
        cls,
        model: ModelRecord,
        models: int,
        structures: Sequence[str],
        settings: Mapping[str, Any],
        masks: str,
    ) -> "Setup":
        """`settings` are as a result stores them."""
        return cls(
            model=model.name,
            model_sha256=model.sha256,
            models=models,
            structures=tuple(structures),
            mirror=settings.get("mirror", True),
            orientation=settings.get("orientation"),
            dropout_runs=settings.get("dropout_runs", 0),
            combined_recipe=settings.get("combined_recipe"),
            masks="ensemble" if (masks, models) == ("first", 1) else masks,
            mask_source=settings.get("mask_source") if masks == GIVEN else None,
            paths_sha256=model.paths_sha256,
        )

    @classmethod
    def of(cls, result: CaseResult, mask_source: str | None = None) -> "Setup":
        """`mask_source` counts only for given masks whose result names none."""
        kinds = [member.kind for member in result.members]
        settings = result.settings | {
            "dropout_runs": kinds.count("dropout"),
            "mask_source": result.settings.get("mask_source") or mask_source,
        }
        # With no model each mask brings its own structures, and there is no score to compare.
        names = [structure.name for structure in result.structures] if result.has_model else []
        return cls.of_run(result.model, kinds.count("model"), names, settings, result.target)

    @property
    def key(self) -> str:
        """A short hash of all that `differences` compares."""
        return f"{zlib.crc32(repr([key for _, key, _ in self._parts()]).encode()):08x}"

    def differences(self, other: "Setup", own_name: str, other_name: str) -> str:
        """To follow "differs in". Empty if the two are alike."""
        if not self.dropout_runs:
            other = replace(other, dropout_runs=0)
        if self.model_sha256 == other.paths_sha256 or self.paths_sha256 == other.model_sha256:
            other = replace(other, model_sha256=self.model_sha256)
        pairs = zip(self._parts(), other._parts(), strict=True)
        return " and ".join(
            f"{what} ({own_name}: {ours}; {other_name}: {theirs})"
            for (what, key, ours), (_, their_key, theirs) in pairs
            if key != their_key
        )

    def _parts(self) -> Iterator[tuple[str, object, object]]:
        """What each is called, compared by and shown as."""
        model = f"{self.model}, hash {self.model_sha256[:8]}"
        yield "the model or its members", self.model_sha256, model
        yield "the number of models", self.models, self.models
        yield "the structures", self.structures, listed(self.structures)
        yield "mirroring", self.mirror, "on" if self.mirror else "off"
        yield "the orientation", self.orientation, self.orientation or "as stored"
        yield "dropout runs", self.dropout_runs, self.dropout_runs
        yield "the combined score's recipe", self.combined_recipe, self.combined_recipe or "none"
        source = " ".join((self.mask_source or "").casefold().split())
        yield "the masks", (self.masks, source), self._masks()

    def _masks(self) -> str:
        if self.masks != GIVEN:
            return "the first model's" if self.masks == "first" else "the model's own"
        if self.mask_source:
            return f'given ones from "{self.mask_source}"'
        return "given ones with no --mask-source"


def listed(names: Sequence[str]) -> str:
    """Such as "liver, spleen, aorta, colon and 96 more"."""
    more = f" and {len(names) - _NAMES_LISTED} more" if len(names) > _NAMES_LISTED else ""
    return ", ".join(names[:_NAMES_LISTED]) + more
