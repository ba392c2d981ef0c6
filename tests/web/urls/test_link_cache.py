from sparkcrawl.web.urls.policy import MAX_ENTRIES, LinkCache


def test_links_and_places_are_kept_until_the_cache_is_full():
    cache = LinkCache()
    cache.add(cache.of("first"), "href", "target")
    for number in range(MAX_ENTRIES - 2):
        cache.of(str(number))
    assert cache.of("first") == {"href": "target"}
    cache.add(cache.of("first"), "another", "target")
    assert cache.of("first") == {}
