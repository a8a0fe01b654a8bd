"""Each model's per-case results, from an evaluated result folder or a folder of tables."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from holistic_consistency.analysis.comparison.sheets import (
    CASE_COLUMN,
    Sheet,
    case_key,
    is_blank,
    number_in,
    read_sheet,
    some_of,
)
from holistic_consistency.core.errors import InputError
from holistic_consistency.core.files import damaged, names_in, read_json
from holistic_consistency.images.structure import comparable_name
from holistic_consistency.results.case import FAILURE, RESULT, case_folder
from holistic_consistency.results.sharing import place_digest

# Case -> structure -> value from 0 to 1. A blank cell has no entry.
CaseTable = dict[str, dict[str, float]]

_SUMMARY = re.compile(r"(mean|average|avg|median)(dice|dsc|nsd)?|std|sd|totals?|sum|overall")
# The row numbers that pandas adds.
_INDEX = re.compile(r"|index|unnamed\d+")
_ROUNDING = 1e-5


def read_case_table(path: Path, cautions: list[str]) -> CaseTable:
    sheet = read_sheet(path)
    names = [comparable_name(title) for title in sheet.header]
    titled = [place for place, name in enumerate(names) if CASE_COLUMN.fullmatch(name)]
    naming = titled or [0]
    case_column = max(naming, key=lambda place: _fitness_for_names(sheet, place))
    if not titled and any((number_in(cells[0]) or 0) % 1 for _, cells in sheet.rows):
        raise InputError(f"{path} has no column of cases. Add one, with the title name.")
    columns = [p for p, name in enumerate(names) if p not in naming and not _INDEX.fullmatch(name)]
    if remarks := [place for place in columns if _is_text(sheet, place)]:
        columns = [place for place in columns if place not in remarks]
        titles = some_of(sheet.header[place] for place in remarks)
        cautions.append(f"{path}: left out as text, not structures: {titles}.")
    if any((number_in(sheet.header[place]) or 0) % 1 > 0 for place in columns):
        raise InputError(f"{path} has no header. Add a first row: name, then the structures.")
    if len(columns) > 1:
        columns = [place for place in columns if not _SUMMARY.fullmatch(names[place])] or columns

    rows, left_out = [], []
    for line, cells in sheet.rows:
        name = cells[case_column]
        if _SUMMARY.fullmatch(comparable_name(name or cells[0])):
            left_out.append(name or cells[0])
        elif name:
            rows.append((line, cells))
        elif any(not is_blank(cells[place]) for place in columns):
            raise InputError(f"Line {line} of {path} names no case. Name it, or delete the line.")
    if left_out:
        cautions.append(f"{path}: left out as summaries, not cases: {some_of(left_out)}.")

    values = _fractions(path, Sheet(sheet.header, rows), columns, cautions)
    table: CaseTable = {}
    for line, cells in rows:
        row = {sheet.header[p]: values[line, p] for p in columns if (line, p) in values}
        if table.setdefault(case_key(cells[case_column]), row) != row:
            raise InputError(
                f"Line {line} of {path} lists {cells[case_column]} again, with other values. "
                "Keep one row for each case."
            )
    if not values:
        raise InputError(f"{path} holds no value. It needs a column for each structure.")
    return table


def _fitness_for_names(sheet: Sheet, place: int) -> tuple[int, bool]:
    """A column of patients, or of row numbers, may stand beside that of the cases."""
    cells = {cells[place] for _, cells in sheet.rows}
    return len(cells), any(cell and number_in(cell) is None for cell in cells)


def _is_text(sheet: Sheet, place: int) -> bool:
    filled = [cells[place] for _, cells in sheet.rows if not is_blank(cells[place])]
    return bool(filled) and not any(letter.isdigit() for cell in filled for letter in cell)


def _fractions(
    path: Path, sheet: Sheet, columns: list[int], cautions: list[str]
) -> dict[tuple[int, int], float]:
    """By line and column. A table is in percent as a whole, or each such cell has its sign."""

    def refusal(line: int, place: int, problem: str) -> InputError:
        cell = dict(sheet.rows)[line][place]
        return InputError(f'Line {line} of {path} has "{cell}" for {sheet.header[place]}{problem}')

    signed, bare = {}, {}
    for line, cells in sheet.rows:
        for place in columns:
            if is_blank(cell := cells[place]):
                continue
            number = number_in(cell.removesuffix("%"))
            if number is None or not 0 <= number <= 100:
                raise refusal(
                    line,
                    place,
                    ". Give a number from 0 to 1 or a percentage, or leave the cell empty. "
                    "Columns that aren't structures belong in the metadata table.",
                )
            if cell.endswith("%"):
                signed[line, place] = number / 100
            else:
                bare[line, place] = number

    above = [cell for cell, number in bare.items() if number > 1 + _ROUNDING]
    if above:
        below = [cell for cell, number in bare.items() if 0 < number <= 1 + _ROUNDING]
        mixed = (
            ", though other values run from 0 to 1. Use one scale for the whole table, or put % "
            "after every percentage."
        )
        if len(below) >= len(above) or {p for _, p in below} - {p for _, p in above}:
            raise refusal(*above[0], mixed)
        cautions.append(
            f"{path} has values above 1, so all of it was read as percentages."
            + f" That includes {len(below):,} of 1% or less, as on line {min(below or above)[0]}."
            * bool(below)
        )
    scale = 100 if above else 1
    fractions = signed | {cell: min(number / scale, 1.0) for cell, number in bare.items()}
    # So that 91.3% and 0.913 tie.
    return {cell: round(number, 12) for cell, number in fractions.items()}


METRICS = {"dice": "Dice", "nsd": "NSD"}
_EVALUATION = "evaluation.json"
_TABLES = {"dsc.csv": "dice", "dice.csv": "dice", "nsd.csv": "nsd"}


@dataclass
class ModelResults:
    """All by case. Only an evaluated result folder has more than `tables`.

    In the `evaluated` cases, a blank is known to be a structure that was rightly left out.
    """

    name: str
    folder: Path
    tables: dict[str, CaseTable]
    evaluated: set[str] = field(default_factory=set)
    scores: dict[str, dict[str, float | None]] = field(default_factory=dict)
    dice: dict[str, float] = field(default_factory=dict)
    subjects: dict[str, str] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    settings: dict[str, object] = field(default_factory=dict)


def read_models(named: Sequence[Path], out: Path, cautions: list[str]) -> list[ModelResults]:
    found = [folder for path in named for folder in _model_folders(path, out, cautions)]
    # Links keep their own names, since people rename models that way.
    distinct = {folder.resolve(): Path(os.path.abspath(folder)) for folder in found}  # noqa: PTH100
    if not distinct:
        raise InputError("There is nothing to compare. Name a folder for each model.")
    if len(distinct) < len(found):
        cautions.append("A folder was named twice, and counts once.")
    folders = list(distinct.values())
    models = [_read(_name(folder, folders), folder, cautions) for folder in folders]
    _check_settings(models, cautions)
    return sorted(models, key=lambda model: model.name)


def _check_settings(models: Sequence[ModelResults], cautions: list[str]) -> None:
    def differs(setting: str) -> bool:
        return len({str(m.settings[setting]) for m in models if setting in m.settings}) > 1

    if differs("truth") or differs("consensus"):
        cautions.append(
            "The models were evaluated with different truth folders, or different kinds of "
            "consensus. The comparison holds only if the reference masks are the same."
        )
    if differs("tolerance"):
        cautions.append(
            "NSD is left out, because the models were evaluated with different tolerances. "
            "Evaluate them with one."
        )
        for model in models:
            model.tables.pop("nsd", None)
    elif len({bool(model.settings) for model in models if "nsd" in model.tables}) > 1:
        cautions.append("nsd.csv states no tolerance. Check that all models' NSD used the same.")


def _model_folders(path: Path, out: Path, cautions: list[str]) -> list[Path]:
    if not path.is_dir():
        raise InputError(f"{path} is not a folder. Name the folder that holds a model's results.")
    if _holds_results(path):
        return [path]
    inside = [path / name for name in sorted(names_in(path)) if (path / name).is_dir()]
    models = [folder for folder in inside if _holds_results(folder)]
    if not models:
        raise InputError(
            f"{path} holds no {_EVALUATION}, dsc.csv or nsd.csv, and nor do the folders in it. "
            "For a result folder, run `holistic-consistency evaluate` on it first."
        )
    if others := [f.name for f in inside if f not in models and f.resolve() != out.resolve()]:
        cautions.append(
            f"Left out of {path}, for want of {_EVALUATION}, dsc.csv or nsd.csv: {some_of(others)}."
        )
    return models


def _holds_results(folder: Path) -> bool:
    return any(name == _EVALUATION or name.lower() in _TABLES for name in names_in(folder))


def _name(folder: Path, folders: Sequence[Path]) -> str:
    """As much of the path's end as tells it from the others."""
    depth = 1
    while sum(other.parts[-depth:] == folder.parts[-depth:] for other in folders) > 1:
        depth += 1
    return "/".join(folder.parts[-depth:])


def _read(name: str, folder: Path, cautions: list[str]) -> ModelResults:
    if (folder / _EVALUATION).exists():
        return _read_evaluation(name, folder, cautions)
    tables = {}
    for file in sorted(names_in(folder)):
        if metric := _TABLES.get(file.lower()):
            if metric in tables:
                raise InputError(f"{folder} holds two tables of {METRICS[metric]}. Keep one.")
            tables[metric] = read_case_table(folder / file, cautions)
    return ModelResults(name, folder, tables)


def _read_evaluation(name: str, folder: Path, cautions: list[str]) -> ModelResults:
    path, remedy = folder / _EVALUATION, "run `holistic-consistency evaluate` again"
    content = read_json(path, remedy)
    model = ModelResults(name, folder, {})
    try:
        model.settings = dict(content.get("settings", {}))
        if truth := model.settings.get("truth"):
            model.settings["truth"] = place_digest(str(truth))
        cautions += [f"{name}: {warning}" for warning in content.get("warnings", ())]
        left_out = content.get("left_out", {})
        model.evaluated = set(map(case_key, left_out.get("both_empty", ())))
        if failed := left_out.get("failed"):
            cautions.append(f"{name} is compared without its failed cases: {some_of(failed)}.")
        for case in content["cases"]:
            if _scored_again(folder, case["case"], case.get("run")):
                raise InputError(
                    f"{path} is out of date: {case['case']} has been scored since. "
                    f"To compare the present masks, {remedy}."
                )
            key = case_key(case["case"])
            if key in model.scores:
                raise InputError(f"{path} has two cases named like {key}. Rename one of the scans.")
            model.evaluated.add(key)
            model.scores[key] = dict(case["scores"])
            if case["dice"] is not None:
                model.dice[key] = float(case["dice"])
            if case.get("subject"):
                model.subjects[key] = case_key(case["subject"])
            if case.get("source"):
                model.sources[key] = case["source"]
            for metric in METRICS:
                values = {title: found.get(metric) for title, found in case["structures"].items()}
                row = {title: float(value) for title, value in values.items() if value is not None}
                model.tables.setdefault(metric, {})[key] = row
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise damaged(path, f"its list of cases can't be read: {error}", remedy) from error
    model.tables = {metric: table for metric, table in model.tables.items() if any(table.values())}
    if not model.tables:
        raise damaged(path, "it holds no measured structure", remedy)
    return model


def _scored_again(folder: Path, case: str, run: str | None) -> bool:
    """An evaluation may travel without its cases, and is then taken as it is."""
    result = case_folder(folder, case) / RESULT
    if result.with_name(FAILURE).exists():
        return True
    return bool(run) and result.exists() and read_json(result).get("run") != run
