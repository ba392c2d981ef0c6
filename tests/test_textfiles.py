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


@pytest.mark.parametrize("size", [16, 4096])
@pytest.mark.parametrize(
    ("first", "second", "line"), [("utf-8", "cp1252", 11), ("cp1252", "utf-8", 1)]
)
def test_a_file_may_mix_utf_8_and_windows_1252(caplog, first, second, line, size):
    data = "café.test\n".encode(first) * 10 + "bücher.test\n".encode(second)
    assert streamed(data, size) == "café.test\n" * 10 + "bücher.test\n"
    (warning,) = caplog.messages
    assert warning.startswith(f"file, line {line}: not UTF-8, so read as Windows-1252")


def test_verbatim_text_keeps_its_bytes_and_is_never_logged(caplog):
    assert decode_verbatim(b"id\tcaf\xe9\r\n").encode(errors="surrogateescape") == b"id\tcaf\xe9\n"
    assert caplog.messages == []
