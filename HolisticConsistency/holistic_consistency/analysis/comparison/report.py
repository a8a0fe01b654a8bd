"""A finished comparison, and what is written of it: comparison.html, its headlines and tables."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

from holistic_consistency.analysis.comparison import plots
from holistic_consistency.analysis.comparison.alignment import AVERAGE
from holistic_consistency.analysis.comparison.folders import METRICS
from holistic_consistency.analysis.comparison.ranking import (
    DRAWS,
    LEVEL,
    WINNER,
    Ranking,
    Stability,
    Standing,
)
from holistic_consistency.analysis.comparison.subgroups import RANK_ERROR, SubgroupTest
from holistic_consistency.core.errors import StorageError
from holistic_consistency.core.files import explained_write_errors
from holistic_consistency.core.tables import write_table
from holistic_consistency.results.report.pages import write_page
from holistic_consistency.results.wording import counted

REPORT = "comparison.html"
_MOST_MAPS = 26
# The other scores are in subgroups.csv only.
_SHOWN_SCORES = {"rank_score": "Rank score", "hc": "HC", "combined": "Combined score"}

Rows = Iterator[tuple[object, ...]]


@dataclasses.dataclass(frozen=True)
class Comparison:
    """What `compare` found. Values run from 0 to 1. Read `warnings` before the rest."""

    rankings: list[Ranking]
    stability: list[Stability]
    subgroups: list[SubgroupTest]
    warnings: list[str]

    def ranking(self, metric: str = "dice", structure: str = AVERAGE) -> Ranking:
        """Raises KeyError if that was not compared."""
        return {(r.metric, r.structure): r for r in self.rankings}[metric, structure]


def write_report(out: Path, found: Comparison, *, min_group: int, seed: int) -> None:
    """`min_group` and `seed` are for its account of the methods."""
    rankings: dict[str, list[Ranking]] = {}
    for ranking in found.rankings:
        rankings.setdefault(ranking.metric, []).append(ranking)
    columns: dict[str, dict[str, dict[str, SubgroupTest]]] = {}
    for test in found.subgroups:
        columns.setdefault(test.column, {}).setdefault(test.measure, {})[test.model] = test
    write_page(
        out / REPORT,
        "comparison.html",
        title="Model comparison",
        found=found,
        headlines=headlines(found),
        metrics=METRICS,
        rankings=rankings,
        columns=columns,
        plots=plots,
        format_p=_format_p,
        winner=WINNER,
        level=LEVEL,
        shown_scores=_SHOWN_SCORES,
        rank_error=RANK_ERROR,
        most_maps=_MOST_MAPS,
        draws=DRAWS,
        min_group=min_group,
        seed=seed,
    )


def write_tables(out: Path, found: Comparison) -> None:
    """All six, even those that have only a header, so that none is left from before."""
    for name, table in _TABLES.items():
        rows = table(found)
        write_table(out / name, [str(title) for title in next(rows)], rows)


def check_replaceable(out: Path) -> None:
    """Names such as summary.csv are common, so only a table with our own header is replaced."""
    for name, table in _TABLES.items():
        path, header = out / name, ",".join(map(str, next(table(Comparison([], [], [], [])))))
        with explained_write_errors(path):
            if path.exists() and path.read_bytes().splitlines()[:1] != [header.encode()]:
                raise StorageError(
                    f"The results would replace {path}, which is not a table as compare writes "
                    "it. Move it, or choose another --out."
                )


def headlines(found: Comparison) -> list[str]:
    """Who leads on the average, how stable that is, and which subgroups differ."""
    averages = [ranking for ranking in found.rankings if ranking.structure == AVERAGE]
    lines = [_outcome(ranking) for ranking in averages]
    metric = averages[0].metric
    if sizes := [size for size in found.stability if size.metric == metric]:
        lines.append(
            f"In test sets of this size, drawn again from these cases, the highest median "
            f"{METRICS[metric]} stays with the same model {sizes[-1].same_first:.0%} of the time."
        )
    about_groups = len(lines)
    # The first test of a column is of the models' mean, or of the only model.
    tests = [test for test in found.subgroups if test.measure == metric]
    tests = [test for test in tests if test.model == tests[0].model and test.p is not None]
    whose = ", taken over all the models," if averages[0].pairs else ""
    for differs, words in ((True, "differs by"), (False, "shows no significant difference by")):
        if names := [test.column for test in tests if test.significant == differs]:
            lines.append(f"Average {METRICS[metric]}{whose} {words} {', '.join(names)}.")
    for score, title in _SHOWN_SCORES.items():
        tests = [t for t in found.subgroups if t.measure == score + RANK_ERROR and t.p is not None]
        if uneven := [f"{test.column} ({test.model})" for test in tests if test.significant]:
            lines.append(f"{title}: how well it orders the cases differs by {', '.join(uneven)}.")
        elif tests:
            lines.append(
                f"{title}: how well it orders the cases shows no significant difference by group."
            )
    if any(" differs by " in line for line in lines[about_groups:]):
        lines.append(
            "Among tests of groups, about one in twenty finds a difference by chance alone. "
            "Confirm one on other cases."
        )
    return lines


def _outcome(ranking: Ranking) -> str:
    title, first = f"Average {METRICS[ranking.metric]}", ranking.standings[0]
    cases = counted(first.shared_cases, "case")
    if ranking.shared_subjects < first.shared_cases:
        cases += f" of {counted(ranking.shared_subjects, 'subject')}"
    winners, level = ranking.models(WINNER), ranking.models(LEVEL)
    if not winners:
        return f"{title} of {first.model}: {first.mean:.1%} on {cases}. It has no rival here."
    best = next(one for one in ranking.standings if one.standing == WINNER)
    lead = (
        f"{title}, on {cases}: {' and '.join(winners)} {'tie' if winners[1:] else 'leads'}, with "
        f"a median of {best.shared_median:.1%} and a mean of {best.shared_mean:.1%}."
    )
    if ranking.too_few_cases:
        return f"{lead} That is too few to tell the models apart."
    if level:
        return f"{lead} Not significantly behind: {', '.join(level)}."
    return lead + " Every other model is significantly behind." * (
        len(winners) < len(ranking.standings)
    )


def _format_p(p: float | None) -> str:
    if p is None:
        return "not tested"
    text = "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
    return text.replace(" ", "\N{NO-BREAK SPACE}")


def _summary(found: Comparison) -> Rows:
    yield "metric", "structure", *(field.name for field in dataclasses.fields(Standing))
    for ranking in found.rankings:
        for one in ranking.standings:
            yield ranking.metric, ranking.structure, *dataclasses.astuple(one)


def _significance(found: Comparison) -> Rows:
    tests = ("p", "p_holm", "significant")
    yield "metric", "structure", "model", "other", "subjects", "mean_difference", *tests
    for ranking in found.rankings:
        for pair in ranking.pairs:
            sample = (pair.model, pair.other, pair.subjects, pair.mean_difference)
            outcome = (_p(pair.p), _p(pair.p_holm), pair.significant)
            yield ranking.metric, ranking.structure, *sample, *outcome


def _stability(found: Comparison) -> Rows:
    yield "metric", "subjects", "same_first", "same_order", "model", "rank_low", "rank_high"
    for size in found.stability:
        for model, ranks in size.ranks.items():
            yield size.metric, size.subjects, size.same_first, size.same_order, model, *ranks


def _subgroups(found: Comparison) -> Rows:
    yield (
        *("column", "model", "measure", "group", "cases", "subjects", "mean", "sd"),
        *("q1", "median", "q3", "tested", "p_kruskal", "spearman", "spearman_low", "spearman_high"),
    )
    for test in found.subgroups:
        for group in test.groups:
            yield (
                *(test.column, test.model, test.measure, group.name, group.cases, group.subjects),
                *(group.mean, group.sd, *group.quartiles, group.tested, _p(test.p)),
                *(group.spearman or (None, None, None)),
            )


def _subgroup_pairs(found: Comparison) -> Rows:
    yield "column", "model", "measure", "lower", "higher", "p_bonferroni"
    for test in found.subgroups:
        for pair, p in test.pairs.items():
            yield test.column, test.model, test.measure, *pair, _p(p)


def _warnings(found: Comparison) -> Rows:
    yield ("caution",)
    yield from zip(found.warnings)


def _p(value: float | None) -> str | None:
    """As text, or rounding would make a small one zero."""
    return None if value is None else f"{value:.6g}"


_TABLES = {
    "summary.csv": _summary,
    "significance.csv": _significance,
    "stability.csv": _stability,
    "subgroups.csv": _subgroups,
    "subgroup_pairs.csv": _subgroup_pairs,
    "cautions.csv": _warnings,
}
