"""The pages that show a space's memory."""

from itertools import islice
from typing import Any

from starlette.responses import Response

from memknack.audit import lineage
from memknack.audit.events import events_before
from memknack.audit.past import Past
from memknack.episodes.browsing import episode_in, episode_scores
from memknack.learn.stats import estimate_score
from memknack.memory import NotFound
from memknack.roles.bank import Bank
from memknack.ui.viewer.rendering import render
from memknack.ui.viewer.shown import Row, ShownEvent, ShownFile, measured
from memknack.ui.viewer.visit import Visit

PAGE = 50
_FILES_A_PAGE, _PREVIEW = 12, 5
_MOST_VERSIONS = _MOST_SOURCES = 12


def memory_page(visit: Visit, template: str, **values: Any) -> Response:
    """With the side bar, and word of the change that led here."""
    space, did = visit.space, visit.number("did", 0)
    done = space.event(did) if did else None
    return render(visit, template, files=space.files(), waiting=len(space.pending()), done=done, **values)


def browse(visit: Visit) -> Response:
    """One file, from its end, or the end of each file in a folder. `at` is a position in the log."""
    space, path, skip = visit.space, visit.text("file"), visit.number("skip", 0)
    space.files()  # so that what is due expires
    past = Past(space, visit.number("at", space.position))
    if path and not path.endswith("/"):
        if not (file := next((file for file in past.files if file.path == path), None)):
            raise NotFound(f"There is no file {path:.300}. If it was deleted, the log can bring it back.")
        return memory_page(visit, "file", file=ShownFile.of(space, past, file, PAGE, skip), skip=skip, size=PAGE)
    chosen = [file for file in past.files if file.path.startswith(path)]
    shown = [ShownFile.of(space, past, file, _PREVIEW) for file in chosen[skip : skip + _FILES_A_PAGE]]
    return memory_page(visit, "memory", shown=shown, total=len(chosen), skip=skip, size=_FILES_A_PAGE)


def search(visit: Visit) -> Response:
    space, query = visit.space, visit.text("q").strip()
    hits = space.search(query, PAGE, author=visit.author) if query else []
    found = space.lookup(hit.id for hit in hits)
    return memory_page(
        visit, "search", query=query, rows=measured(space, [Row(found[hit.id]) for hit in hits]), size=PAGE
    )


def entry(visit: Visit) -> Response:
    space = visit.space
    row = Row(entry := space.entry(visit.number("id")))
    earlier = list(islice(lineage.earlier_versions(space, entry), _MOST_VERSIONS))
    later = list(islice(lineage.later_versions(space, entry), _MOST_VERSIONS))
    sources = space.lookup([id for id in entry.sources if id != entry.replaces][:_MOST_SOURCES]).values()
    episodes = Bank(space).lessons([entry.id])[0].episodes if row.is_lesson else ()
    return memory_page(
        visit,
        "entry",
        row=row,
        versions=[Row(each) for each in (*reversed(later), entry, *earlier)],
        became=[Row(each) for each in lineage.successors(space, entry) if each not in later],
        sources=[Row(each) for each in sources],
        episodes=episodes,
        readers=[found for id in episodes[:_MOST_SOURCES] if (found := episode_in(space.store, space.name, id))],
        utilities=row.utilities(space),
    )


def uses(visit: Visit) -> Response:
    space, skip = visit.space, visit.number("skip", 0)
    found = lineage.uses(space, entry := space.entry(visit.number("id")))
    shown = [(use, episode_in(space.store, space.name, use.episode or "")) for use in found[skip : skip + PAGE]]
    read_in, others = {use.episode for use in found if use.episode}, episode_scores(space.store, space.name)
    own = [others.pop(id) for id in read_in if id in others]
    means = [estimate_score(scores) for scores in (own, list(others.values())) if own and scores]
    facts = {"found": found, "episodes": len(read_in), "means": means}
    return memory_page(visit, "uses", entry=entry, shown=shown, skip=skip, size=PAGE, **facts)


def log(visit: Visit) -> Response:
    space = visit.space
    events = events_before(space, visit.number("before", space.position + 1), PAGE + 1, not visit.text("reads"))
    shown = [ShownEvent.of(space, event) for event in events[:PAGE]]
    return memory_page(visit, "log", shown=shown, has_more=len(events) > PAGE)


def pending(visit: Visit) -> Response:
    return memory_page(visit, "pending", events=visit.space.pending()[:PAGE])
