"""Codes such as RAS, which say where a scan's three axes point."""

from holistic_consistency.core.errors import InputError

# The two ends of each anatomical axis.
LETTERS = ("LR", "PA", "IS")


def checked_orientation(code: str) -> str:
    """Three capital letters, such as RAS, from any case."""
    code = code.strip().upper()
    if len(code) != 3 or any(sum(code.count(end) for end in pair) != 1 for pair in LETTERS):
        raise InputError(
            f"The orientation {code!r} is not valid. Give three letters, one from each of "
            "L/R, P/A and I/S, such as RAS or LPS."
        )
    return code
