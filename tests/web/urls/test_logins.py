"""Logout and action links, where a login is sent."""

import pytest

from sparkcrawl.web.http.cookies import Cookie
from sparkcrawl.web.urls.logins import is_action
from sparkcrawl.web.urls.normalize import parse
from tests.support.fetching import cached_robots, fetch

ACTIONS = """/logout /logout/ /Account/LogOff /users/sign_out /auth/sign-out?next=/ /logout.php
    /wiki/logout.action /wiki/Special:UserLogout /index.php?title=Special:UserLogout /?logout
    /wp-login.php?action=logout /ucp.php?mode=logout /index.php?route=account/logout /abmelden
    /logout;jsessionid=1 /session/destroy /account/delete /item/7/delete?token=1 /item/7/delete
    /posts/delete/7 /delete.php?id=7 /delete_comment?comment_id=3 /admin?action=delete&id=7
    /list?remove=7 /unsubscribe?email=a /post/7/like /vote?id=7&auth=x /orders/12/cancel
    /x?_wpnonce=1 /x?csrf_token=1 /shop?add-to-cart=7 /cart/add?id=7 /docs/7/delete?token=1"""
PAGES = """/ /docs/logout /docs/api/auth/logout.html /wiki/Logout /blog/how-to-logout /tags/logout
    /search?q=logout /?s=delete /sql/delete /sql-delete.html /docs/16/delete /tag/delete/2
    /2024/05/delete /logout-button-design /logout/explained /questions/7/how-to-delete-a-file
    /item/7 /item/7/edit /items?token=abc /items?page_token=abc /files/a.pdf?token=1 /vote/2024
    /index.php?action=view&id=7 /list?deleted=1 /list?remove=0 /follow /cart /blogout /catalogoff
    /wiki/Delete /man/3/remove.html /python/3/library/del /about/cancel"""
URLS = ["http://a.test/logout", "http://a.test/page"]
COOKIE = {"cookies": (Cookie("sid", "secret", "a.test", from_file=True),)}


def test_actions_are_told_from_pages():
    def found(paths):
        return [path for path in paths.split() if is_action(parse(f"http://a.test{path}"))]

    assert (found(ACTIONS), found(PAGES)) == (ACTIONS.split(), [])


@pytest.mark.parametrize(
    ("job", "headers"),
    [(COOKIE, {}), ({}, {"Authorization": "Bearer 1"}), ({}, {"X-Api-Key": "1"})],
)
def test_action_is_denied_where_a_login_is_sent(web, job, headers):
    result = fetch(URLS, job, proxy=web.proxy, headers={"a.test": headers})
    assert result.outcomes == [("denied", "action_link"), ("gone", "http_404")]
    assert web.paths() == ["/page"]


def test_action_is_an_ordinary_url_without_a_login(web):
    web.reply("http://b.test/robots.txt", 404, {"Set-Cookie": "visitor=1"})
    headers = {"b.test": {"Accept-Language": "de", "User-Agent": "bot"}}
    fetch(["http://b.test/logout"], COOKIE, proxy=web.proxy, headers=headers)
    assert web.paths() == ["/logout"]


def test_redirect_to_an_action_is_not_followed(web):
    web.reply("http://a.test/page", 302, {"Location": "/logout", "Set-Cookie": "a=1"})
    result = fetch([cached_robots("a.test"), URLS[1]], COOKIE, proxy=web.proxy)
    assert (result.outcomes, web.paths()) == ([("redir_temp", "http_302")], ["/page"])


def test_robots_redirect_to_an_action_leads_nowhere(web):
    web.redirect("http://a.test/robots.txt", "/logout")
    fetch(URLS[1:], COOKIE, proxy=web.proxy)
    assert web.paths() == ["/page"]
