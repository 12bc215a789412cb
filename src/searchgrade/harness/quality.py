"""Quality metrics of validated rankings."""

import statistics
from collections.abc import Iterator, Mapping, Sequence

from searchgrade.formats.labels import Labels

RankedIds = Mapping[str, Sequence[str]]
"""Document ids, best first, by query id."""


def per_query(measures: Mapping[str, str], labels: Labels, run: RankedIds) -> dict[str, dict[str, float]]:
    """Return the values by metric and query. A query without results scores 0."""
    import ir_measures

    # ir_measures.parse_measure does not run on Python 3.14.
    parsed = {name: measure.split("@") for name, measure in measures.items()}
    names = {getattr(ir_measures, kind) @ int(cutoff): name for name, (kind, cutoff) in parsed.items()}
    # ir_measures reorders ties, so it gets ranks in place of scores; and its C code cuts an id at a NUL.
    query_ids = list(labels)
    qrels, ranks = {}, {}
    for number, query_id in enumerate(query_ids):
        short = {doc: str(at) for at, doc in enumerate(labels[query_id])}
        qrels[str(number)] = {short[doc]: grade for doc, grade in labels[query_id].items()}
        if ranking := run.get(query_id):
            ranks[str(number)] = {
                short.get(doc) or f"x{rank}": float(-rank) for rank, doc in enumerate(ranking)
            }
    values = {name: dict.fromkeys(query_ids, 0.0) for name in measures}
    for metric in ir_measures.iter_calc(list(names), qrels, ranks):
        values[names[metric.measure]][query_ids[int(metric.query_id)]] = metric.value
    return values


def means(measures: Mapping[str, str], labels: Labels, run: RankedIds) -> dict[str, float]:
    return {
        name: statistics.fmean(values.values()) for name, values in per_query(measures, labels, run).items()
    }


def overlaps(
    run: RankedIds, reference: RankedIds, query_ids: Sequence[str], depth: int
) -> Iterator[tuple[str, float]]:
    """Yield for each query the share of the reference's top results that the run has among its own."""
    for query_id in query_ids:
        wanted = set(reference.get(query_id, ())[:depth])
        yield (
            query_id,
            len(wanted.intersection(run.get(query_id, ())[:depth])) / len(wanted) if wanted else 1.0,
        )
