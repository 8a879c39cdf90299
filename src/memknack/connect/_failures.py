"""An agent goes on whatever fails beside it, so such a failure is logged and not raised."""

import logging

from memknack.memory import redact

_log = logging.getLogger("memknack")


def log_failure(effect: str, error: Exception) -> None:
    _log.warning("memknack: %s: %s", effect, redact(str(error) or repr(error)))
