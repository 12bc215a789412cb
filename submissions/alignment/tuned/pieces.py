"""Evidence from near matches: how well a document covers the query's word pieces, synonyms included."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from rows import Features, Rows, expand, group_max
from tokenizers import Tokenizer


@dataclass(frozen=True)
class Pieces:
    tokenizer_json: str
    rarity: np.ndarray
    # For each piece, the corpus's pieces whose input embeddings in the backbone lie close to its own.
    similar: Rows
    sentences: Rows
    sentence_starts: np.ndarray

    def features(self, text: str, rows: np.ndarray) -> Features:
        query = np.array(sorted(set(self._tokenizer.encode(text, add_special_tokens=False).ids)), dtype=int)
        own_sentences, owners = expand(self.sentence_starts, rows)
        matches = self._matches(query, own_sentences)
        in_documents = np.maximum.reduceat(matches, owners.searchsorted(np.arange(len(rows))))
        weights = self.rarity[query]
        weights /= math.sqrt(weights @ weights) or 1
        # A piece that every candidate matches cannot tell them apart, however rare it is in the corpus.
        weights *= np.sqrt(np.maximum(1 - in_documents.mean(axis=0), 0))
        return {
            "pieces": in_documents @ weights,
            "pieces_sentence": group_max(matches @ weights, owners, len(rows)),
        }

    def _matches(self, query: np.ndarray, sentences: np.ndarray) -> np.ndarray:
        """Sentences by query pieces: the similarity of the closest piece in that sentence."""
        links, askers = expand(self.similar.starts, query)
        order = self.similar.columns[links].argsort()
        links, askers = links[order], askers[order]
        wanted, first_links = np.unique(self.similar.columns[links], return_index=True)
        places, holders = expand(self.sentences.starts, sentences)
        self._slots[wanted] = np.arange(len(wanted))
        slots = self._slots.take(self.sentences.columns[places])
        self._slots[wanted] = -1
        hits = np.flatnonzero(slots >= 0)
        # Several query pieces may want the piece that a sentence holds.
        used, hit = expand(np.append(first_links, len(links)), slots[hits])
        cells = holders[hits[hit]] * len(query) + askers[used]
        best = group_max(self.similar.values[links[used]], cells, len(sentences) * len(query))
        return best.reshape(len(sentences), len(query))

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return Tokenizer.from_str(self.tokenizer_json)

    @cached_property
    def _slots(self) -> np.ndarray:
        return np.full(len(self.rarity), -1, dtype=np.int32)
