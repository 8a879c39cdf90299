import pytest
from browser import chromium
from sdk_agents import http_client
from serving import on_a_port
from starlette.responses import HTMLResponse
from starlette.routing import Route

from memknack.connect.server import Part, build_app

HTML = {"accept": "text/html"}


@pytest.fixture
def secret(token):
    return token("ada", "shop")["x-memknack-token"]


@pytest.fixture
def browser(serve, secret):
    with http_client(base_url=serve(tokens=True).url, headers=HTML, follow_redirects=True) as client:
        yield client


def is_in(browser):
    return browser.get("/ui/memory").url.path == "/ui/memory"


def test_a_browser_signs_in_and_lands_where_it_was_going(browser, secret):
    form = browser.get("/ui/search?q=a+%26+b")
    assert form.url.path == "/ui/sign-in" and "unknown" in browser.post(form.url, data={"token": "wrong"}).text
    landed = browser.post(form.url, data={"token": f" {secret}\n"})
    assert landed.is_success and landed.url.path == "/ui/search" and landed.url.params["q"] == "a & b"
    cookie = landed.history[0].headers["set-cookie"].lower()
    assert secret not in cookie and "httponly" in cookie and "samesite=strict" in cookie and "secure" not in cookie
    assert "Signed in as <b>ada</b>" in browser.get("/ui/sign-in").text


def test_behind_tls_the_cookie_is_secure(browser, secret):
    behind = {"host": "memory.example.com", "origin": "https://memory.example.com"}
    answer = browser.post("/ui/sign-in", data={"token": secret}, headers=behind, follow_redirects=False)
    assert "Secure" in answer.headers["set-cookie"]


def test_the_cookie_opens_the_viewer_alone(browser, secret):
    browser.post("/ui/sign-in", data={"token": secret})
    assert is_in(browser)
    assert {browser.post(path).status_code for path in ("/mcp", "/hooks", "/outcomes", "/v1/messages")} == {401}


@pytest.mark.parametrize("how", ["signing out", "revoking", "time", "many more"])
def test_a_session_ends(browser, secret, tokens, monkeypatch, how):
    if how == "time":
        monkeypatch.setattr("memknack.connect.server.access.SESSION_SECONDS", 0)
    browser.post("/ui/sign-in", data={"token": secret})
    kept = dict(browser.cookies)
    if how == "signing out":
        browser.post("/ui/sign-out")
    elif how == "revoking":
        tokens.revoke("ada")
    for _ in range(20 * (how == "many more")):
        browser.cookies.clear()
        browser.post("/ui/sign-in", data={"token": secret}, follow_redirects=False)
    browser.cookies = kept
    assert kept and not is_in(browser)


def test_signing_in_leads_to_no_other_site(browser, secret):
    for wanted in ("//example.com", "/\\example.com", "https://example.com", "/\t/example.com", ""):
        answer = browser.post("/ui/sign-in", params={"next": wanted}, data={"token": secret}, follow_redirects=False)
        assert answer.headers["location"] == "/"


def test_another_page_cannot_sign_a_browser_in(browser, secret):
    assert (
        browser.post("/ui/sign-in", data={"token": secret}, headers={"origin": "http://127.0.0.1:1"}).status_code == 403
    )
    assert not is_in(browser)


def test_what_a_browser_changes_is_logged_under_its_token(serve, secret):
    server = serve(tokens=True)
    shop = server.memory.space.store.space("shop")
    shop.append("bank/lessons.md", "Deploys go through staging.")
    with http_client(base_url=server.url) as browser:
        browser.post("/ui/sign-in", data={"token": secret})
        browser.post("/ui/edit?id=1", data={"text": "Deploys go through review."})
        browser.post("/ui/pin?id=2&off=1")
    assert [event.author.actor for event in shop.events()] == ["user", "user+ada", "writer+ada"]


@pytest.mark.extras
@pytest.mark.sqlite
def test_another_port_cannot_use_a_signed_in_chromium(serve, secret):
    """Another port is the same site, so the browser does send it the cookie."""
    server = serve(tokens=True)
    shop = server.memory.space.store.space("shop")
    shop.append("notes.md", "Never feed the walrus.")
    html = (
        f'<iframe src="{server.url}/ui/search?q=feed"></iframe><form method=post action="{server.url}/ui/delete?id=1">'
    )
    other = build_app([Part([Route("/", lambda request: HTMLResponse(html))])])
    with on_a_port(other) as elsewhere, chromium() as browser:
        page = browser.new_page()
        page.goto(f"{server.url}/ui/entry?id=1")
        page.get_by_label("Token").fill(secret)
        page.keyboard.press("Enter")
        page.wait_for_url("**/ui/entry?id=1")
        assert "walrus" in page.content()
        before = shop.position

        page.goto(elsewhere)
        fetch = "url => fetch(url, {credentials: 'include'}).then(answer => answer.text(), () => 'blocked')"
        assert page.evaluate(fetch, f"{server.url}/ui/search?q=feed") == "blocked"
        assert "walrus" not in page.frames[1].content()
        with page.expect_response("**/ui/delete*") as posted:
            page.evaluate("document.forms[0].submit()")
        page.wait_for_url("**/ui/delete*")
        assert posted.value.status == 403 and "memknack_session" in posted.value.request.all_headers()["cookie"]
        assert shop.position == before

        page.goto(f"{server.url}/ui/memory")
        page.get_by_role("link", name="ada", exact=True).click()
        page.get_by_role("button", name="Sign out").click()
        page.get_by_role("button", name="Sign out").wait_for(state="detached")
        page.wait_for_load_state()
        page.goto(f"{server.url}/ui/memory")
        assert "/ui/sign-in" in page.url
