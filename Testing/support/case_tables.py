"""Made-up tables of per-case results."""

import csv

import numpy as np


def write_csv(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def write_model(folder, table="dsc.csv", **structures):
    """The cases are c0, c1 and so on. NaN is a blank."""
    rows = [
        [f"c{number}", *("" if np.isnan(value) else value for value in values)]
        for number, values in enumerate(zip(*structures.values(), strict=True))
    ]
    return write_csv(folder / table, [["name", *structures], *rows]).parent


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
