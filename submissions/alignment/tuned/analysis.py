"""Cuts text into sentences, and into terms of three kinds, each hashed to 32 bits."""

import re
import zlib
from collections.abc import Callable
from functools import cache
from itertools import pairwise

WORD = re.compile(r"[^\W_]+")
# A wide gap is what a line break becomes in text that was flattened.
SENTENCE_END = re.compile(r"(?<=[.!?。])\s+(?=[^a-z])|\s{2,}|\n")
# Crude, and English only. Character grams catch what it misses, in any language.
SUFFIX = re.compile(
    r"(?<=\w{3})(?:ations?|ions?|ments?|ness|ings?|ities|ity|ies|ied|ed|es|ers?|ly|al|s|e|y)$"
)
GRAM_CHARACTERS = 4


def sentences(text: str) -> list[str]:
    """Never empty."""
    return [sentence for sentence in SENTENCE_END.split(text) if sentence.strip()] or [text]


def words(text: str) -> list[str]:
    return WORD.findall(text.casefold())


def digest(term: str) -> int:
    return zlib.crc32(term.encode())


def stems(text: str) -> list[int]:
    return [_stem(word) for word in words(text)]


def pairs(text: str) -> list[int]:
    return [(first * 0x9E3779B1 + second) & 0xFFFFFFFF for first, second in pairwise(stems(text))]


def grams(text: str) -> list[int]:
    return [gram for word in words(text) for gram in _grams(word)]


ANALYSERS: dict[str, Callable[[str], list[int]]] = {"stems": stems, "pairs": pairs, "grams": grams}


@cache
def _stem(word: str) -> int:
    stem = SUFFIX.sub("", SUFFIX.sub("", word))
    return digest(stem[:-1] if len(stem) > 3 and stem[-1] == stem[-2] else stem)


@cache
def _grams(word: str) -> list[int]:
    padded = f" {word} "
    starts = range(max(1, len(padded) - GRAM_CHARACTERS + 1))
    return [digest(padded[start : start + GRAM_CHARACTERS]) for start in starts]
