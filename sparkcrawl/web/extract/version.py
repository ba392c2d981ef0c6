"""Names a parser, so that what one has read in a page is never compared with what another has."""

import hashlib
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable

from sparkcrawl.config import Parse, ParseWithFields


def parsed_by(settings: Parse) -> str:
    """Returns a name for the code and the settings that decide what a page's columns say."""
    fields = settings.fields if isinstance(settings, ParseWithFields) else {}
    keys = sorted(each.key(name) for name, each in fields.items())
    given = parser_version(), settings.main_text == "off", settings.quality, settings.function, keys
    return hashlib.sha256(ascii(given).encode()).hexdigest()[:12]


@cache
def parser_version() -> str:
    """Returns a hash of the code that extracts, which nobody can forget to raise."""
    web, digest = files("sparkcrawl.web"), hashlib.sha256()
    for source in (*_sources(web / "extract"), *_sources(web / "traps.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:12]


def _sources(place: Traversable) -> Iterator[Traversable]:
    if place.is_dir():
        for inner in sorted(place.iterdir(), key=lambda each: each.name):
            yield from _sources(inner)
    elif place.name.endswith(".py") and place.is_file():
        yield place
