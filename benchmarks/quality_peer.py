"""Times datatrove's four quality filters on a JSON file of texts, in its own environment."""

import json
import sys
import time
from pathlib import Path

from datatrove.data import Document
from datatrove.pipeline import filters

FILTERS = {
    "Gopher": filters.GopherQualityFilter(),
    "Gopher repetition": filters.GopherRepetitionFilter(),
    "C4": filters.C4QualityFilter(),
    "FineWeb": filters.FineWebQualityFilter(),
}


def failures(text: str) -> dict[str, str]:
    """The reason of each filter that drops the text. C4's edits it, so each gets its own copy."""
    verdicts = {name: each.filter(Document(text, id="")) for name, each in FILTERS.items()}
    return {name: verdict[1] for name, verdict in verdicts.items() if verdict is not True}


if __name__ == "__main__":
    texts = json.loads(Path(sys.argv[1]).read_text())
    failures(texts[0])  # loads the tokenizer
    started = time.process_time()
    found = [failures(text) for text in texts]
    json.dump({"cpu_seconds": time.process_time() - started, "failures": found}, sys.stdout)
