"""Times a peer of main text on a JSON file of pages, in the peers' own environment."""

import json
import sys
import time
from pathlib import Path

import html_to_markdown
import trafilatura
from resiliparse.extract.html2text import extract_plain_text

RICH = {"output_format": "markdown", "include_formatting": True, "include_images": True}
EXTRACTORS = {
    "trafilatura": lambda url, html: trafilatura.extract(html, url=url) or "",
    "Resiliparse": lambda url, html: extract_plain_text(html, main_content=True),
    "trafilatura's Markdown": lambda url, html: trafilatura.extract(html, url=url, **RICH) or "",
    "html-to-markdown": lambda url, html: html_to_markdown.convert(html).content or "",
}

if __name__ == "__main__":
    extract, pages = EXTRACTORS[sys.argv[1]], json.loads(Path(sys.argv[2]).read_text())
    extract(*pages[0])  # loads what is imported late
    started = time.process_time()
    texts = [extract(url, html) for url, html in pages]
    json.dump({"cpu_seconds": time.process_time() - started, "texts": texts}, sys.stdout)
