"""The quality flags beside datatrove's filters, on real pages."""

import pytest

from benchmarks.corpus import beside_datatrove
from benchmarks.main_text import labelled_pages

pytestmark = pytest.mark.integration


def test_the_verdicts_are_those_of_datatrove(corpus, tmp_path):
    _, ours = beside_datatrove(labelled_pages(), tmp_path)
    assert 0.2 < ours.notes["pass"] < 0.8
    assert min(share for name, share in ours.notes.items() if name.startswith("same")) >= 0.98
