"""The `compare` job: from each model's results to comparison.html and its tables."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from holistic_consistency.analysis.comparison.alignment import AVERAGE, align
from holistic_consistency.analysis.comparison.folders import ModelResults, read_models
from holistic_consistency.analysis.comparison.metadata import Grouping, group_cases, read_metadata
from holistic_consistency.analysis.comparison.ranking import Ranking, rank_models, ranking_stability
from holistic_consistency.analysis.comparison.report import (
    REPORT,
    Comparison,
    check_replaceable,
    write_report,
    write_tables,
)
from holistic_consistency.analysis.comparison.sheets import CASE_COLUMN, case_key, is_blank, some_of
from holistic_consistency.analysis.comparison.subgroups import compare_groups, series_of
from holistic_consistency.core import busy_files
from holistic_consistency.core.errors import InputError
from holistic_consistency.core.files import explained_write_errors
from holistic_consistency.core.progress import Progress, silent
from holistic_consistency.core.settings import MIN_GROUP, STABILITY_SEED
from holistic_consistency.images.structure import comparable_name
from holistic_consistency.results.sharing import shareable

_SUBJECT_COLUMN = re.compile(r"(subject|patient|participant)(id|name|number|no)?")
Columns = dict[str, dict[str, str]]


def compare_folders(
    folders: Sequence[Path],
    *,
    out: Path,
    metadata: Path | None = None,
    by: Sequence[str] | None = None,
    structures: Sequence[str] | None = None,
    min_group: int = MIN_GROUP,
    seed: int = STABILITY_SEED,
    progress: Progress = silent,
) -> Comparison:
    """Write the report and its tables into `out`. Only the returned warnings name files."""
    if min_group < 2 or seed < 0:
        raise InputError(
            f"The smallest group must be 2 or more, and the seed 0 or more, not {min_group} "
            f"and {seed}."
        )
    if metadata and not metadata.is_file():
        raise InputError(f"{metadata} is not a file. Name the metadata table, saved as CSV.")
    check_replaceable(out)
    warnings: list[str] = []
    models = read_models(folders, out, warnings)
    found = _compare(
        models,
        warnings,
        metadata=metadata,
        by=by,
        structures=structures,
        min_group=min_group,
        seed=seed,
        progress=progress,
    )
    # An old report must never stand beside new tables.
    with explained_write_errors(out):
        busy_files.remove(out / REPORT)
    names = _names_shown(models, found)
    shared = replace(found, warnings=[shareable(warning, names) for warning in found.warnings])
    write_tables(out, shared)
    write_report(out, shared, min_group=min_group, seed=seed)
    return found


def _compare(
    models: Sequence[ModelResults],
    warnings: list[str],
    *,
    metadata: Path | None,
    by: Sequence[str] | None,
    structures: Sequence[str] | None,
    min_group: int,
    seed: int,
    progress: Progress,
) -> Comparison:
    tables = [table for model in models for table in model.tables.values()]
    cases = sorted({case for table in tables for case, row in table.items() if row})
    aligned = align(models, cases, structures, warnings)

    subject_of = {case: name for model in models for case, name in model.subjects.items()}
    columns = read_metadata(metadata, cases, subject_of, warnings) if metadata else {}
    for title, cells in columns.items():
        if _SUBJECT_COLUMN.fullmatch(comparable_name(title)):
            subject_of |= {case: case_key(t) for case, t in cells.items() if not is_blank(t)}
    owners = [f"subject {subject_of[case]}" if case in subject_of else case for case in cases]
    subjects = np.unique(owners, return_inverse=True)[1]
    source_of = {case: name for model in models for case, name in model.sources.items()}
    if len(set(source_of.values())) > 1 and "source" not in map(comparable_name, columns):
        columns["source"] = {case: source_of.get(case, "") for case in cases}
    groupings = _groupings(columns, by, min_group, warnings)

    rankings: list[Ranking] = []
    stability = []
    steps = sum(len(measured.structures) for measured in aligned) + len(groupings)
    for measured in aligned:
        metric, names = measured.metric, measured.models
        for structure, values in measured.structures.items():
            progress(len(rankings) / steps, f"Ranking: {structure}")
            contested = measured.contested[structure]
            rankings.append(rank_models(metric, structure, names, values, contested, subjects))
        stability += ranking_stability(metric, names, measured.contested[AVERAGE], subjects, seed)
    if few := dict.fromkeys(ranking.structure for ranking in rankings if ranking.too_few_cases):
        warnings.append(
            f"Too few cases for any difference to be significant: {some_of(few, 8)}. "
            'For those, "not significantly behind" says nothing.'
        )

    places = {case: place for place, case in enumerate(cases)}
    series = list(series_of(aligned, models, cases))
    subgroups = []
    for done, grouping in enumerate(groupings, start=len(rankings)):
        progress(done / steps, f"Subgroups: {grouping.column}")
        subgroups += [compare_groups(grouping, one, places, subjects, min_group) for one in series]
    return Comparison(rankings, stability, subgroups, list(dict.fromkeys(warnings)))


def _groupings(
    columns: Columns, by: Sequence[str] | None, min_group: int, warnings: list[str]
) -> list[Grouping]:
    titles = {comparable_name(title): title for title in columns}
    if unknown := [name for name in by or () if comparable_name(name) not in titles]:
        choice = f"Choose from {', '.join(columns)}." if columns else "Give it with --metadata."
        raise InputError(f"There is no column {some_of(unknown)} to group by. {choice}")
    usual = [n for n in titles if not (CASE_COLUMN.fullmatch(n) or _SUBJECT_COLUMN.fullmatch(n))]
    groupings, unusable = [], []
    for name in dict.fromkeys(map(comparable_name, by or usual)):
        grouping = group_cases(titles[name], columns[titles[name]], warnings)
        if sum(len(cases) >= min_group for cases in grouping.groups.values()) > 1:
            groupings.append(grouping)
        else:
            unusable.append(grouping.column)
    if unusable:
        warnings.append(
            f"No subgroups by {some_of(unusable, 8)}: a test needs two groups of at least "
            f"{min_group} cases."
        )
    return groupings


def _names_shown(models: Sequence[ModelResults], found: Comparison) -> set[str]:
    """The models, their cases and structures, and the columns that gave subgroups."""
    names = {model.name for model in models} | {test.column for test in found.subgroups}
    for table in (table for model in models for table in model.tables.values()):
        names.update(table, *table.values())
    return names
