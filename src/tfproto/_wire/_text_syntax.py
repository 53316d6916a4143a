"""Rewrite the text that TensorFlow's C++ reads and writes as text that protobuf's Python parser reads alike."""

from __future__ import annotations

import re

from google.protobuf import text_encoding

_PIECE = re.compile(
    r"""\#[^\n]*
    | (?P<string> "[^"\\\n]*(?:\\[^\n][^"\\\n]*)*"? | '[^'\\\n]*(?:\\[^\n][^'\\\n]*)*'? )
    | (?P<marker> (?<!\S)(?:goo\.gle|go)/\w+ )  # C++ starts its debug strings so.
    | <<(?P<tag>\w+)[ \t\r]*\n (?P<block>.*?) (?:^(?P<end>(?P=tag))|\Z)  # As in api_def files.
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
# The escapes that Python reads differently. An escaped backslash is matched so that it starts no other.
_ESCAPE = re.compile(
    r"""\\(?: \\ | \? | (?P<octal>[4-7][0-7]{2}) | [xX](?P<hex>[0-9a-fA-F]{1,2})
    | (?P<unicode> u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}
        | u[0-9a-fA-F]{4} | U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4} )
    | (?P<invalid>[^0-7abfnrtv'"]) )""",
    re.VERBOSE,
)


def for_python(text: str) -> str:
    """Return equivalent text with the same line numbers. Raise ValueError for what C++ refuses."""
    return _PIECE.sub(_rewrite_piece, text)


def _rewrite_piece(match: re.Match[str]) -> str:
    try:
        if match["string"]:
            return _ESCAPE.sub(_rewrite_escape, match[0])
        if not match["tag"]:
            return ""
        if not match["end"]:
            raise ValueError(f"no line starts with {match['tag']} to end this block")
    except ValueError as error:
        line = match.string.count("\n", 0, match.start()) + 1
        raise ValueError(f"line {line}: {error}") from None
    lines = match["block"].replace("\r\n", "\n").removesuffix("\n")
    return f'"{_escaped(lines)}"' + "\n" * match[0].count("\n")


def _rewrite_escape(match: re.Match[str]) -> str:
    if match["invalid"]:
        raise ValueError(f"a backslash before {match['invalid']!r} is no escape; write a backslash as \\\\")
    if match["unicode"]:
        units = "".join(chr(int(unit[1:], 16)) for unit in match["unicode"].split("\\"))
        return _escaped(units.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass"))
    if match["hex"] or match["octal"]:
        byte = int(match["hex"], 16) if match["hex"] else int(match["octal"], 8) & 0xFF
        return f"\\{byte:03o}"
    return "\\077" if match[0] == "\\?" else "\\134"


def _escaped(text: str) -> str:
    return text_encoding.CEscape(text.encode(errors="surrogatepass"), False)
