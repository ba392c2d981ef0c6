"""Decodes the text files that users save, in whichever encoding and with whichever line ends."""

import codecs
import io
import logging
import re
from collections.abc import Iterator
from typing import IO

_UNICODE = ("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_SAMPLE = 4096
_LINE_END = re.compile(r"\r\r\n|\r\n?")  # converting line ends twice leaves `\r\r\n`
# A list that many hands have added to may be UTF-8 in one line and Windows-1252 in the next. So
# each byte that is not UTF-8, which the decoder escapes, is read on its own.
_ESCAPED = re.compile("[\udc80-\udcff]+")
_WINDOWS_1252 = {0xDC00 + it: bytes([it]).decode("cp1252", "replace") for it in range(128, 256)}

logger = logging.getLogger("sparkcrawl")


def decode_file(data: bytes, name: str) -> str:
    """Returns the whole text of a small file, as `decode_stream` reads it."""
    return "".join(decode_stream(io.BytesIO(data), name, len(data)))


def decode_stream(stream: IO[bytes], name: str, size: int, *, quiet: bool = False) -> Iterator[str]:
    """Yields a file's text, `size` bytes at a time, with `\\n` for every line end.

    Unless `quiet`, a warning names the first line that may have been misread.
    """
    data, line, returns = stream.read(size), 1, ""
    decoder = _decoder_for(data)
    while data:
        following = stream.read(size)
        text = returns + decoder.decode(data, final=not following)
        returns = text[len(text[:-2]) + len(text[-2:].rstrip("\r")) :] if following else ""
        text = text.removesuffix(returns)  # their `\n` may come with the next part
        text = _LINE_END.sub("\n", text) if "\r" in text else text
        if not text.isascii():
            quiet = quiet or _warn_of_doubt(text, name, line)
            text = _ESCAPED.sub(lambda it: it[0].translate(_WINDOWS_1252), text)
        yield text
        data, line = following, line + text.count("\n")


def decode_verbatim(data: bytes) -> str:
    """Returns a small file's text, in which bytes that are not Unicode stay as they are.

    They become surrogates, so that a cookie goes back to its server as it came.
    """
    return _LINE_END.sub("\n", _decoder_for(data).decode(data, final=True))


def _decoder_for(start: bytes) -> codecs.IncrementalDecoder:
    import chardet

    found = chardet.detect(start[:_SAMPLE], include_encodings=_UNICODE, no_match_encoding="utf-8")
    if (encoding := (found["encoding"] or "utf-8").lower()) != "utf-8":
        return codecs.getincrementaldecoder(encoding)("replace")
    return codecs.getincrementaldecoder("utf-8-sig")("surrogateescape")


def _warn_of_doubt(text: str, name: str, first_line: int) -> bool:
    """Warns of the first character that was guessed or lost, and tells whether there is one."""
    if guessed := _ESCAPED.search(text):
        read = guessed[0][:20].translate(_WINDOWS_1252)
        at, doubt = guessed.start(), f"not UTF-8, so read as Windows-1252 ({read!r})"
    elif (at := text.find("\ufffd")) >= 0:
        doubt = "a character is damaged, so read as \ufffd"
    else:
        return False
    line = first_line + text.count("\n", 0, at)
    logger.warning(f"{name}, line {line}: {doubt}; if that is wrong, save the file as UTF-8")
    return True
