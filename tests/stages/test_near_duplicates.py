import numpy as np

from sparkcrawl.stages import near_duplicates
from sparkcrawl.stages.near_duplicates import NO_KEEPER, choose_keepers
from sparkcrawl.web.extract import minhash
from tests.support.indexing import words


def keepers(*texts, fixed=0):
    return choose_keepers(minhash.stack(map(minhash.minhash, texts)), fixed).tolist()


def window(start):
    """Of one long text. Windows 16 words apart are 0.85 alike, and 32 apart 0.72."""
    return " ".join(words("w", 400).split()[start : start + 200])


def test_the_first_of_a_group_keeps_it():
    texts = words("a"), words("b"), words("a", edits=[9]), words("b", edits=[9]), words("c")
    assert keepers(*texts) == [NO_KEEPER, NO_KEEPER, 0, 1, NO_KEEPER]


def test_a_chain_does_not_join_pages_that_are_unlike():
    assert keepers(*map(window, (0, 16, 32, 48))) == [NO_KEEPER, 0, NO_KEEPER, 2]


def test_fixed_rows_stay_keepers():
    assert keepers(*[words("a")] * 3, fixed=2) == [NO_KEEPER, NO_KEEPER, 0]


def test_no_rows():
    assert keepers() == []


def test_comparisons_grow_no_faster_than_a_crowded_bucket(monkeypatch):
    signatures = np.random.default_rng(1).integers(256, size=(3000, minhash.SIZE), dtype=np.uint8)
    signatures[:, :8] = 0  # one band in common, as a template gives
    signatures[-1] = signatures[-2]
    compared, similarity = [], minhash.similarity

    def counted(left, right):
        compared.append(len(left))
        return similarity(left, right)

    monkeypatch.setattr(minhash, "similarity", counted)
    assert choose_keepers(signatures).tolist() == [NO_KEEPER] * 2999 + [2998]
    assert max(compared) == near_duplicates.MAX_KEEPERS_IN_BUCKET + 1
