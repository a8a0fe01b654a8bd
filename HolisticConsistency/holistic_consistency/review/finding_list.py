"""A result's findings as a reviewer goes through them. It needs no scene."""

from collections.abc import Collection, Sequence

from holistic_consistency.results.wording import counted
from holistic_consistency.review.display import ListedFinding
from holistic_consistency.scoring.findings.finding import Finding

NO_FINDINGS = "No findings. That is no proof of a right mask: look through the scan as well."


def list_findings(
    findings: Sequence[Finding], *, dismissed: Collection[str], edited: Collection[str]
) -> list[ListedFinding]:
    """In the result's order. `dismissed` and `edited` hold values of `Finding.key`."""
    return [
        ListedFinding(number, one, dismissed=one.key in dismissed, edited=one.key in edited)
        for number, one in enumerate(findings, start=1)
    ]


def step_from(listed: Sequence[ListedFinding], place: int, direction: int) -> ListedFinding | None:
    """The next that is not dismissed, forwards (1) or backwards (-1), round and round.

    `place` is the number of the current one, or 0. None if every one is dismissed.
    """
    standing = [one for one in listed if not one.dismissed][::direction]
    ahead = (one for one in standing if (one.number - place) * direction > 0)
    return next(ahead, standing[0] if standing else None)


def describe_list(listed: Sequence[ListedFinding], current: ListedFinding | None) -> str:
    """One sentence on the current finding, or else on them all."""
    if current:
        marks = f" ({', '.join(current.marks)})" * bool(current.marks)
        return f"Finding {current.number} of {len(listed)}{marks}. {current.finding.text}"
    if not listed:
        return NO_FINDINGS
    if all(one.dismissed for one in listed):
        return "Every finding is dismissed."
    return f"{counted(len(listed), 'finding')}, most serious first."
