import pyarrow as pa
import pytest

from sparkcrawl.config import Urls
from sparkcrawl.web.urls.batch import check_batch
from sparkcrawl.web.urls.policy import UrlPolicy

HEX = "9f86d081884c7d659a2feaa0c55ad015"
ASP = "lit3py55t21z5v55vlm25s55"
POLICY = UrlPolicy(Urls())


def spellings(path, policy=POLICY):
    """The path as a seed, a link and a row of a batch: each takes its own shortcut."""
    url = f"http://a.test{path}"
    found = {policy.check(url).url, policy.resolver("http://a.test/x/y")(path).url}
    found.update(check_batch(pa.array([url]), policy, policy.check)["url"].to_pylist())
    return {url.removeprefix("http://a.test") for url in found}


@pytest.mark.parametrize(
    ("written", "normal"),
    [
        (f"/?a=1&session_id={HEX}&b=2", "/?a=1&b=2"),
        ("/?Session-Id=123-4567890-1234567", "/"),
        (f"/?shop_sessid={HEX}", "/"),
        (f"/?SessionID={HEX}", "/"),
        ("/?sessionid=k3j9x0q2m7ab", "/"),
        ("/?sessionid=3f2504e0-4f89-11d3-9a0c-030582330100", "/"),
        (f"/cart/sessionid/{HEX}", "/cart"),
        ("/?osCsid=ab12&zenid=cd34", "/"),
        (f"/thread?s={HEX}&t=7", "/thread?t=7"),
        (f"/?ci_session={HEX}", "/"),
        (f"/?PHPSESSID={HEX};topic=7", "/?topic=7"),
        (f"/?topic=7;jsessionid={HEX}", "/?topic=7"),
        (f"/(S({ASP}))/rooms.aspx", "/rooms.aspx"),
        (f"/app/(X(1)A(a-b_c)S({ASP}))/rooms.aspx?n=1", "/app/rooms.aspx?n=1"),
        (f"/({ASP})/(S({ASP}))", "/"),
        (f"/cart;sid={HEX};step=2", "/cart;step=2"),
        (f"/product/7/osCsid/{HEX}", "/product/7"),
    ],
)
def test_session_ids_go(written, normal):
    assert spellings(written) == {normal}
    assert spellings(written, UrlPolicy(Urls(drop_session_ids=False))) == {written}


@pytest.mark.parametrize(
    "path",
    [
        *("/?s=boats", f"/?s={HEX}0", f"/?hash={HEX}", f"/?news={HEX}", f"/commit/{HEX}"),
        *("/talk?session_id=42", "/talk?session=keynote", "/?a=1;b=2", "/list;page=2"),
        *(
            "/talk.asp?SessionID=101",
            "/talk;sessionid=102",
            "/?sessionId=BRK2301",
            "/?sessionid=A1",
        ),
        *("/?session_id=registration", "/?sessionid=202401150930", "/?sessid=openingkeynote2024"),
        *("/wiki/Mercury_(planet)", "/wiki/(F(x))/graph", "/app/(aside:chat)"),
    ],
)
def test_what_only_resembles_a_session_id_stays(path):
    assert spellings(path) == {path}
