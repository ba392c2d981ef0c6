import pytest

from sparkcrawl.web.extract.signs import Sign, signs_in

LONG = "a " * 200


@pytest.mark.parametrize(
    "before",
    [f"<script>{LONG}</SCRIPT>", f"<!-- <script> -->{LONG}", f"<style-guide>{LONG}", "<path d=a>"],
)
def test_skipping_scripts_misses_no_sign_after_them(before):
    assert signs_in(f"{before}<SUP>2</SUP>".encode()) == {Sign.RAISED}


def test_a_scripts_body_gives_no_sign():
    assert signs_in(f"<script>{LONG} write('<sup>')</script>".encode()) == set()
