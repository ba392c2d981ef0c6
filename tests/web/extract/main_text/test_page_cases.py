"""Small pages of the kinds that public bug reports describe, each with its right main text."""

import json
import re

from tests.support.markdown import main_text


def faults(text, expected):
    return (
        [part for part in expected.get("contains", []) if part not in text]
        + [part for part in expected.get("lacks", []) if part in text]
        + [pattern for pattern in expected.get("matches", []) if not re.search(pattern, text)]
    )


def test_each_page_keeps_its_meaning(corpus):
    found = {}
    for case in json.loads((corpus / "page-cases.json").read_text()):
        for url, columns in case["expect"].get("columns", {}).items():
            if "main_text" in columns:
                page = case["pages"][url]
                text = main_text(
                    page["body"], url=url, content_type=page["headers"]["Content-Type"]
                )
                found[case["name"]] = faults(text, columns["main_text"])
    assert len(found) > 20 and {name: wrong for name, wrong in found.items() if wrong} == {}
