"""The report's layout, as headless Chromium computes it."""

import json
import os
from html import escape

import pytest
from selectolax.lexbor import LexborHTMLParser

from sparkcrawl.metrics.report import render
from tests.support import installs
from tests.support.rounds import crowded_snapshot

pytestmark = pytest.mark.slow

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]

# A window cannot be as narrow as a phone, but a frame can.
FRAME = """<iframe style="width: {width}px; color-scheme: {scheme}" srcdoc="{page}" onload="
  const page = this.contentDocument;
  const boxes = [...page.querySelectorAll('html, .card, .tiles div')];
  document.title = JSON.stringify({{
    overflowing: boxes.filter(box => box.scrollWidth > box.clientWidth).map(box => box.innerText),
    background: getComputedStyle(page.body).backgroundColor.match(/\\d+/g).map(Number),
    label: page.querySelector('svg text').getBoundingClientRect().height,
  }})"></iframe>"""


@pytest.mark.parametrize(("width", "scheme"), [(375, "light"), (800, "dark"), (1280, "light")])
def test_a_crowded_report_fits_the_screen_and_follows_its_scheme(tmp_path, width, scheme):
    page = escape(render(crowded_snapshot(rounds=100)))
    frame = tmp_path / "frame.html"
    frame.write_text(FRAME.format(width=width, scheme=scheme, page=page))
    dom = installs.run(
        installs.debian_program("chromium", "chromium"),
        *("--headless", "--disable-gpu", "--hide-scrollbars", *OFFLINE),
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
        *(f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", frame.as_uri()),
        capture_output=True,
        timeout=120,
    )
    seen = json.loads(LexborHTMLParser(dom.stdout).css_first("title").text())

    assert seen["overflowing"] == []
    assert (max(seen["background"]) < 64) == (scheme == "dark")
    assert 11 <= seen["label"] <= 16
