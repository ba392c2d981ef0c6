import io

import pytest

from sparkcrawl.textfiles import decode_file, decode_stream, decode_verbatim

WORDS = ["é", "café", "Größe", "São", "œuvre", "Ærø", "“x”", "£5", "It’s", "€", "ÀÉÎ"]
ENCODINGS = ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


def streamed(data, size):
    return "".join(decode_stream(io.BytesIO(data), "file", size))


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("line", ["{}.test", "http://a.test/{}\n", "url;team\na.test;{}\n\x1a"])
def test_short_western_text_is_read_as_it_was_written(line, encoding):
    texts = [line.format(word) for word in WORDS]
    assert [decode_file(text.encode(encoding), "file") for text in texts] == texts


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_first_accent_may_come_late_and_anywhere_in_a_part(encoding):
    for padding in range(120, 135):
        text = "a" * padding + "€ and é\nb.test\n"
        assert streamed(text.replace("\n", "\r\n").encode(encoding), 64) == text


def test_a_byte_that_does_not_fit_the_earlier_text_is_reported_with_its_line(caplog):
    data = "café.test\n".encode() * 10 + "bücher.test\n".encode("cp1252")
    assert streamed(data, 64).endswith("b\ufffdcher.test\n")
    (warning,) = caplog.messages
    assert warning.startswith("file, line 11: a character is not UTF-8")


def test_verbatim_text_keeps_its_bytes_and_is_never_logged(caplog):
    assert decode_verbatim(b"id\tcaf\xe9\r\n").encode(errors="surrogateescape") == b"id\tcaf\xe9\n"
    assert caplog.messages == []
