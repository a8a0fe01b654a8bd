"""A case's place in the worklist, from its scores and its most serious finding."""

from collections.abc import Mapping, Sequence

from holistic_consistency.scoring.findings.finding import Finding

# What a finding of severity 1 takes from the scores, as a share of them.
_MOST_TAKEN = 0.5
# A repeated scan weighs less than this, and any other finding more.
_LEAST_FAULT = 0.001


def rank_score(scores: Mapping[str, float | None], findings: Sequence[Finding]) -> float:
    """From 0 to 1, and the lowest is listed first. It needs no other case.

    `scores` is result.json's, with "hc". If it has none, the findings alone give the order.

    >>> leak = Finding(kind="doubt", structure="liver", text="", severity=0.5)
    >>> round(rank_score({"combined": 0.92}, [leak]), 2), rank_score({"combined": 0.902}, [])
    (0.8, 0.902)
    """
    worst = max(map(_weight, findings), default=0.0)
    return _agreement(scores) * (1 - _MOST_TAKEN * worst)


def _agreement(scores: Mapping[str, float | None]) -> float:
    """The mean of the combined score and Dice between the models. Older results have only HC."""
    own = scores.get("hc") if scores.get("combined") is None else scores["combined"]
    known = [score for score in (own, scores.get("pairwise_dice")) if score is not None]
    return sum(known) / len(known) if known else 1.0


def _weight(finding: Finding) -> float:
    """Squared, so that a minor finding hardly moves a case, and a serious one moves it far."""
    if finding.kind == "repeat":
        return _LEAST_FAULT / 2
    return _LEAST_FAULT + (1 - _LEAST_FAULT) * finding.severity**2
