"""What is to be trained, and its model.json."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import ValidationError

from holistic_consistency.errors import InputError
from holistic_consistency.images.structure import Structure
from holistic_consistency.models.described import sections
from holistic_consistency.models.described.input_section import ChannelSection, InputSection
from holistic_consistency.models.description import Description
from holistic_consistency.models.preprocessing import Preprocessing
from holistic_consistency.models.unet import UNetShape


@dataclass(frozen=True, kw_only=True)
class Plan:
    """`field_of_view` is the training scans' median, in millimetres, as the spacing is."""

    name: str
    structures: tuple[Structure, ...]
    preprocessing: Preprocessing
    unet: UNetShape
    field_of_view: tuple[float, ...]

    @property
    def heads(self) -> tuple[sections.HeadSection, ...]:
        return tuple(
            sections.HeadSection(output=n, alignment="nearest-exact", stride=self.unet.stride_of(n))
            for n in range(1, len(self.unet.widths) - 1)
        )

    def description(self, members: Sequence[sections.MemberSection]) -> Description:
        try:
            return self._description(members)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(
                f"A model can't have the {first['loc'][-1] if first['loc'] else 'description'} "
                f"{first['input']!r}. Check the names in the options and in dataset.json."
            ) from error

    def _description(self, members: Sequence[sections.MemberSection]) -> Description:
        steps = self.preprocessing
        return Description(
            name=self.name or None,
            ensemble="deep ensemble",
            network=sections.BuiltInUNet(kind="unet", shape=self.unet),
            structures=tuple(
                sections.StructureSection(name=item.name, value=item.value, color=item.color)
                for item in self.structures
            ),
            heads=self.heads,
            preprocessing=InputSection(
                channels=tuple(
                    ChannelSection.model_validate(channel, from_attributes=True)
                    for channel in steps.channels
                ),
                spacing=steps.spacing,
                patch_size=steps.patch_size,
                crop_to_nonzero=steps.crop_to_nonzero,
                orientation=steps.orientation,
                mirror_axes=steps.mirror_axes,
            ),
            training=sections.TrainingSection(
                spacing=steps.spacing, field_of_view=self.field_of_view
            ),
            members=tuple(members),
        )
