import hashlib
import random

import numpy as np
import pytest

from sparkcrawl.web.extract import minhash as lsh
from sparkcrawl.web.extract.minhash import band_hashes, minhash, similarity, stack

TEXT = " ".join(f"word{number}" for number in range(60))


def jaccard(left, right):
    one, other = ({tuple(w[i : i + 5]) for i in range(len(w) - 4)} for w in (left, right))
    return len(one & other) / len(one | other)


def edited_pairs(vocabulary, count):
    chance = random.Random(1)
    for _ in range(count):
        words = chance.choices(vocabulary, k=chance.choice([30, 100, 400, 2500]))
        edited = list(words)
        for place in chance.sample(range(len(words)), round(len(words) * chance.uniform(0, 0.06))):
            edited[place] = chance.choice(vocabulary)
        yield words, edited


@pytest.mark.parametrize(
    ("vocabulary", "space"),
    [([f"w{n}" for n in range(3000)], " "), ([chr(0x4E00 + n) for n in range(3000)], "")],
    ids=["words", "characters"],
)
def test_precision_and_recall_against_exact_jaccard(vocabulary, space):
    pairs = list(edited_pairs(vocabulary, 200))
    exact = np.array([jaccard(*pair) for pair in pairs])
    left, right = (stack(minhash(space.join(pair[side])) for pair in pairs) for side in (0, 1))
    estimate = similarity(left, right)
    found = (band_hashes(left) == band_hashes(right)).any(axis=1) & (estimate >= lsh.THRESHOLD)
    near, far = exact >= 0.9, exact <= 0.7
    assert near.sum() > 25 and far.sum() > 25
    assert found[near].mean() >= 0.98 and found[far].mean() <= 0.02
    assert abs((estimate - exact).mean()) < 0.01


def test_unrelated_texts_share_no_key():
    signatures = stack(minhash(TEXT.replace("word", f"w{n}x")) for n in range(50))
    assert len(np.unique(band_hashes(signatures))) == 50 * lsh.BANDS
    assert similarity(signatures[0], signatures[1:]).max() < 0.03


def test_markdown_case_and_punctuation_make_no_difference():
    marked = TEXT.replace("word7 ", "[Word7](https://a.test/b) ").replace("word9 ", "**word9**, ")
    assert minhash("# " + marked.replace("word20", "“word20”")) == minhash(TEXT)


def test_a_short_text_has_no_signature_and_a_repetitive_one_has():
    assert minhash("") is None and minhash("a few words only") is None
    assert minhash("again " * 100_000) == minhash("again " * 20) is not None


def test_stored_signatures_and_keys_never_change():
    signature = minhash(TEXT + " Größe 日本語")
    assert len(signature) == lsh.SIZE
    assert hashlib.md5(signature).hexdigest() == "0b282451e0fa50b427ec9372be46e023"
    assert band_hashes(stack([signature]))[0, -1] == 1056056468464256179
