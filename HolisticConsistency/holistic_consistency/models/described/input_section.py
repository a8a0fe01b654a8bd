"""The `preprocessing` part of model.json."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from holistic_consistency.errors import InputError
from holistic_consistency.images.orientation import checked_orientation
from holistic_consistency.models.described.sections import Counts, Millimetres, Section, Text
from holistic_consistency.models.preprocessing import (
    Channel,
    Interpolation,
    Normalization,
    Preprocessing,
)

_NUMBERS_NEEDED = {
    "ct": ("low", "high", "mean", "std"),
    "fixed": ("mean", "std"),
    "fixed-rgb": ("mean", "std"),
}


class ChannelSection(Section):
    name: Text
    normalization: Normalization
    nonzero_only: bool = False
    low: float | None = None
    high: float | None = None
    mean: float | None = None
    std: NonNegativeFloat | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        scheme = f'the normalization "{self.normalization}"'
        needed = _NUMBERS_NEEDED.get(self.normalization, ())
        for name in needed:
            if getattr(self, name) is None:
                raise ValueError(f"{name}: is missing, and {scheme} needs it")
        for name in ("mean", "std"):
            if name not in needed and getattr(self, name) is not None:
                raise ValueError(f'{name}: is not used by {scheme}; choose "fixed" or "fixed-rgb"')
        if self.std == 0 and self.normalization != "ct":
            raise ValueError("std: must be above 0")
        if self.nonzero_only and self.normalization != "z-score":
            raise ValueError(f"nonzero_only: is not used by {scheme}")
        if (self.low is None) != (self.high is None):
            raise ValueError("low: goes with high, so give both or neither")
        if self.low is not None and self.high is not None and self.low > self.high:
            raise ValueError("low: must not be above high")
        if self.normalization == "fixed-rgb" and max(self.mean or 0, self.std or 0) > 1:
            raise ValueError(f"mean: and std are on a scale of 0 to 1 for {scheme}")
        return self


class InputSection(Section):
    channels: Annotated[tuple[ChannelSection, ...], Field(min_length=1)]
    repeat_grey: bool = False
    resize: tuple[PositiveInt, PositiveInt] | None = None
    spacing: Millimetres | None = None
    patch_size: Counts | None = None
    tile_step: Annotated[float, Field(gt=0, le=1)] = 0.5
    interpolation_order: Annotated[int, Field(ge=0, le=5)] = 3
    crop_to_nonzero: bool = False
    orientation: str | None = None
    transpose: tuple[int, int, int] = (0, 1, 2)
    mirror_axes: tuple[int, ...] = ()

    @property
    def size(self) -> tuple[int, ...]:
        """Of what the network is given."""
        return self.resize or self.patch_size or ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        given, axes = self.model_fields_set, len(self.size)
        if self.resize:
            for name in ("spacing", "patch_size", "tile_step", "interpolation_order"):
                if name in given:
                    raise ValueError(f"{name}: is not used with resize, so remove one of them")
        elif not self.patch_size:
            raise ValueError("patch_size: is missing; give it with spacing, or give resize")
        elif "spacing" not in given:
            raise ValueError("spacing: is missing; give it, or null to keep each scan's own")
        elif self.spacing and len(self.spacing) != axes:
            raise ValueError(f"spacing: must have {axes} numbers, as patch_size has")
        if sorted(self.transpose) != [0, 1, 2]:
            raise ValueError("transpose: must hold 0, 1 and 2, once each")
        if len(set(self.mirror_axes) & set(range(axes))) != len(self.mirror_axes):
            raise ValueError(f"mirror_axes: must hold axes from 0 to {axes - 1}, none twice")
        if self.repeat_grey and len(self.channels) != 3:
            raise ValueError("repeat_grey: is for a network with three channels")
        try:
            self.steps()
        except InputError:
            raise ValueError(
                "orientation: must be three letters, one from each of L/R, P/A and I/S"
            ) from None
        return self

    def steps(self) -> Preprocessing:
        return Preprocessing(
            channels=tuple(
                Channel(**channel.model_dump(), takes_grey=self.repeat_grey)
                for channel in self.channels
            ),
            spacing=self.spacing or (),
            patch_size=self.size,
            resize=self.resize is not None,
            crop_to_nonzero=self.crop_to_nonzero,
            orientation=None if self.orientation is None else checked_orientation(self.orientation),
            transpose=self.transpose,
            mirror_axes=self.mirror_axes,
            tile_step=self.tile_step,
            image_interpolation=Interpolation(self.interpolation_order),
        )
