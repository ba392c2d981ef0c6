"""Damaged input may be refused, but only with the error that names its cause."""

import bz2
import gzip
import os
import random
import struct
import tomllib
import zlib
from contextlib import suppress

import pyarrow as pa
import pytest

from sparkcrawl.bridges.nutch import crawldatum, hostdatum, seqfile
from sparkcrawl.bridges.nutch.jexl import JexlError
from sparkcrawl.bridges.nutch.rules import host_variable, translate, url_variable
from sparkcrawl.bridges.nutch.seqfile import MALFORMED, FormatError
from sparkcrawl.bridges.nutch.settings import translate_config
from sparkcrawl.bridges.nutch.writables import protocol_status, write_map
from sparkcrawl.config_reader import load_config
from sparkcrawl.errors import InputError
from sparkcrawl.store import schema
from tests.support.nutch import datum, read_file, row_of, sequence_file, write_conf

ROUNDS = int(os.environ.get("SPARKCRAWL_FUZZ_ROUNDS", "1000"))

METADATA = write_map(
    {
        "_pst_": protocol_status(12, "http://b.test/"),
        "_depth_": ("IntWritable", b"\0\0\0\2"),
        "_ngt_": ("LongWritable", bytes(7) + b"\1"),
        "fixedInterval": ("FloatWritable", b"\x47\0\0\0"),
        "pct50._rs_": ("FloatWritable", b"\x47\0\0\0"),
        "more": ("MapWritable", write_map({"b": ("BytesWritable", b"\0\0\0\1x")})),
        "count": ("VLongWritable", seqfile.vint(10**9)),
    }
)


def framed(codec):
    def compress(data):
        chunk = pa.compress(data, codec, asbytes=True)
        return struct.pack(">ii", len(data), len(chunk)) + chunk

    return compress


CODECS = {
    "DefaultCodec": zlib.compress,
    "GzipCodec": gzip.compress,
    "BZip2Codec": bz2.compress,
    "SnappyCodec": framed("snappy"),
    "Lz4Codec": framed("lz4_raw"),
    "ZStandardCodec": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def mutants(original, pieces, rounds=ROUNDS):
    chance = random.Random(0)
    for _ in range(rounds):
        data = original
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(data) + 1)
            piece = chance.choice(pieces)
            data = data[:at] + piece + data[at + chance.choice([len(piece)] * 4 + [0, 5, 9999]) :]
        yield data


def damaged(data):
    return mutants(data, [b"", b"\xff" * 4, b"\x7f\xff", *(bytes([n]) for n in range(256))])


def block_file(codec, records):
    marker, compress = bytes(range(16)), CODECS[codec]
    names = ("org.apache.hadoop.io.Text", crawldatum.CLASS)
    header = b"SEQ\6" + b"".join(map(seqfile.text, names)) + b"\1\1"
    header += seqfile.text(f"org.apache.hadoop.io.compress.{codec}") + bytes(4) + marker
    block = seqfile.vint(len(records))
    for items in ([seqfile.text(key) for key, _ in records], [value for _, value in records]):
        lengths = b"".join(seqfile.vint(len(item)) for item in items)
        block += seqfile.sized(compress(lengths)) + seqfile.sized(compress(b"".join(items)))
    return header + b"\xff" * 4 + marker + block


@pytest.mark.parametrize("codec", [None, *CODECS])
def test_a_damaged_file_is_read_or_refused(codec):
    records = [(f"http://a.test/{n}", datum(METADATA)) for n in range(3)]
    whole = block_file(codec, records) if codec else sequence_file(records)
    assert read_file(whole) == records
    refused = 0
    for data in damaged(whole):
        try:
            read_file(data, crawldatum.to_row)
        except FormatError:
            refused += 1
    assert refused > ROUNDS / 2


@pytest.mark.parametrize(
    ("codec", "table", "key", "value"),
    [
        (crawldatum, schema.CRAWLDB, "http://a.test/", datum(METADATA)),
        (hostdatum, schema.HOSTDB, "a.test", bytes(77) + METADATA),
    ],
    ids=["url", "host"],
)
def test_a_damaged_record_that_is_read_can_be_stored_and_exported(codec, table, key, value):
    rows = []
    for data in damaged(value):
        with suppress(*MALFORMED):
            rows.append(dict.fromkeys(table.names) | row_of(codec, key, data))
    assert len(pa.Table.from_pylist(rows, table)) > ROUNDS / 20
    for row in rows:
        again = row_of(codec, key, codec.to_datum(row))
        assert sorted(again["metadata"]) == sorted(row["metadata"])


@pytest.mark.parametrize("codec", CODECS)
def test_a_block_that_expands_past_the_limit_is_refused(codec, monkeypatch):
    monkeypatch.setattr(seqfile, "MAX_BLOCK", 100_000)
    with pytest.raises(FormatError, match="a block of over"):
        seqfile.decompressor(codec)(CODECS[codec](bytes(200_000)))


JEXL = "var n = fetched * 2; if (n > 9 && url =~ 'a.*') { return 6 / (pct95._rs_ + 2.5) } else 1.0"
WORDS = """( ) [ ] { } ; , . ? : ?: ?? ! - + / % == =~ !$ ' " \\ if else return var null true
    conf.getInt( size( status 'db_gone' 1e999 007 1L 2020-13-01T00:00:00Z
    '\\ud800' .trim() /* é ${x}""".split()  # noqa: SIM905


def test_a_damaged_expression_is_translated_or_refused():
    translated = 0
    for source in mutants(JEXL, ["", " ", *WORDS], 3 * ROUNDS):
        for variables in (host_variable, url_variable):
            with suppress(JexlError):
                translate(source, variables, {}.get, lambda _: None).text.encode()
                translated += 1
    assert translated > ROUNDS / 20


@pytest.mark.parametrize(
    "source",
    [
        "(" * 5000,
        "1" + "+1" * 4000,
        "if (a) {1} " * 900 + "2",
        "if (a) {return 1} else {} if (b) {} " * 200 + "2",
        "var a = 1;" + "var a = a + a;" * 100 + "a",
        "9" * 9000,
        "1 " * 9000,
    ],
    ids=["nested", "long", "branching", "empty branches", "doubling", "digits", "too long"],
)
def test_an_expression_that_would_explode_is_refused(source):
    with pytest.raises(JexlError):
        translate(source, url_variable, {}.get, lambda _: None)


def test_a_damaged_conf_folder_gives_settings_that_load_or_is_refused(tmp_path):
    properties = {
        "plugin.includes": "url.*",
        "http.timeout": "${t}",
        "t": 9,
        "generate.expr": "a>1",
    }
    rules = ">a.test\n-/x$\n<\n+.\nHost a.test\nDenyPath ^/a\n*.a.test b.test\n"
    names = "regex-urlfilter fast-urlfilter suffix-urlfilter host-urlnormalizer slashes".split()  # noqa: SIM905
    site = (write_conf(tmp_path, properties) / "nutch-site.xml").read_text()
    pieces = ["", " ", "\n", "\0", "inf", "nan", "&#10;", *WORDS]
    loaded = 0
    for xml, text in zip(*(mutants(x, pieces, ROUNDS // 10) for x in (site, rules)), strict=True):
        for name in names:
            (tmp_path / f"{name}.txt").write_text(text)
        for content in (site, xml):
            (tmp_path / "nutch-site.xml").write_text(content)
            try:
                translation = translate_config(tmp_path)
            except InputError:
                continue
            load_config(tomllib.loads(translation.toml()))
            loaded += 1
    assert loaded >= ROUNDS // 10
