"""Evidence from near matches: how well a document covers the query's word pieces, synonyms included."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from rows import Features, Pool, Rows, expand
from tokenizers import Tokenizer


@dataclass(frozen=True)
class Pieces:
    tokenizer_json: str
    rarity: np.ndarray
    # For each piece, the corpus's pieces whose input embeddings in the backbone lie close to its own.
    similar: Rows
    sentences: Rows

    def features(self, text: str, pool: Pool) -> Features:
        query = np.array(sorted(set(self._tokenizer.encode(text, add_special_tokens=False).ids)), dtype=int)
        by_sentence = self._match(query, pool)
        by_document = pool.best_sentence(by_sentence)
        weights = self.rarity[query]
        weights /= math.sqrt(weights @ weights) or 1
        # A piece that every candidate matches cannot tell them apart, however rare it is in the corpus.
        weights *= np.sqrt(np.maximum(1 - by_document.sum(axis=0) / len(by_document), 0))
        return {"pieces": by_document @ weights, "pieces_sentence": pool.best_sentence(by_sentence @ weights)}

    def _match(self, query: np.ndarray, pool: Pool) -> np.ndarray:
        """Sentences by query pieces: the similarity of the closest piece in that sentence."""
        links, sizes = expand(self.similar.starts, query)
        order = self.similar.columns[links].argsort()
        links, askers = links[order], np.arange(len(query)).repeat(sizes)[order]
        wanted, first_links = np.unique(self.similar.columns[links], return_index=True)
        holders, slots, _ = self.sentences.find(pool.sentences, wanted)
        # Several of the query's pieces may want the one that a sentence holds.
        used, uses = expand(np.append(first_links, len(links)), slots)
        closest = np.zeros(len(pool.sentences) * len(query), dtype=np.float32)
        cells = holders.repeat(uses) * len(query) + askers[used]
        np.maximum.at(closest, cells, self.similar.values[links[used]])
        return closest.reshape(len(pool.sentences), len(query))

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return Tokenizer.from_str(self.tokenizer_json)
