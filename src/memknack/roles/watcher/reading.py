"""What the watcher makes of a turn: its lines, who really spoke, and what its calls came to."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from memknack.episodes.texts import storable
from memknack.episodes.transcripts import ACT, Call, Turn, looks_failed
from memknack.memory.words import STOP_WORDS, terms
from memknack.roles.bank.actions import verb_of

WIDTH, INSTRUCTIONS_WIDTH = 4000, 16_000
MOST_CALLS = 50
_ACTION_CHARS, _OUTCOME_CHARS = 120, 160
_MARGIN = 200  # a cut is made after redaction, so that half a secret does not slip through

# A host may put text of its own, or a reminder of ours, into the user's message.
_NOT_THE_USERS = re.compile(r"<((?:system-)?reminder)\b.*?(?:</\1>|\Z)", re.DOTALL)
# An agent with no tool calling gets its tools' output as the user's message.
_OUTPUT = re.compile(
    r"\s*(?:<(?:returncode|output|tool_response|tool_result|[\w-]*std(?:out|err))>"
    r"|(?:observation|(?:new |current )?terminal (?:output|state)|(?:tool|api|command) (?:output|result))\s*:)",
    re.IGNORECASE,
)
_SPEAKERS = {"tool": "output", "system": "notice"}  # the instructions are kept apart, so this is a later message
_FENCED = re.compile(r"```\w*\n(.*?)```", re.DOTALL)
_ERROR_LINES = (  # the error's own line, or else one that speaks of it
    re.compile(r"(?:error|exception|fatal)(?:\[\w+\])?: \S", re.IGNORECASE),
    re.compile(r"error|exception|fail|fatal|denied|not found|no such|invalid|cannot", re.IGNORECASE),
)
_MARKUP = re.compile(r"</?(?:returncode|output|tool_use_error|exception)>")
_ENDING = re.compile(r"(?<=[a-z]{3})(?:(?<=el)l(?:ations?|ed|ing)|ations?|ing|ie[ds]|ed|es|e|y|(?<!s)s)$")


@dataclass(frozen=True, slots=True)
class Attempt:
    call: str  # a key that is the same for the same call
    action: str
    outcome: str
    failed: bool
    result: str  # a digest: of the whole result, or for a failure of the tool and the error, without its numbers

    @property
    def key(self) -> str:
        """A call has one failure, its latest, and any number of results: what `ls` gives depends on where it is run."""
        return self.call if self.failed else f"a{digest(self.call, self.result)[:6]}"


def digest(*texts: str) -> str:
    return hashlib.blake2s("\0".join(texts).encode(errors="replace"), digest_size=4).hexdigest()


def fingerprint(turn: Turn) -> str:
    """Results are left out, since hosts trim the old ones."""
    return digest(turn.source, turn.text, *(f"{call.id} {call}" for call in turn.calls))


def cut(text: str, width: int) -> str:
    """On one line, so that it cannot pass for another speaker's. An error tends to stand at the end."""
    if len(text) > width + 2 * _MARGIN:
        text = f"{text[: width * 2 // 3 + _MARGIN]}\n{text[-(width // 3 + _MARGIN) :]}"
    elif len(line := _line(text)) <= width:
        return line
    line = _line(text)
    return line if len(line) <= width else f"{line[: width * 2 // 3]} […] {line[-(width // 3) :]}"


def _line(text: str) -> str:
    return " ".join(storable(text, True).replace("\0", " ").split())


def as_meant(turn: Turn) -> Turn:
    if turn.source != "user":
        return turn
    if _OUTPUT.match(turn.text):
        return replace(turn, source="tool")
    return replace(turn, text=_NOT_THE_USERS.sub("", turn.text))


def with_written_calls(turn: Turn, following: Turn | None) -> Turn | None:
    """An agent's turn whose command stands in a code block, joined to the output that follows. Otherwise None."""
    if turn.source != "agent" or turn.calls or following is None or following.source != "tool":
        return None
    if not (block := _FENCED.search(turn.text)):
        return None
    return replace(turn, calls=(Call(ACT, {"action": block[1]}, following.text, looks_failed(following.text)),))


def lines(turn: Turn) -> Iterator[str]:
    if turn.text.strip():
        yield f"{_SPEAKERS.get(turn.source, turn.source)}: {cut(turn.text, WIDTH)}"
    for call in turn.calls[:MOST_CALLS]:
        yield f"action: {cut(_spelled(call), WIDTH)}"
        if call.result or call.failed:
            yield f"{'FAILED' if call.failed else 'output'}: {cut(call.result or '', WIDTH)}"


def attempts(turn: Turn) -> Iterator[Attempt]:
    for call in turn.calls[:MOST_CALLS]:
        if call.result or call.failed:  # a call that returns nothing, as thinking aloud does, teaches nothing
            spelled, result = _spelled(call), call.result or ""
            action = cut(spelled, _ACTION_CHARS)
            outcome = cut(_error(result) if call.failed else result, _OUTCOME_CHARS)
            # A bare exit code, as of a search with no match, does not show that two calls failed alike.
            tool = verb_of(action) if _ERROR_LINES[-1].search(outcome) else spelled
            same = digest(tool, re.sub(r"\b\d+\b", "", outcome)) if call.failed else digest(result)
            yield Attempt(f"a{digest(spelled)[:6]}", action, outcome, call.failed, same)


def stem(word: str) -> str:
    return _ENDING.sub("", word)


@lru_cache(maxsize=4096)
def stems(text: str) -> frozenset[str]:
    return frozenset(stem(term) for term in terms(text) if term not in STOP_WORDS and "·" not in term)


def _spelled(call: Call) -> str:
    """A shell call is known by its command, since the description beside it changes from one try to the next."""
    names = ("action",) if call.name == ACT else () if "path" in call.arguments else ("command", "cmd")
    command = next((call.arguments[name] for name in names if name in call.arguments), None)
    if isinstance(command, list):
        return " ".join(map(str, command))
    return command.strip() if isinstance(command, str) and command.strip() else str(call)


def _error(result: str) -> str:
    """The last line that names an error: a traceback ends with its cause."""
    result = _MARKUP.sub(" ", result[-20_000:])
    found = (line for pattern in _ERROR_LINES for line in reversed(result.splitlines()) if pattern.search(line))
    return next(found, result)
