import pickle

import pytest

from sparkcrawl.config import Urls
from sparkcrawl.web.urls.policy import UrlPolicy

PAGE = "http://a.test/app#/start"
ROUTING = pickle.loads(pickle.dumps(UrlPolicy(Urls(exclude=("#/admin",)), hash_routes=True)))


@pytest.mark.parametrize(
    ("fragment", "route"),
    [
        ("#/guide", "#/guide"),
        ("#!/%7eé x", "#!/~%C3%A9%20x"),
        ("#/guide#setup", "#/guide"),
        ("#/guide?id=setup", "#/guide"),
        ("#/item?id=7", "#/item?id=7"),
        ("#/item?id=a&tab=2", "#/item?id=a&tab=2"),
        *((fragment, "") for fragment in ("#/", "#!", "#!/", "#/?id=intro", "#top", "#a#/b")),
    ],
)
def test_a_route_is_part_of_the_url_only_when_asked(fragment, route):
    for address in ("", "app", "/app", "http://a.test/app"):
        assert ROUTING.resolver(PAGE)(address + fragment).url == f"http://a.test/app{route}"
        assert UrlPolicy(Urls()).resolver(PAGE)(address + fragment).url == "http://a.test/app"


def test_patterns_see_the_route():
    assert ROUTING.check("#/admin", PAGE).rejected == "excluded"
