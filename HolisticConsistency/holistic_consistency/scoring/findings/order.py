"""A case's place in the worklist, from its scores and its most serious finding."""

from collections.abc import Mapping, Sequence

from holistic_consistency.scoring.findings.finding import SERIOUS, Finding

# The shares of the scores that a finding takes. A minor one does little but break ties, since the
# scores have counted it already. A serious one can hide in their mean over many structures.
_REPEAT, _MINOR, _SERIOUS, _GRAVEST = 0.001, 0.002, 0.1, 0.6
_PER_SEVERITY = 0.01


def rank_score(scores: Mapping[str, float | None], findings: Sequence[Finding]) -> float:
    """From 0 to 1, and the lowest is listed first. It needs no other case.

    `scores` is result.json's, with "hc". If it has none, the findings alone give the order.

    >>> leak = Finding(kind="doubt", structure="liver", text="", severity=0.5)
    >>> round(rank_score({"combined": 0.92}, [leak]), 3), rank_score({"combined": 0.902}, [])
    (0.828, 0.902)
    """
    return _agreement(scores) * (1 - max(map(_share_taken, findings), default=0.0))


def _agreement(scores: Mapping[str, float | None]) -> float:
    """The mean of the combined score and the models' Dice with the mask. Older results have HC.

    Dice between the models ranks their own masks as well, but never looks at a given one.
    """
    own = scores.get("hc") if scores.get("combined") is None else scores["combined"]
    known = [score for score in (own, scores.get("hc_models")) if score is not None]
    return sum(known) / len(known) if known else 1.0


def _share_taken(finding: Finding) -> float:
    if finding.kind == "repeat":
        return _REPEAT
    if not finding.is_serious:
        return _MINOR + _PER_SEVERITY * finding.severity
    return _SERIOUS + (_GRAVEST - _SERIOUS) * ((finding.severity - SERIOUS) / (1 - SERIOUS)) ** 2
