"""Keep credentials out of logs, errors, params and files.

People paste passwords into URIs without encoding them, so a standard parser ends the password too early. Here the user
and password run to the last `@`, and a secret query value runs to the next `&name=`. In doubt, more is masked.
"""

import re
from typing import Any
from urllib.parse import quote, unquote

MASK = "***"

_SCHEME = r"[A-Za-z][\w+.:-]{0,60}://"
# A user name may hold `@`, as e-mail addresses do. With no password, a slash starts the path.
_USER_INFO = re.compile(rf"(?P<scheme>{_SCHEME})(?P<info>[^/:\[]*:.*|[^/]*)@", re.S)
_SECRET_WORDS = "pass|pwd|secret|token|key|sig|credential|auth|odbc_connect|dsn|conn_?str|connection_?string|options"
_PAIR = rf"[?&;][\w.-]{{0,40}}(?:{_SECRET_WORDS})[\w.-]{{0,40}}=|\b(?:password|pwd) ?= ?"
_SECRET_VALUE = re.compile(rf"(?P<name>{_PAIR})(?P<value>.*?)(?=&[\w.-]+=|\Z)", re.I | re.S)
_SECRET_OPTION = re.compile(r"(?:.*[_.-])?(?:password|passwd|pwd|secret|token|credentials?|(?:api|access|secret)_?key)")

# Within a sentence, a URI ends with its line, its quotes or the next URI.
_END = rf"$|\"[,}}\]]|\s\S?{_SCHEME}"
_INFO_IN_TEXT = re.compile(
    rf"://(?P<secret>[^\s/:\[]*:(?!\d{{0,5}}(?:/\S*)?[:.,)]?\s)(?:(?!{_END}).){{0,500}}|[^\s/:\[]*:(?:(?!{_END})\S)*|[^\s/\"]*)@",
    re.M,
)
_VALUE_IN_TEXT = re.compile(rf"(?:{_PAIR})(?!\*\*\*)(?P<secret>.*?)(?=&[\w.-]+=|[:.,] | \(|{_END})", re.I | re.M)
_HEADER = re.compile(r"authorization['\"]?[:=] ?['\"]?(?:bearer|basic) (?P<secret>[\w.~+/=-]+)", re.I)


def redact_uri(uri: str) -> str:
    """Mask the user, the password and the secret query values of one whole URI."""
    return _masked(uri, _secret_spans(uri))


def redact(text: str, *uris: str) -> str:
    """Mask the secrets of every URI in `text`. Those of `uris` are also masked where a library quotes part of one."""
    for uri in uris:
        text = text.replace(uri, redact_uri(uri))
        for piece in sorted(_secret_pieces(uri), key=len, reverse=True):
            text = re.sub(rf"(?<![^\W_]){re.escape(piece)}(?![^\W_])", MASK, text)
    if re.match(_SCHEME, text) and ": " not in text and text.count("://") == 1:
        return redact_uri(text)
    patterns = _INFO_IN_TEXT, _VALUE_IN_TEXT, _HEADER
    return _masked(text, [found.span("secret") for pattern in patterns for found in pattern.finditer(text)])


def redact_values(value: Any) -> Any:
    """A copy of nested mappings and lists with every string masked, and options such as `api_key` masked whole."""
    if isinstance(value, str):
        return redact_uri(value) if re.match(_SCHEME, value) else redact(value)
    if isinstance(value, dict):
        return {
            key: MASK if isinstance(inner, str) and _SECRET_OPTION.fullmatch(str(key).lower()) else redact_values(inner)
            for key, inner in value.items()
        }
    return [redact_values(inner) for inner in value] if isinstance(value, list | tuple) else value


def with_encoded_password(uri: str) -> str:
    """The URI as a standard parser needs it, so that a password works as it was typed."""
    # An `@` in the query of `scheme://host:1234/path?name=value` belongs to that query.
    plain = re.match(rf"{_SCHEME}(?:[^/@]*@)?[\w.-]*(?::\d{{1,5}})?/[^?@]*\?[\w.-]+=", uri)
    if not (found := _USER_INFO.match(uri, 0, plain.end() if plain else len(uri))):
        return uri
    user, colon, password = found["info"].partition(":")
    return f"{found['scheme']}{quote(user, safe='%')}{colon}{quote(password, safe='%')}@{uri[found.end() :]}"


def _masked(text: str, spans: list[tuple[int, int]]) -> str:
    """Spans that overlap get one mask."""
    parts, shown_from = [], 0
    for start, end in sorted(spans):
        if start > shown_from:
            parts += [text[shown_from:start], MASK]
        shown_from = max(shown_from, end)
    return "".join(parts) + text[shown_from:]


def _secret_spans(uri: str) -> list[tuple[int, int]]:
    found = _USER_INFO.match(uri)
    values = [each.span("value") for each in _SECRET_VALUE.finditer(uri)]
    # In Azure's `abfs://container@account`, what stands in the user's place is no secret.
    if not found or (uri.startswith(("abfs", "wasb")) and ":" not in found["info"]):
        return values
    return [found.span("info"), *values]


def _secret_pieces(uri: str) -> set[str]:
    secrets = [uri[start:end].split(":", 1)[-1] for start, end in _secret_spans(uri)]
    forms = {form for secret in secrets for form in (secret, unquote(secret), quote(secret, safe="%"))}
    return {piece for form in forms for piece in (form, *re.split(r"[@#?/:;=&\s]", form)) if len(piece) > 2} - {MASK}
