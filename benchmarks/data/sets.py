"""The sets on which the dense and sparse engines are measured: real ones, and varied generators."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.data import embedded, expanded
from searchgrade.store.cache import made_once
from searchgrade.store.private import Key
from searchgrade.tasks.dense.data import generate as dense
from searchgrade.tasks.dense.data.prepare import ROWS
from searchgrade.tasks.sparse.data import generate as sparse
from searchgrade.tasks.sparse.data.prepare import DOCUMENTS

Writer = Callable[[Path, Path, int], None]
"""Fills a folder, given a cache and a seed."""


def _sparse(folder: Path, _: Path, seed: int, **shape: object) -> None:
    (generator := sparse.Generator(DOCUMENTS["full"], seed, sparse.Shape(**shape))).write_corpus(folder)
    for split, queries in (("validation", 200), ("hidden", 1000)):
        generator.write_split(folder / split, queries, Key.public(seed).derive(split))


def _dense(folder: Path, _: Path, seed: int, **changes: object) -> None:
    shape = dense.Shape(**changes)
    dense.generate_corpus(folder, rows=ROWS["full"], dimension=1024, seed=seed, shape=shape)
    for split, queries in (("validation", 20), ("hidden", 1000)):
        key = Key.public(seed).derive(split)
        dense.generate_split(folder, folder / split, queries=queries, seed=seed, key=key, shape=shape)


SETS: dict[str, dict[str, Writer]] = {
    "sparse": {
        "prose": partial(expanded.write, expansion=expanded.Expansion()),
        "full": _sparse,
        "no-topics": partial(_sparse, document_mix=(1, 0, 0, 0), query_mix=(1, 0, 0, 0)),
        # The engine was not tuned on the rest.
        "prose-unlike": partial(
            expanded.write, expansion=expanded.Expansion(30, own_share=0.55, favour=0.03)
        ),
        "topics-40-steep": partial(_sparse, broad_topics=40, background_law=(25, 1.25)),
        "topics-5000-flat": partial(_sparse, broad_topics=5000, background_law=(60, 1.1)),
        "lengths": partial(_sparse, document_draws=(110, 3), query_draws=(75, 4), copied_share=(5, 16)),
        "unlike": partial(_sparse, query_mix=(0.85, 0.05, 0.05, 0.05)),
    },
    "dense": {
        "prose": embedded.write,
        "full": _dense,
        "no-topics": partial(_dense, document_focus=(0, 0), query_focus=(0, 0)),
        "topics-40-steep": partial(_dense, broad_topics=40, spectrum_power=0.8, topic_size_spread=1.8),
        "topics-5000-flat": partial(_dense, broad_topics=5000, spectrum_power=0.3, rows_per_topic=30),
        "unlike": partial(_dense, query_focus=(0.08, 0.25), offset_length=1.0),
    },
}


def folder_of(task: str, name: str, cache: Path, seed: int) -> Path:
    """Return a set's folder, which is made once and takes up to 6 GB."""
    (cache := cache / "benchmarks").mkdir(parents=True, exist_ok=True)
    return made_once(cache / f"{task}-{name}-{seed}", lambda folder: SETS[task][name](folder, cache, seed))
