"""Where a store is: a file, or a PostgreSQL URL, whose password is never shown."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from memknack.memory.errors import StoreError

IN_MEMORY = ":memory:"

_SCHEME = re.compile(r"([A-Za-z][\w+.-]+):[/\\]")  # one slash, since pathlib drops the other
_KEYWORDS = re.compile(r"(?:^|\s)(?:password|dbname)\s*=")
_HOST = r"(?:\[[^\]@]*\]|[^:/?@,\[\s]*)(?::\d+)?"
_URL = re.compile(
    rf"""\w+://(?:(?P<user>[^:/?@]*)(?::(?P<password>[^/?]*))?@)?
         (?P<place>{_HOST}(?:,{_HOST})*(?:/[^?@]*)?)
         (?:\?(?P<query>\w+=[^&@]*(?:&\w+=[^&@]*)*))?""",
    re.VERBOSE,
)
_SCHEMA = re.compile(r"(?!pg_)[a-z_][a-z0-9_]{0,62}")
_SECRET_OPTION = re.compile(r"password|secret|_key$", re.IGNORECASE)
_PASSWORDS = re.compile(r"(?i)(postgres[\w+]*:/+[^\s:/@]*):\S*(?=@)|\b\w*password=[^\s&]*")


class Url:
    """A store in PostgreSQL. As text it is the URL without its secrets."""

    __slots__ = ("_shown", "libpq", "schema", "secrets")

    def __init__(self, text: str) -> None:
        # Where the form is unclear, any part could be the password, so none is repeated.
        if not (parts := _URL.fullmatch(text)):
            raise StoreError(
                "The store's URL does not have the form postgresql://user:password@host:port/database?option=value. "
                "Within a part, write @ as %40, / as %2F, ? as %3F and & as %26."
            )
        options = dict(pair.split("=", 1) for pair in parts["query"].split("&")) if parts["query"] else {}
        self.secrets = {"password": unquote(parts["password"])} if parts["password"] else {}
        self.secrets |= {name: unquote(options.pop(name)) for name in list(options) if _SECRET_OPTION.search(name)}
        start = f"postgresql://{parts['user'] + '@' if parts['user'] else ''}{parts['place']}"
        self._shown = _with_options(start, options)
        self.schema = options.pop("schema", "memknack")
        self.libpq = _with_options(start, options)
        if not _SCHEMA.fullmatch(self.schema):
            raise StoreError(
                "A schema's name is up to 63 small letters, digits and _, and starts with no digit or pg_."
            )

    def __str__(self) -> str:
        return self._shown

    def __repr__(self) -> str:
        return f"Url({self._shown!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Url) and self._shown == other._shown

    def __hash__(self) -> int:
        return hash(self._shown)


Location = Path | Url
Locatable = str | os.PathLike[str] | Url


def _with_options(start: str, options: dict[str, str]) -> str:
    return f"{start}?{'&'.join(map('='.join, options.items()))}" if options else start


def locate(given: Locatable) -> Location:
    """What a user's name for a store means. A relative path stays relative."""
    if isinstance(given, Url):
        return given
    text = str(given).strip().removeprefix("\ufeff")
    if _KEYWORDS.search(text) and not _SCHEME.match(text):  # or a file would be made with the password in its name
        raise StoreError("A store in PostgreSQL is named by a URL, such as postgresql://user@host/database.")
    if not text:
        raise StoreError("The store's name is empty. Give a file, such as notes.db, or a postgresql:// URL.")
    if not (scheme := _SCHEME.match(text)):
        return expanded(given)
    if scheme[1].lower() not in ("postgresql", "postgres"):
        raise StoreError(f"A store is a file, such as notes.db, or a postgresql:// URL, and not {scheme[1]}://...")
    if not isinstance(given, str):
        raise StoreError("Give a postgresql:// URL as a string. A Path drops one of its slashes.")
    return Url(text)


def expanded(path: str | os.PathLike[str]) -> Path:
    """With a leading ~ as the home folder. `Path.expanduser` would raise for a name like ~$draft.json."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def absolute(location: Location) -> Location:
    return location if isinstance(location, Url) else location.absolute()


def without_passwords(message: str) -> str:
    """For a message that may repeat what a user typed, such as a URL where none belongs."""
    return _PASSWORDS.sub(lambda found: found[1] or "password=...", message)
