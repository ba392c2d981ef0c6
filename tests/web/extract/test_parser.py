import asyncio
import sys

import pytest

from sparkcrawl.config import Parse
from sparkcrawl.web.extract import parser, records
from tests.support.pages import parse, targets

PAGE = "<title>Tides</title><p>High water at noon</p><a href=/next>more</a>"
GERMAN = (
    "Die Fähre legt jeden Morgen um sieben Uhr ab und kommt am späten Abend wieder zurück. "
    "Bei Sturm oder dichtem Nebel bleibt sie im Hafen."
)


async def cancelled():
    raise asyncio.CancelledError


@pytest.fixture
def parse_with(monkeypatch):
    def run(function, body=PAGE):
        monkeypatch.setattr(parser, "load_function", lambda *_: function)
        return parse(body, settings=Parse(function="some:function"))

    return run


def test_a_function_replaces_the_main_text_and_what_follows_from_it(parse_with):
    page = parse_with(lambda page: setattr(page, "main_text", GERMAN))
    assert (page.main_text, page.text) == (GERMAN, "High water at noon\nmore")
    same = parse(f"<title>Tides</title><p>{GERMAN}")
    assert page.detected_language == "de" and page.minhash
    assert (page.minhash, page.text_hash) == (same.minhash, same.text_hash)


def test_a_function_sees_the_main_text_and_its_language(parse_with):
    page = parse_with(lambda page: {page.detected_language: page.main_text}, f"<p>{GERMAN}")
    assert page.fields == [("de", GERMAN)]


def test_a_function_can_set_noindex_and_cannot_lift_it(parse_with):
    hidden = parse_with(lambda page: setattr(page, "noindex", True))
    assert (hidden.noindex, targets(hidden)) == (True, ["http://a.test/next"])
    forbidden = f"<meta name=robots content=noindex>{PAGE}"
    assert parse_with(lambda page: setattr(page, "noindex", False), forbidden).noindex


def test_returned_names_are_only_ever_fields(parse_with):
    page = parse_with(lambda _: {"main_text": "mine", "noindex": True})
    assert dict(page.fields) == {"main_text": "mine", "noindex": "true"}
    assert (page.main_text, page.noindex) == (parse(PAGE).main_text, False)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda page: setattr(page, "title", "Mine"), "function: AttributeError"),
        (lambda page: setattr(page, "no_index", True), "function: AttributeError"),
        (lambda page: setattr(page, "main_text", ["words"]), "function: TypeError"),
        (lambda _: sys.exit(1), "function: SystemExit"),
        (lambda _: asyncio.run(cancelled()), "function: CancelledError"),
        (lambda _: {"all": "x" * records.MAX_FIELD_BYTES}, "function: too_large"),
    ],
)
def test_a_failing_function_leaves_the_page_whole(parse_with, function, reason):
    page = parse_with(function)
    assert (page.outcome, page.reason, page.fields) == ("parsed", reason, [])
    assert (page.text, targets(page)) == ("High water at noon\nmore", ["http://a.test/next"])
    assert page.function_error


def test_the_traceback_names_places_and_types_and_quotes_nothing(parse_with):
    def look_up(page):
        page.main_text = "half done"
        try:
            return {}["hunter2"]
        except KeyError as error:
            raise ValueError("token=hunter2") from error

    page = parse_with(look_up)

    line = look_up.__code__.co_firstlineno + 3
    assert f'test_parser.py", line {line}, in look_up\nKeyError\n' in page.function_error
    assert page.function_error.endswith("in look_up\nValueError")
    assert "hunter2" not in repr(page) and "half done" not in repr(page)


def test_the_traceback_is_bounded(parse_with):
    def endless(page):
        return endless(page)

    traceback = parse_with(endless).function_error
    assert len(traceback) == parser.MAX_TRACEBACK and traceback.endswith("RecursionError")


def test_a_page_that_is_one_pre_has_a_language_unless_it_is_code():
    manual = "    The daemon reads each message from the queue, and hands it to the next server.\n"
    code = "if (the_queue.is_empty()) { return server.send(message, with_options); } // for now\n"
    found = [parse(f"<pre>{line * 9}</pre>").detected_language for line in (manual, code)]
    assert found == ["en", None]


def test_code_with_long_comments_has_no_language():
    comment = "# The daemon reads each message from the queue, and hands it to the next server.\n"
    source = comment * 2 + "send(queue[0], options={'retries': limits.most});\n" * 3
    assert parse(f"<pre>{source * 8}</pre>").detected_language is None
