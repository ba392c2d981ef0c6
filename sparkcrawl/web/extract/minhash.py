"""Computes MinHash signatures of texts, with their LSH bands and similarity estimates.

Signatures are stored and compared across releases, so every constant here is part of the format.
The sketch is the "fast similarity sketch" of Dahlgaard, Knudsen and Thorup, cut to one byte a slot.
"""

import re
import string
from collections.abc import Iterable
from zlib import crc32

import numpy as np
import pcre2
from numpy.typing import NDArray

from sparkcrawl.web.extract.words import UNSPACED_LETTERS, UNSPACED_SYLLABLES, WIDE_PUNCTUATION

SIZE = 256  # bytes in a signature
BANDS = 16  # of 8 bytes each: a pair at 0.9 shares a band 99.99% of the time, one at 0.5 6%
THRESHOLD = 0.8
SHINGLE_WORDS = 5
MIN_WORDS = 20

Hashes = NDArray[np.uint64]
Signatures = NDArray[np.uint8]

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_EMPTY = np.uint64(2**64 - 1)
_THROWS = 2048  # about what it takes to hit every slot

_LINK_TARGET = re.compile(r"\]\([^\s()]*\)")
_ASCII_PUNCTUATION = string.punctuation.replace("_", "").encode()
_TO_WORDS = bytes.maketrans(_ASCII_PUNCTUATION, b" " * len(_ASCII_PUNCTUATION)).lower()
_ASCII = bytes(range(128))
_PUNCTUATION = pcre2.compile(f"[{WIDE_PUNCTUATION}]".encode(), pcre2.UNICODE)
# Here each character counts as a word, so that a shingle does not depend on where its run began.
_UNSPACED = pcre2.compile(f"[{UNSPACED_LETTERS}{UNSPACED_SYLLABLES}]".encode(), pcre2.UNICODE)


def minhash(text: str) -> bytes | None:
    """Returns the signature of a text's five-word shingles, or None if it has too few words.

    Case, punctuation and the targets of Markdown links make no difference.
    """
    words = _words(text)
    if len(words) < MIN_WORDS:
        return None
    return _sketch(_shingles(words)).astype(np.uint8).tobytes()


def stack(signatures: Iterable[bytes]) -> Signatures:
    """Stacks signatures into a matrix with a row for each."""
    return np.frombuffer(b"".join(signatures), np.uint8).reshape(-1, SIZE)


def band_hashes(signatures: Signatures) -> NDArray[np.int64]:
    """Returns `BANDS` hashes for each row. Rows that share one are candidates for `similarity`."""
    bands = np.ascontiguousarray(signatures).view("<u8")[:, :BANDS]
    return _mix(bands + np.arange(BANDS, dtype=np.uint64) * _GOLDEN_RATIO).view(np.int64)


def similarity(left: Signatures, right: Signatures) -> NDArray[np.float64]:
    """Returns the estimated Jaccard similarity of each pair of rows. The arguments broadcast."""
    agreement = np.count_nonzero(left == right, axis=-1) / SIZE
    chance = 1 / 256  # that two unrelated bytes are equal
    return np.asarray(np.maximum((agreement - chance) / (1 - chance), 0))


def _words(text: str) -> list[bytes]:
    """Splits a text into words. Its few characters beyond ASCII show which passes it needs."""
    text = _LINK_TARGET.sub(" ", text)
    letters = text.encode(errors="replace")
    if not text.isascii():
        rare = letters.translate(None, _ASCII)
        if (decoded := rare.decode()) != decoded.lower():
            letters = text.lower().encode(errors="replace")
        letters = _PUNCTUATION.sub(b" ", letters)
        if _UNSPACED.search(rare):
            letters = _UNSPACED.sub(b" $0 ", letters)
    return letters.translate(_TO_WORDS).split()


def _shingles(words: list[bytes]) -> Hashes:
    """Returns the distinct hashes of all runs of `SHINGLE_WORDS` words."""
    hashes = np.fromiter(map(crc32, words), np.uint64, len(words))
    count = len(words) - SHINGLE_WORDS + 1
    shingles = np.zeros(count, np.uint64)
    for offset in range(SHINGLE_WORDS):
        shingles += hashes[offset : offset + count]
        shingles *= _GOLDEN_RATIO
    shingles.sort()  # several times as fast as `np.unique`
    return np.append(shingles[:1], shingles[1:][shingles[1:] != shingles[:-1]])


def _sketch(shingles: Hashes) -> Hashes:
    """Fills the slots. Each keeps the least hash of the first pass in which a shingle hits it."""
    slots = np.full(SIZE, _EMPTY)
    passes = np.arange(_THROWS // len(shingles) + 1, dtype=np.uint64)[:, None]
    seeds = _mix(shingles)
    while slots.max() == _EMPTY:
        hashes = _mix(seeds + passes * _GOLDEN_RATIO)
        ranks = (passes << np.uint64(40)) | (hashes & np.uint64(2**40 - 1))
        np.minimum.at(slots, (hashes >> np.uint64(56)).astype(np.intp).ravel(), ranks.ravel())
        passes += np.uint64(len(passes))
    return slots


def _mix(values: Hashes) -> Hashes:
    """Applies SplitMix64's finalizer."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))
