"""Wording helpers, and guards for text that comes from a package."""

import re
from collections.abc import Iterable

# Control characters, bidirectional overrides, lone surrogates and non-characters.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")
_URL_SECRETS = re.compile(
    r"((?:[?&][\w.-]{0,40}?(?:token|key|secret|password|signature|sig|credential)=)|(?<=/t/))[^&/\s'\"]+", re.IGNORECASE
)


def printable(text: str) -> str:
    """One line that cannot move a cursor, colour a terminal or break an XML file."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def redact(text: str) -> str:
    """Mask user names, passwords and tokens in every URL of the text."""
    text = _URL_CREDENTIALS.sub("****@", text)
    return re.sub(r"https?://\S+", lambda url: _URL_SECRETS.sub(r"\1****", url[0]), text)


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listing(items: Iterable[str], limit: int = 4) -> str:
    """`a, b, c and 2 more`."""
    words = list(items)
    if len(words) <= limit + 1:
        return ", ".join(words)
    return f"{', '.join(words[:limit])} and {len(words) - limit:,} more"


def suggestion(word: str, known: Iterable[str]) -> str:
    """`; did you mean X?`, or nothing when no known word is near."""
    import difflib

    nearest = difflib.get_close_matches(word, list(known), n=1, cutoff=0.55)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""


def last_lines(output: str, limit: int = 20) -> str:
    lines = [line.rstrip()[:400] for line in output.splitlines() if line.strip()]
    return "\n".join(lines[-limit:])
