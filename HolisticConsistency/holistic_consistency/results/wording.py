"""The words for a result, shared by every place that shows one."""

from holistic_consistency.results.record import CaseResult

NOT_A_DICE = "It measures agreement, not accuracy: models can be wrong together."


def format_score(score: float | None) -> str:
    """Two decimals, and 1.00 only where agreement is complete."""
    if score is None:
        return "\N{EN DASH}"
    return f"{min(score, 0.99) if score < 1 else score:.2f}"


def describe_members(result: CaseResult) -> str:
    """Such as "3 models and 6 sub-models"."""
    nouns = {"flip": "flipped prediction", "dropout": "dropout run"}
    kinds = [nouns.get(member.kind, member.kind) for member in result.members]
    return " and ".join(counted(kinds.count(kind), kind) for kind in dict.fromkeys(kinds))


def explain_score(result: CaseResult) -> str:
    if result.hc is None:
        seen = [structure.name for structure in result.weakest_first]
        dissent = f" Some members do see {', '.join(seen)}." if seen else ""
        return f"The mask is empty, so there is no score.{dissent} Check the scan and the model."
    return (
        f"How closely {describe_members(result)} agree with this mask, from 0 (not at all) "
        f"to 1 (in every voxel). {NOT_A_DICE}"
    )


def describe_orientation(result: CaseResult) -> str:
    """A caution where the model took the voxels as they were stored; else nothing."""
    if not (result.settings.get("sees_storage_order") and result.scan.orientation):
        return ""
    return (
        f"The model records no orientation. Its training scans must have been stored like this "
        f"one, as {result.scan.orientation}, or the mask can be wrong whatever its score."
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
