"""The page at which a browser trades a token for a cookie."""

import re
from html import escape
from urllib.parse import parse_qs

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from memknack.connect.server.access import COOKIE, SESSION_SECONDS, Door, Needs
from memknack.connect.server.answers import read_body
from memknack.connect.server.app import SIGN_IN, Part

_SIGN_OUT = "/ui/sign-out"
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")  # a browser reads //host and /\host as another site
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'"
_HEADERS = {
    "content-security-policy": _POLICY,
    "cache-control": "no-store",
    "referrer-policy": "same-origin",
}
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>Sign in · memknack</title>
<style>
:root {{ color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }}
main {{ max-width: 26rem; margin: 15vh auto; padding: 0 1rem }}
input, button {{ font: inherit; padding: .5rem .75rem; margin: .25rem 0 .75rem; box-sizing: border-box }}
input {{ width: 100% }}
[role=alert] {{ color: light-dark(#b3261e, #f2b8b5) }}
</style>
<main><h1>memknack</h1>{notice}
<form method="post"><label>Token <input name="token" type="password" required autofocus></label>
<button>Sign in</button></form>
<p>Whoever runs this server can make you one, with <code>memknack&nbsp;token&nbsp;create</code>.</main></html>"""
_SIGNED_IN = """<form method="post" action="{action}">
<p>Signed in as <b>{name}</b>. <a href="/">Open the viewer</a></p>
<button>Sign out</button></form>"""


def signing_in(door: Door) -> Part:
    async def page(request: Request) -> Response:
        grant = await door.signed_in(request)
        return _page(_SIGNED_IN.format(action=_SIGN_OUT, name=escape(grant.token or "")) if grant else "")

    async def sign_in(request: Request) -> Response:
        form = parse_qs((await read_body(request, most=1000)).decode(errors="replace"))
        if not (cookie := await door.sign_in(form.get("token", [""])[0].strip())):
            return _page('<p role="alert">That token is unknown, revoked or expired.</p>', 403)
        door.sign_out(request)
        wanted = request.query_params.get("next", "")
        answer = RedirectResponse(wanted if _OWN_PATH.fullmatch(wanted) else "/", 303)
        over_tls = request.headers.get("origin", "").startswith("https:")  # only the browser knows what is in front
        answer.set_cookie(COOKIE, cookie, SESSION_SECONDS, secure=over_tls, httponly=True, samesite="strict")
        return answer

    async def sign_out(request: Request) -> Response:
        door.sign_out(request)
        answer = RedirectResponse(SIGN_IN, 303)
        answer.delete_cookie(COOKIE)
        return answer

    posts = [Route(path, action, methods=["POST"]) for path, action in ((SIGN_IN, sign_in), (_SIGN_OUT, sign_out))]
    return Part([Route(SIGN_IN, page), *posts], needs=Needs.NOTHING)


def _page(notice: str, status: int = 200) -> Response:
    return HTMLResponse(_PAGE.format(notice=notice), status, _HEADERS)
