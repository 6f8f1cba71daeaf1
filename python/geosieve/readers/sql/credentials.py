"""Finds the passwords in a connection string, and removes them from text."""

import re
from collections.abc import Iterable
from urllib.parse import unquote, unquote_plus

# `pathlib` reduces the two slashes of a URL to one. A scheme has at least two letters, unlike a Windows drive.
_URL_START = re.compile(r"\s*(?:jdbc:)?[A-Za-z][\w+.-]+:[/\\]")
_URL_PASSWORD = re.compile(r":[/\\]+[^:]*:(.+)@", re.DOTALL)
_PASSWORD_OPTION = re.compile(
    r"(?:password|passwd|pwd|secret|token)\s*=\s*('[^']*'|\{[^}]*\}|[^\s;&')]+)", re.IGNORECASE
)
_MASK = "***"


def is_connection_string(text: str) -> bool:
    """Return whether `text` is a URL, or holds a password option and so must never be echoed as a file name."""
    return bool(_URL_START.match(text) or _PASSWORD_OPTION.search(text))


def find_passwords(text: str) -> set[str]:
    """Return every password in a URL, a connection string or a query, as written and percent-decoded."""
    passwords = set(_URL_PASSWORD.findall(text))
    for decoded in {text, unquote(text), unquote_plus(text)}:
        passwords.update(value.strip("'{}") for value in _PASSWORD_OPTION.findall(decoded))
    return {form for password in passwords for form in (password, unquote(password)) if form}


def redact_passwords(text: str, passwords: Iterable[str]) -> str:
    """Replace each of `passwords` in `text` with asterisks."""
    for password in sorted(passwords, key=len, reverse=True):
        text = text.replace(password, _MASK)
    return text
