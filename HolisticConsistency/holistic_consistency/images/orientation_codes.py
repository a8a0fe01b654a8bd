"""Codes such as "RAS". The command line checks them, so this needs no numpy."""

import itertools

from holistic_consistency.errors import InputError

LETTERS = ("LR", "PA", "IS")


def _is_right_handed(code: str) -> bool:
    axes = ["LRPAIS".index(letter) // 2 for letter in code]
    swaps = sum(first > second for first, second in itertools.combinations(axes, 2))
    return (swaps + sum(letter in "LPI" for letter in code)) % 2 == 0


# All 48, the usual ones first: RAS, LPS, and then the other right-handed ones.
ORIENTATIONS = tuple(
    sorted(
        ("".join(c) for ends in itertools.product(*LETTERS) for c in itertools.permutations(ends)),
        key=lambda code: (code != "RAS", code != "LPS", not _is_right_handed(code), code),
    )
)


def other_side(code: str) -> str:
    """With left and right exchanged."""
    return code.translate(str.maketrans("LR", "RL"))


def checked_orientation(code: str) -> str:
    code = code.strip().upper()
    if len(code) != 3 or any(sum(code.count(end) for end in pair) != 1 for pair in LETTERS):
        raise InputError(
            f"The orientation {code!r} is not valid. Give three letters, one from each of "
            "L/R, P/A and I/S, such as RAS or LPS."
        )
    return code
