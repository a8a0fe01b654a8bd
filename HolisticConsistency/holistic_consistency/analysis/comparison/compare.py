"""From folders of results to comparison.html and its tables."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from holistic_consistency.analysis.comparison.figures import Comparison, find
from holistic_consistency.analysis.comparison.folders import ModelResults, read_models
from holistic_consistency.analysis.comparison.report import (
    REPORT,
    check_replaceable,
    write_report,
    write_tables,
)
from holistic_consistency.core import busy_files
from holistic_consistency.core.errors import InputError
from holistic_consistency.core.files import explained_write_errors
from holistic_consistency.core.progress import Progress, silent
from holistic_consistency.core.settings import MIN_GROUP, STABILITY_SEED
from holistic_consistency.results.sharing import shareable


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
    if min_group < 2 or seed < 0:
        raise InputError(
            f"The smallest group must be 2 or more, and the seed 0 or more, not {min_group} "
            f"and {seed}."
        )
    if metadata and not metadata.is_file():
        raise InputError(f"{metadata} is not a file. Name the metadata table, saved as CSV.")
    check_replaceable(out)
    cautions: list[str] = []
    models = read_models(folders, out, cautions)
    found = find(
        models,
        cautions,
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
    shared = replace(found, cautions=[shareable(caution, names) for caution in found.cautions])
    write_tables(out, shared)
    write_report(out, shared, min_group=min_group, seed=seed)
    return found


def _names_shown(models: Sequence[ModelResults], found: Comparison) -> set[str]:
    """The models, their cases and structures, and the columns that gave subgroups."""
    names = {model.name for model in models} | {test.column for test in found.subgroups}
    for table in (table for model in models for table in model.tables.values()):
        names.update(table, *table.values())
    return names
