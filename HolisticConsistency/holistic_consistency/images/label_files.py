"""Files that name a label map's values: nnU-Net's dataset.json, JSON, CSV and colour tables."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from holistic_consistency.core.errors import InputError
from holistic_consistency.core.tables import read_text, read_with_each_separator
from holistic_consistency.images.mask import MAX_LABEL
from holistic_consistency.images.structure import (
    MAX_STRUCTURES,
    Structure,
    comparable_name,
    default_color,
    tidy_name,
)

_MAX_BYTES = 2**25
_EXAMPLE = 'Give each label a name, as in {"1": "spleen", "2": "liver"}.'
# pandas writes 12 as 12.0 in a column that has gaps.
_NUMBER = re.compile(r"-?[0-9]{1,12}(?:\.0*)?")
_COLOUR_TABLES = (
    # ITK-SNAP: the label, its colour and how it is shown, and its name in quotes.
    re.compile(r'(?P<label>\S+)(?:\s+[0-9.]+){6}\s+"(?P<name>.*)"'),
    # Slicer and FreeSurfer: the label, its name and its colour.
    re.compile(r"(?P<label>\S+)\s+(?P<name>\S.*?)(?:\s+[0-9.]+){4}"),
)
# "#N/A" and the like are a spreadsheet's errors.
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")
_PLAIN_LINE = re.compile(r"(?P<label>[0-9]+)(?:\s*[:=]\s*|\s+)(?P<name>\S.*)")
# In order of preference. "label" is a number in some tables and a name in others.
_LABEL_COLUMNS = ("labelvalue", "value", "labelid", "label", "id", "index", "idx", "number")
_NAME_COLUMNS = ("name", "labelname", "structure", "organ", "class", "label")

# A label and its name, as written.
_Pair = tuple[str, object]


def read_label_file(path: Path) -> tuple[Structure, ...]:
    """The structures that it names, without the background. Raises InputError if it names none."""
    if not path.is_file():
        raise InputError(f"{path} is no file. Give the one that names the masks' labels.")
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is too large to be a list of labels. {_EXAMPLE}")
    text = read_text(path).strip()
    try:
        if path.suffix.lower() == ".json" or text.startswith(("{", "[")):
            structures = _from_json(text)
        else:
            structures = _structures(_from_text(path, text))
        _check(structures)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The labels in {path} can't be used: {error}. {_EXAMPLE}") from error
    return structures


def structures_in_dataset(dataset: Mapping[str, Any]) -> tuple[Structure, ...]:
    """Of nnU-Net's dataset.json, without background and the ignore label.

    If any entry is a union, all are regions. A damaged one raises KeyError, TypeError or
    ValueError.
    """
    named = {
        name: tuple(int(label) for label in (labels if isinstance(labels, list) else [labels]))
        for name, labels in dataset["labels"].items()
        if name != "ignore"
    }
    named = {name: labels for name, labels in named.items() if set(labels) != {0}}
    if all(len(labels) == 1 for labels in named.values()):
        ordered = sorted(named, key=named.__getitem__)
        return tuple(Structure.of_label(name, named[name][0]) for name in ordered)
    regions = tuple(
        Structure(name, labels, int(value), default_color(int(value)))
        for (name, labels), value in zip(named.items(), dataset["regions_class_order"], strict=True)
    )
    values = [region.value for region in regions]
    if len(set(values)) < len(values) or any(r.value not in r.labels for r in regions):
        raise ValueError("its regions_class_order doesn't give each region a label of its own")
    return regions


class _Table(dict[str, Any]):
    """A JSON object that remembers a key which came twice."""

    def __init__(self, pairs: Sequence[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def _from_json(text: str) -> tuple[Structure, ...]:
    content = json.loads(text, object_pairs_hook=_Table)
    is_dataset = isinstance(content, _Table) and isinstance(content.get("labels"), _Table)
    table = content["labels"] if is_dataset else content
    if not isinstance(table, _Table):
        raise ValueError("it is no table of labels and names")
    if all(_NUMBER.fullmatch(key.strip()) and isinstance(name, str) for key, name in table.pairs):
        return _structures(table.pairs)
    if any(isinstance(labels, list) for labels in table.values()):
        try:
            regions = structures_in_dataset(content if is_dataset else {"labels": table})
        except (KeyError, TypeError, OverflowError) as error:
            raise ValueError("regions need whole numbers, and a regions_class_order") from error
        return tuple(Structure(tidy_name(r.name), r.labels, r.value, r.color) for r in regions)
    listed = (pair for pair in table.pairs if not (is_dataset and pair[0] == "ignore"))
    return _structures((str(label), name) for name, label in listed)


def _from_text(path: Path, text: str) -> list[_Pair]:
    lines = [
        kept for line in text.splitlines() if (kept := line.strip()) and not _COMMENT.match(kept)
    ]
    for pattern in _COLOUR_TABLES:
        if pairs := _matched(pattern, lines):
            return pairs
    for table in read_with_each_separator(path):
        rows = [cells for _, cells in table if not _COMMENT.match(cells[0])]
        if pairs := _under_titles(rows) or _first_columns(rows):
            return pairs
    if lines and not _matched(_PLAIN_LINE, lines):
        odd = next((line for line in lines[1:] if not line[0].isdigit()), lines[0])
        raise ValueError(f"not every line has a whole number and a name, as {odd[:40]!r} shows")
    return _matched(_PLAIN_LINE, lines)


def _matched(pattern: re.Pattern[str], lines: Sequence[str]) -> list[_Pair]:
    """Nothing unless all lines match. No real one is long, and a long one is slow to match."""
    found = [match for line in lines if len(line) < 500 and (match := pattern.fullmatch(line))]
    return [(match["label"], match["name"]) for match in found] if len(found) == len(lines) else []


def _under_titles(rows: Sequence[list[str]]) -> list[_Pair]:
    """From the first row that titles both columns. Rows above it don't matter."""
    for place, row in enumerate(rows):
        titles = [comparable_name(cell) for cell in row]
        labels = (titles.index(title) for title in _LABEL_COLUMNS if title in titles)
        names = [titles.index(title) for title in _NAME_COLUMNS if title in titles]
        for label, name in itertools.product(labels, names):
            if label != name:
                body = ([*cells, *[""] * len(row)] for cells in rows[place + 1 :] if cells != row)
                return [(cells[label], cells[name]) for cells in body]
    return []


def _first_columns(rows: Sequence[list[str]]) -> list[_Pair]:
    """The first that holds only numbers, and the first that holds none, below any titles."""
    body = rows[len(rows) > 1 and not any(map(_NUMBER.fullmatch, rows[0])) :]
    columns = [cells for cells in zip(*body, strict=False) if any(cells)]
    labels = [cells for cells in columns if all(map(_NUMBER.fullmatch, cells))]
    names = [cells for cells in columns if not any(map(_NUMBER.fullmatch, cells))]
    return list(zip(labels[0], names[0], strict=True)) if labels and names else []


def _structures(pairs: Iterable[_Pair]) -> tuple[Structure, ...]:
    structures = []
    for label, name in pairs:
        if not _NUMBER.fullmatch(label.strip()):
            raise ValueError(f"the label of {name!s:.40} is no whole number")
        if value := int(float(label)):
            structures.append(Structure.of_label(tidy_name(str(name)), value))
    return tuple(sorted(structures, key=lambda structure: structure.value))


def _check(structures: Sequence[Structure]) -> None:
    if not structures:
        raise ValueError("it names no label")
    if len(structures) > MAX_STRUCTURES:
        raise ValueError(f"it names {len(structures):,}, and the limit is {MAX_STRUCTURES:,}")
    for structure in structures:
        if not (min(structure.labels) > 0 and max(structure.labels) <= MAX_LABEL):
            raise ValueError(f"the label of {structure.name} is not from 1 to {MAX_LABEL}")
        if not structure.name:
            raise ValueError(f"the label {structure.value} has an empty name")
    for value, count in Counter(structure.value for structure in structures).items():
        if count > 1:
            raise ValueError(f"it names the label {value} more than once")
