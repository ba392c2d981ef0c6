"""Decodes the text files that users save, in whichever encoding and with whichever line ends."""

import codecs
import io
import logging
import re
from collections.abc import Iterator
from typing import IO

# A few words cannot tell one old code page from another, so Windows-1252 is the only one on offer.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_LINE_END = re.compile(r"\r\r\n|\r\n?")  # converting line ends twice leaves `\r\r\n`
_NOT_ASCII = re.compile(r"[^\x00-\x7f]{1,20}")

logger = logging.getLogger("sparkcrawl")


def decode_file(data: bytes, name: str) -> str:
    """Returns the whole text of a small file, as `decode_stream` reads it."""
    return "".join(decode_stream(io.BytesIO(data), name, len(data)))


def decode_stream(stream: IO[bytes], name: str, size: int, *, quiet: bool = False) -> Iterator[str]:
    """Yields a file's text, `size` bytes at a time, with `\\n` for every line end.

    The first part that is not ASCII settles the encoding. Unless `quiet`, a warning names the first
    line that may have been misread.
    """
    encoding, line, returns = "", 1, ""
    data = stream.read(size)
    while data:
        following = stream.read(size)
        if not encoding or (encoding == "ascii" and not data.isascii()):
            # The last character may end in the next part. UTF-32 is known only by fours.
            encoding = _encoding_of(data if data.isascii() else data + following[:4])
            decoder = codecs.getincrementaldecoder(encoding)("replace")
        text = returns + decoder.decode(data, final=not following)
        returns = text[len(text[:-2]) + len(text[-2:].rstrip("\r")) :] if following else ""
        text = text.removesuffix(returns)  # their `\n` may come with the next part
        text = _LINE_END.sub("\n", text) if "\r" in text else text
        quiet = quiet or _warn_of_doubt(text, encoding, name, line)
        yield text
        data, line = following, line + text.count("\n")


def decode_verbatim(data: bytes) -> str:
    """Returns a small file's text, in which bytes that are not Unicode stay as they are.

    They become surrogates, so that a cookie goes back to its server as it came.
    """
    if (encoding := _encoding_of(data)) == "cp1252":
        return _LINE_END.sub("\n", data.decode("utf-8-sig", "surrogateescape"))
    return _LINE_END.sub("\n", data.decode(encoding, "replace"))


def _encoding_of(data: bytes) -> str:
    import chardet

    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, compat_names=False
    )
    return found["encoding"] or "cp1252"  # chardet names none for text with control characters


def _warn_of_doubt(text: str, encoding: str, name: str, first_line: int) -> bool:
    """Warns of the first character that was guessed or lost, and tells whether there is one."""
    if encoding == "cp1252" and (guessed := _NOT_ASCII.search(text)):
        at, doubt = guessed.start(), f"not UTF-8, so read as Windows-1252 ({guessed[0]!r})"
    elif (at := text.find("\ufffd")) >= 0:
        doubt = f"a character is not {encoding.removesuffix('-sig').upper()}, so read as \ufffd"
    else:
        return False
    line = first_line + text.count("\n", 0, at)
    logger.warning(f"{name}, line {line}: {doubt}; if that is wrong, save the file as UTF-8")
    return True
