import io
import logging
import time

import pytest

from sparkcrawl.errors import InputError
from sparkcrawl.web.http import cookies
from sparkcrawl.web.http.cookies import Cookie, CookieJar, read_cookie_file
from sparkcrawl.web.urls.normalize import parse
from tests.support.client import get_all

SECRET = "hunter2hunter2"


def jar_after(*lines, url="https://www.a.test/shop/cart", from_file=()):
    jar = CookieJar(from_file)
    jar.store(parse(url), lines)
    return jar


def sent(jar, url="https://www.a.test/shop/cart"):
    return jar.header(parse(url))


@pytest.mark.parametrize(
    ("line", "reached", "spared"),
    [
        ("k=v", "www.a.test/shop www.a.test:8443/shop/x", "www.a.test/ www.a.test/shops"),
        ("k=v; Path=/", "www.a.test/", "a.test/ x.www.a.test/ b.test/"),
        ("k=v; path=/; DOMAIN=.A.test", "a.test/ x.a.test/", "xa.test/ a.test.b.test/"),
        ("k=v; Path=/; Domain=b.test", "", "www.a.test/ b.test/"),
        ("k=v; Path=/; Domain=test", "", "www.a.test/ b.test/"),
        ("k=v; Path=/; Domain=x.a.test", "", "www.a.test/ x.a.test/"),
        (" k = v ; Path=/; Max-Age=60; Expires=Thu, 01 Jan 1970 00:00:00 GMT", "www.a.test/", ""),
        ("k=v; Path=/; Expires=Sat, 01-Jan-68 00:00:00 GMT", "www.a.test/", ""),
        ("k=v; Path=/; Expires=Wed, 01 Jan 2020 00:00:00 +0100", "", "www.a.test/"),
        ("k=v; Path=/; Expires=Wed, 01-Jan-2020 00:00:00 EST", "", "www.a.test/"),
        ("k=v; Path=/; Expires=2020 January 1st 0:0:0.5 (Central European)", "", "www.a.test/"),
        ("k=v; Path=/; Expires=Mon, 31 Feb 2020 00:00:00 GMT", "www.a.test/", ""),
        ("k=v; Path=/; Expires=01 Jan 1600 00:00:00", "www.a.test/", ""),
        ("k=v; Path=/; Expires=never", "www.a.test/", ""),
        ("k=v; Path=/; Expires=Thu, 01-Jan-70 00:00:01 GMT", "", "www.a.test/"),
        ("k=v; Path=/; Max-Age=0", "", "www.a.test/"),
    ],
)
def test_cookie_reaches_its_domain_and_path_until_it_expires(line, reached, spared):
    jar = jar_after(line)
    places = [*reached.split(), *spared.split()]
    assert [place for place in places if sent(jar, f"https://{place}") == "k=v"] == reached.split()


@pytest.mark.parametrize(
    ("host", "domain", "other"),
    [
        ("a.co.uk", "co.uk", "b.co.uk"),
        ("a.github.io", "github.io", "b.github.io"),
        ("github.io", "github.io", "b.github.io"),
        ("10.0.0.1", "0.0.1", "11.0.0.1"),
    ],
)
def test_cookie_cannot_cross_a_public_suffix(host, domain, other):
    assert sent(jar_after(f"k=v; Domain={domain}", url=f"http://{host}/"), f"http://{other}/") == ""


def test_plain_http_neither_gets_nor_sets_nor_replaces_a_secure_cookie():
    jar, plain = jar_after("k=v; Secure"), "http://www.a.test/shop/cart"
    assert not jar.store(parse(plain), ["k=other", "new=1; Secure", "__Secure-k=1"])
    assert (sent(jar), sent(jar, plain)) == ("k=v", "")


def test_host_prefix_must_be_honoured():
    jar = jar_after("__Host-a=1; Secure; Path=/", "__Host-b=2; Secure; Path=/; Domain=a.test")
    assert sent(jar) == "__Host-a=1"


def test_longer_paths_come_first_and_a_given_cookie_wins():
    jar = jar_after("a=1; Path=/", "b=2", "c=3", 'd="x y"')
    assert jar.header(parse("https://www.a.test/shop/"), "c=own") == 'c=own; b=2; d="x y"; a=1'


def test_store_says_whether_anything_changed():
    jar, target = CookieJar(), parse("http://a.test/")
    lines = ["k=1", "k=1; Max-Age=99", "k=2", "k=; Max-Age=-1", "k=\x01"]
    assert [jar.store(target, [line]) for line in lines] == [True, False, True, True, False]


def test_cookie_expires_in_the_jar(monkeypatch):
    jar, later = jar_after("k=v; Max-Age=60"), time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    assert sent(jar) == ""


def test_flood_of_cookies_is_bounded_and_never_pushes_out_a_login(monkeypatch):
    monkeypatch.setattr(cookies, "MAX_JAR_BYTES", 500_000)
    jar = CookieJar([Cookie("login", "old", "a.test", from_file=True)])
    jar.store(parse("http://a.test/"), ["login=new", "huge=" + "x" * 5000])
    for number in range(300):
        jar.store(parse("http://a.test/"), [f"c{number}=" + "x" * 100])
    header = sent(jar, "http://a.test/")
    assert len(header) <= 8000
    assert header.startswith("login=new; c2")
    for number in range(1000):
        jar.store(parse(f"http://h{number}.test/"), ["k=v"])
    assert [sent(jar, f"http://{host}.test/") for host in ("h0", "h999")] == ["", "k=v"]
    assert sent(jar, "http://a.test/") == "login=old"


def test_site_gets_its_cookie_back_and_no_result_or_log_holds_it(web, caplog):
    caplog.set_level(logging.DEBUG)
    web.page("http://a.test/", headers={"Set-Cookie": f"id={SECRET}", "X-Session": SECRET})
    urls = ["http://a.test/", f"http://a.test/next;id={SECRET}", "http://b.test/"]
    results = get_all(urls, proxy=web.proxy)
    assert [each.headers.get("cookie") for each in web.log] == [None, f"id={SECRET}", None]
    assert "http://a.test/next;id=***: status 404" in caplog.text
    assert SECRET not in repr(results) + caplog.text


def test_setting_turns_off_the_cookies_that_sites_set_but_not_the_file(web):
    web.page("http://a.test/", headers={"Set-Cookie": f"id={SECRET}"})
    login = [Cookie("login", "1", "a.test", from_file=True)]
    results = get_all(["http://a.test/"] * 2, proxy=web.proxy, cookies=False, from_file=login)
    assert [each.headers["cookie"] for each in web.log] == ["login=1", "login=1"]
    assert SECRET not in repr(results)


FILE = (
    "# Netscape HTTP Cookie File\n\n"
    f"#HttpOnly_.a.test\tTRUE\t/\tTRUE\t4102444800\tlogin\t{SECRET}\n"
    "www.a.test\tFALSE\t/shop\tFALSE\t0\tcart\ttwo words\n"
    "www.a.test:8080\tFALSE\t/\tFALSE\t4102444800.25\tempty\t\n"
    "www.a.test\tFALSE\t/\tFALSE\t1000\texpired\t1\n"
    "# www.a.test\tFALSE\t/\tFALSE\t0\tcomment\t1\n"
)


def read(data):
    return read_cookie_file(io.BytesIO(data if isinstance(data, bytes) else data.encode()), "c.txt")


@pytest.mark.parametrize(
    "data",
    [
        FILE,
        FILE.replace("\n", "\r\n").encode("utf-8-sig"),
        FILE.encode("utf-16"),
        FILE.replace("\t", "    "),
        FILE.replace("\t\n", "\n")
        .replace("TRUE", "true")
        .removeprefix("# Netscape HTTP Cookie File"),
        FILE.replace("\t0\t", "\t\t"),
        FILE.replace("\t0\t", "\t-1\t"),
    ],
    ids=["curl", "notepad", "utf-16", "pasted", "edited", "no expiry", "negative expiry"],
)
def test_cookie_file_is_read_however_it_was_saved(data):
    jar = CookieJar(read(data))
    assert sent(jar) == f"cart=two words; login={SECRET}; empty="
    assert sent(jar, "https://a.test/") == f"login={SECRET}"
    assert sent(jar, "http://a.test/") == ""
    assert SECRET not in repr(read(data))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'[{{"name": "login", "value": "{SECRET}"}}]', "JSON; export"),
        (f"SQLite format 3\0{SECRET}", "a browser's database"),
        (f"Cookie: login={SECRET}", "line 1: expected a domain"),
        (f"{FILE}a,b\tTRUE\t/\tTRUE\t0\tk\t{SECRET}", "line 8: the first field"),
        (f"a.test\tTRUE\t/\tTRUE\t0\tk\t{SECRET}\x07", "line 1: the cookie"),
        ("# Netscape HTTP Cookie File\n", "holds no cookie"),
    ],
)
def test_bad_cookie_file_is_named_without_its_values(text, message):
    with pytest.raises(InputError, match=message) as caught:
        read(text)
    assert SECRET not in str(caught.value)


def test_file_of_expired_cookies_gets_a_warning(caplog):
    assert read("a.test\tFALSE\t/\tFALSE\t1000\tk\tv") == ()
    assert "every cookie has expired" in caplog.text
