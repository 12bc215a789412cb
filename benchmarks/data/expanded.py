"""A sparse collection of real prose, in which each passage also has related word pieces, as SPLADE's have."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import scipy.sparse

from benchmarks.data import minilm, prose
from searchgrade.store.private import Key
from searchgrade.tasks.sparse.data.generate import NDCG_GATE, RECALL_GATE, opaque_ids
from searchgrade.tasks.sparse.data.layout import Corpus, ExactSearch, write_corpus, write_split
from searchgrade.tasks.sparse.data.selection import Query, select
from searchgrade.terminal import progress_bar

_STOP_WORDS = """
    a about all also an and any are as at be been but by can do for from had has have he her him his i if in
    into is it its may me my no not of on or our s shall she so such than that the their them then there these
    they this those to us was we were what when which who will with would you your
"""
_PASSAGE_WORDS, _PASSAGE_TERMS = 56, 120
_QUERY_WORDS, _QUERY_TERMS = 10, 40  # the queries that are selected have about 47
_NEARBY_WORDS = 150
"""How far from its passage a query's other words may stand."""
_BORROWERS = 24
"""How many pieces each piece lends weight to."""
_GROWTH_POWER = 0.7
"""A text's terms grow as this power of its own pieces."""
_CHUNK_TEXTS = 5000


@dataclass(frozen=True)
class Expansion:
    step_words: int = 28
    """From the start of a passage to that of the next."""
    own_share: float = 0.7
    """Of a query's words, those that come from its passage."""
    favour: float = 0.036
    """What a piece's similarity gains each time that the piece is e times as common."""


def write(folder: Path, cache: Path, seed: int, expansion: Expansion) -> None:
    """Write the collection in the sparse task's layout."""
    rng, text = np.random.default_rng(seed), _Text(cache, expansion.favour)
    starts = rng.permutation(np.arange(0, len(text.words) - _PASSAGE_WORDS, expansion.step_words))
    chunks = progress_bar(np.array_split(starts, len(starts) // _CHUNK_TEXTS), "Expanding passages")
    growth, query_growth = (
        text.growth(_PASSAGE_WORDS, _PASSAGE_TERMS),
        text.growth(_QUERY_WORDS, _QUERY_TERMS),
    )
    expanded = [text.expand(chunk[:, None] + np.arange(_PASSAGE_WORDS), growth) for chunk in chunks]
    terms, lengths = map(np.concatenate, zip(*expanded, strict=True))
    names = opaque_ids(rng, "t", text.lending.shape[0])
    corpus = Corpus(
        opaque_ids(rng, "d", len(starts)), names, np.cumulative_sum(lengths, include_initial=True), terms
    )
    search = ExactSearch(corpus)
    write_corpus(folder, corpus, search)

    def candidates(key: Key) -> Iterator[Query]:
        for number in count():
            rng = np.random.default_rng(key.number(number))
            row, length = rng.integers(len(starts)), 2 + rng.poisson(_QUERY_WORDS - 2)
            own = rng.permutation(_PASSAGE_WORDS)[: rng.binomial(length, expansion.own_share)]
            nearby = rng.integers(-_NEARBY_WORDS, _PASSAGE_WORDS + _NEARBY_WORDS, length - len(own))
            places = (starts[row] + np.append(own, nearby)) % len(text.words)
            terms = sorted(names[term] for term in text.expand(places[None], query_growth)[0])
            yield Query(f"q_{key.hex(number)[:24]}", terms, {corpus.doc_ids[row]: 1})

    for split, wanted in (("validation", 200), ("hidden", 1000)):
        pool = candidates(Key.public(seed).derive(split))
        write_split(
            folder / split, select(pool, search, wanted, ndcg_gate=NDCG_GATE, recall_gate=RECALL_GATE)
        )


class _Text:
    """All the prose, and the weight that each of its words gives to each piece."""

    def __init__(self, cache: Path, favour: float) -> None:
        numbers: dict[str, int] = {}
        every_word = (word.lower() for words in prose.words_by_package(cache).values() for word in words)
        self.words = np.fromiter((numbers.setdefault(word, len(numbers)) for word in every_word), np.int32)
        tokenizer, stop_words = minilm.tokenizer(), set(_STOP_WORDS.split())
        spelt = tokenizer.encode_batch(list(numbers), add_special_tokens=False)
        self.pieces = scipy.sparse.lil_array((len(numbers), tokenizer.get_vocab_size()), dtype=np.float32)
        for number, (word, encoding) in enumerate(zip(numbers, spelt, strict=True)):
            if word not in stop_words:
                self.pieces[number, encoding.ids] = 1
        self.pieces = self.pieces.tocsr()
        self.lending = _lending(np.bincount(self.words) @ self.pieces, favour)

    def _own_pieces(self, places: np.ndarray) -> scipy.sparse.csr_array:
        texts, words = places.shape
        parts = np.ones(places.size, np.float32), self.words[places].ravel(), words * np.arange(texts + 1)
        return (scipy.sparse.csr_array(parts, shape=(texts, self.pieces.shape[0])) @ self.pieces).log1p()

    def growth(self, words: int, terms: int) -> float:
        """Return the `growth` with which texts of so many words get so many terms on average."""
        starts = np.linspace(0, len(self.words) - words, _CHUNK_TEXTS, dtype=int)
        own = self._own_pieces(starts[:, None] + np.arange(words))
        return float(terms / np.mean(np.diff(own.indptr) ** _GROWTH_POWER))

    def expand(self, places: np.ndarray, growth: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the heaviest terms of each line of places, end to end, and each line's count."""
        texts, own = len(places), self._own_pieces(places)
        weights, wanted = own @ self.lending, np.rint(growth * np.diff(own.indptr) ** _GROWTH_POWER)
        lines = np.repeat(np.arange(texts), np.diff(weights.indptr))
        # Positive floats sort as their bits do, so one sort orders by line and then by falling weight.
        keys = np.sort(
            lines << 47 | (0x7FFFFFFF - weights.data.view(np.int32).astype(np.int64)) << 16 | weights.indices
        )
        is_kept = np.arange(len(keys)) - weights.indptr[lines] < wanted[lines]
        kept = np.sort((lines << 16 | keys & 0xFFFF)[is_kept])
        return kept.astype(np.uint16), np.bincount(lines[is_kept], minlength=texts)


def _lending(uses: np.ndarray, favour: float) -> scipy.sparse.csr_array:
    """Return what each piece lends to itself and to its nearest pieces, given how often each is used."""
    used = np.flatnonzero(uses)
    vectors = minilm.encode(used[:, None].tolist())
    vectors -= vectors.mean(axis=0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    bonus = (favour * np.log(uses[used] / uses.max())).astype(np.float32)
    lending = scipy.sparse.lil_array((len(uses), len(uses)), dtype=np.float32)
    for chunk in np.array_split(np.arange(len(used)), len(used) // 1000):
        for piece, closeness in zip(used[chunk], vectors[chunk] @ vectors.T + bonus, strict=True):
            nearest = closeness.argpartition(-_BORROWERS)[-_BORROWERS:]
            lending[piece, used[nearest]] = np.exp(4 * (closeness[nearest] - 1))
            lending[piece, piece] = 2
    return lending.tocsr()
