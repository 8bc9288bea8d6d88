"""Takes passwords, tokens and keys out of command lines and URLs."""

from __future__ import annotations

import re
from collections.abc import Sequence

MASK = "***"
_LONGEST_SECRET = 8192
_SPACE = r"(?:\0|\x20)"

# The patterns are compiled only when needed, since every job's start passes through here.
_PASSWORD = r"(?i:passw(or)?d|passphrase|secret(?!ar))|(^|[-_.])(?i:pass|pw|pwd)$|^[A-Z_]+PASS$"
_KEY = (
    r"(?i:token|credentials?|authorization|(api|access|secret|private)[-_]?keys?)$|[a-z]Key$"
    r"|(^|[-_.])(?i:key|auth|sig|signature|cookie|pat)$|(^|_)(TOKEN|KEY)_"
)
_NOT_ITSELF = r"(?i)[-_.](file|path|dir|name|stdin)$"  # these hold a secret's place or name
_VALUE = r"""(?:"[^"\0]*"?|'[^'\0]*'?|[^\s\0"'%s]+)"""
# NAME=value, ?name=value, "name": "value", a header, or an option and its value within one word.
_NAME = (
    r"""(?<![\w.-])([\w.-]{2,80})(?:["']?[ \t]*[=:][ \t]*|[ \t]+)(?:(?i:bearer|basic|token) +)?"""
)
_PLAIN_VALUE, _VALUE_IN_URL = _VALUE % "", _VALUE % "&#"
# In each, the first group stays and the rest is secret.
_SHAPES = (
    r"(://[^/\s\0:]*:)(?!\d*(?:/|[\s\0]|$))[^\s\0]+(?=@)",
    r"((?i:authorization|cookie): *)[^\0\"'\n]+",
    r"(://)[^/\s\0:@]{16,}(?=@)",
    r"(\b[Bb]earer +)[\w.~+/=-]{8,}",
    r"(hooks\.slack\.com/services/)[\w/]+",
    r"()\b(?:gh[pousr]_|github_pat_|glpat-|hf_(?=[A-Za-z0-9]{20})|sk-|xox[a-z]-)[\w-]{16,}",
    r"()\b(?:A[KS]IA[A-Z0-9]{16}|AIza[\w-]{30,}|eyJ[\w-]{8,}\.[\w-]+\.[\w-]+)",
    r"(\bwandb[ \0]login[ \0](?:--[\w-]+[ \0])*)\w{20,}",
    r"(\bset[ \0][\w.-]*(?:secret|token|password)\w*[ \0])[^\s\0]+",
)
# Programs that take a password after a short option, or within a login. A space is a word's end.
_PROGRAMS = {
    "curl": r"(?:-\w*u ?|--user(?: |=))[\"']?[^\s\0:]*:",
    r"(?:mysql|mariadb)[\w-]*|7z[ar]?|rar": r"-p",
    r"sshpass|mongo\w*|(?:docker|podman|registry|skopeo|helm) login": r"-p ?",
    "sqlcmd|unzip|zip": r"-P ?",
    "redis-cli": r"-a ?",
    "openssl": r"-k ",
    "lftp": r"-u ?[^\s\0,]*,",
    "smbclient": r"-U ?[^\s\0%]*%",
    "sqlplus": r"\w+/",
}
# Nearly every command line has none of these, and is passed over at once.
_HINT = re.compile(
    r"(?i)pass|pw|secret|token|cred|auth|key|sig|cookie|pat\b|@|bearer|slack|login|curl|sql|maria"
    r"|gh._|_pat_|glpat|hf_|sk-|xox|A[KS]IA|AIza|eyJ|7z|rar\b|mongo|zip|redis|openssl|lftp|smbc"
)


def masked_text(text: str) -> str:
    if not _HINT.search(text):
        return text
    for shape in _SHAPES:
        text = re.sub(shape, rf"\1{MASK}", text)
    for program, option in _PROGRAMS.items():
        lead = rf"(?<![\w.-])(?:{program})(?= )(?:(?! [;|&]).){{0,2000}}? {option}"
        text = re.sub(rf"({lead.replace(' ', _SPACE)})[^\s\0\"']+", rf"\1{MASK}", text)
    parts, done = [], 0
    for found in re.finditer(_NAME, text):
        name, start = found[1], found.end()
        is_assigned = any(sign in text[found.end(1) : start] for sign in "=:")
        if start < done or not (is_assigned or name.startswith("-")):
            continue
        in_url = text[max(found.start() - 1, 0) : found.start()] in ("?", "&")
        value = re.compile(_VALUE_IN_URL if in_url else _PLAIN_VALUE).match(text, start)
        if value and _is_secret(name, value[0], is_assigned):
            parts += [text[done:start], MASK]
            done = value.end()
    return "".join(parts) + text[done:]


def masked_words(words: Sequence[str]) -> list[str]:
    """Masks a command's words. A secret that is a whole word is masked even if it has spaces."""
    if not _HINT.search(" ".join(words)):
        return list(words)
    masked = []
    for before, word in zip(["", *words], words, strict=False):
        name, equals, value = word.partition("=")
        if re.fullmatch(r"-[\w.-]+", before) and _is_secret(before, word, is_assigned=False):
            word = MASK
        elif (
            equals and re.fullmatch(r"[\w.-]+", name) and _is_secret(name, value, is_assigned=True)
        ):
            word = f"{name}={MASK}"
        masked.append(word)
    # A short option's meaning depends on the program, so the words are also masked together.
    # NUL joins them, since no word can hold one.
    return masked_text("\0".join(masked)).split("\0")


def masked_line(words: Sequence[str], length: int) -> str:
    """The start of a command line. It is cut only afterwards, or half a secret would remain."""
    start = [word[:_LONGEST_SECRET] for word in words[: length // 2]]
    return " ".join(masked_words(start))[:length]


def _is_secret(name: str, value: str, is_assigned: bool) -> bool:
    is_an_option = value.startswith("--") and not is_assigned
    if not value or is_an_option or value.startswith("//") or re.search(_NOT_ITSELF, name):
        return False
    # As in `sort --key 2` and `--use-token -v`.
    is_plain = (value.isdecimal() and len(value) < 6) or (value[0] == "-" and len(value) < 3)
    return bool(re.search(_PASSWORD, name) or (re.search(_KEY, name) and not is_plain))
