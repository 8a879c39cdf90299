"""The server behind `memknack serve`: parts that bring routes, behind a door that every request must pass.

    def notes(conversations) -> Part:                       # a part is Starlette routes, and perhaps a lifespan
        async def add(request):
            payload = await read_object(request, most=1 << 20)
            ...                                             # in request.state.space, by request.state.grant
        return Part([Route("/notes", add, methods=["POST"])], needs=Needs.WRITING)

    app = build_app([notes(conversations)], door)           # with no door, for the local user alone
    run(app, listen(port), ready)                           # until a signal

No other web page can drive any part. One that does not say what it `needs` takes only a token that may do everything.
`parts.all_parts` lists what `memknack serve` serves; a new part is one more line there. A route may raise
`HTTPException` or `MemknackError`, and the client gets the message as JSON. Routes share one event loop with the
proxy's streams, so they must not wait for the store on it: `connect.live` has a thread of its own for that.
"""

from memknack.errors import MissingExtra

try:
    from memknack.connect.server.access import Door, Needs
    from memknack.connect.server.app import Part, build_app
    from memknack.connect.server.running import listen, run, url_of
except ModuleNotFoundError as error:
    raise MissingExtra.needed_for("The server for the viewer and the proxy", "serve") from error

__all__ = ["Door", "Needs", "Part", "build_app", "listen", "run", "url_of"]
