"""The models' results side by side, with a warning wherever they don't cover the same ground."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from holistic_consistency.analysis.comparison.folders import METRICS, ModelResults
from holistic_consistency.analysis.comparison.sheets import some_of
from holistic_consistency.analysis.comparison.statistics import mean_of_present
from holistic_consistency.core.errors import InputError
from holistic_consistency.images.structure import comparable_name
from holistic_consistency.results.wording import counted

AVERAGE = "Average"


@dataclass(frozen=True)
class Measurements:
    """One metric. Each structure, AVERAGE first, has an array (models, cases); NaN is a blank.

    `contested` is what ranks and tests use: the same, but with 1 for a model that rightly drew
    nothing where another drew something. Or a false finding would cost its model nothing.
    """

    metric: str
    models: list[str]
    structures: dict[str, np.ndarray]
    contested: dict[str, np.ndarray]


def align(
    models: Sequence[ModelResults],
    cases: Sequence[str],
    wanted: Sequence[str] | None,
    warnings: list[str],
) -> list[Measurements]:
    """One for each metric that some model has, on the `wanted` structures or all.

    Raises InputError if no structure, or no case, is in every model's results.
    """
    aligned = []
    for metric, title in METRICS.items():
        having = [model for model in models if metric in model.tables]
        if not having:
            continue
        if lacking := [model.name for model in models if metric not in model.tables]:
            warnings.append(f"{title} is compared without {some_of(lacking)}, for want of values.")
        structures = _structures(metric, having, cases, wanted)
        names = [model.name for model in having]
        structures = {AVERAGE: _average(names, structures, warnings)} | structures
        evaluated = np.array([[case in model.evaluated for case in cases] for model in having])
        contested = {name: _contested(array, evaluated) for name, array in structures.items()}
        _check_cases(names, cases, contested, warnings)
        aligned.append(Measurements(metric, names, structures, contested))
    return aligned


def _contested(values: np.ndarray, evaluated: np.ndarray) -> np.ndarray:
    blank = np.isnan(values)
    falsely_drawn = (values == 0).any(axis=0) & ~(values > 0).any(axis=0)
    knows_the_structure = ~blank.all(axis=1, keepdims=True)
    return np.where(blank & evaluated & falsely_drawn & knows_the_structure, 1.0, values)


def _structures(
    metric: str, models: Sequence[ModelResults], cases: Sequence[str], wanted: Sequence[str] | None
) -> dict[str, np.ndarray]:
    titles: dict[str, str] = {}
    arrays: dict[str, np.ndarray] = {}
    for row, model in enumerate(models):
        table = model.tables[metric]
        for name in sorted({name for values in table.values() for name in values}):
            title = titles.setdefault(comparable_name(name), name + " (given)" * (name == AVERAGE))
            array = arrays.setdefault(title, np.full((len(models), len(cases)), np.nan))
            if not np.isnan(array[row]).all():
                raise InputError(f"{model.folder} has two structures like {name}. Rename one.")
            array[row] = [table.get(case, {}).get(name, np.nan) for case in cases]
    if unknown := [name for name in wanted or () if comparable_name(name) not in titles]:
        raise InputError(
            f"No model has {METRICS[metric]} for {some_of(unknown)}. "
            f"Choose from {', '.join(arrays)}."
        )
    return {titles[key]: arrays[titles[key]] for key in map(comparable_name, wanted or titles)}


def _average(
    models: Sequence[str], structures: dict[str, np.ndarray], warnings: list[str]
) -> np.ndarray:
    """Each case's mean over the structures that every model has."""
    has = {name: ~np.isnan(array).all(axis=1) for name, array in structures.items()}
    common = [structures[name] for name in structures if has[name].all()]
    if not common:
        listed = (
            f"{model} has {some_of(name for name in has if has[name][row]) or 'none'}"
            for row, model in enumerate(models)
        )
        raise InputError(
            f"No structure is in every model's results: {'; '.join(listed)}. "
            "Name them alike in each model's dataset.json or model.json, or in the tables' "
            "headers, or leave a model out."
        )
    if partial := [name for name in structures if not has[name].all()]:
        warnings.append(
            f"Not every model has {some_of(partial, 8)}, so the average leaves "
            f"{'them' if partial[1:] else 'it'} out. If only the spelling differs, make it alike."
        )
    return mean_of_present(np.stack(common))


def _check_cases(
    models: Sequence[str],
    cases: Sequence[str],
    structures: dict[str, np.ndarray],
    warnings: list[str],
) -> None:
    measured = ~np.isnan(structures[AVERAGE])
    shared, anywhere = measured.all(axis=0), measured.any(axis=0)
    names = np.array(cases)
    if not shared.any():
        listed = (
            f"{model} has {some_of(names[row], 2)}"
            for model, row in zip(models, measured, strict=True)
        )
        raise InputError(
            f"No case is in every model's results: {'; '.join(listed)}. "
            "Give the cases the same names, or leave a model out."
        )
    short = [
        f"{model} lacks {counted(int((anywhere & ~row).sum()), 'case')}, such as "
        f"{names[anywhere & ~row][0]}"
        for model, row in zip(models, measured, strict=True)
        if (anywhere & ~row).any()
    ]
    if short:
        warnings.append(
            f"The models were not measured on the same cases: {'; '.join(short)}. A model looks "
            "better without its hard cases, so compare their own means with care. The ranking "
            f"uses the {shared.sum():,} of {anywhere.sum():,} cases that all of them have."
        )
    gaps = np.zeros(len(models), int)
    for array in structures.values():
        present = ~np.isnan(array)
        if present.any(axis=1).all():
            gaps += (measured & ~present & present.any(axis=0)).sum(axis=1)
    if gaps.any():
        gapped = (
            f"{model} ({count:,})" for model, count in zip(models, gaps, strict=True) if count
        )
        warnings.append(
            f"Some structures are blank where another model has a value: {some_of(gapped, 8)}. "
            "That is right if the other model drew a structure that isn't there. If a blank is "
            "a missed structure, it flatters its model and should be 0."
        )
