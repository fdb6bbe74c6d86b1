"""Edits that turn a sound file into a nearly sound one."""

import re

from hypothesis import strategies as st

_NUMBER = re.compile(rb"-?\d+(?:\.\d+)?")
_WORD = re.compile(rb'[^\s"<>/,:=\[\]{}]+')
_VALUE = re.compile(rb'"[^"\n]*"(?!:)|\[[^][]*\]|\{[^{}]*\}|-?\d+(?:\.\d+)?|true|false|null')
_LINE = re.compile(rb"[^\n]*\n|\{[^{}]*\},|<(\w+)>.*?</\1>")
_BYTE = re.compile(rb".", re.DOTALL)

NUMBERS = [*b"0 -1 1 2 7 0.5 -0.0 1e-320 999999999 4294967296 1e19 1e308 -1e308 1e999 nan inf NaN 1,5 0x10".split()]
NUMBERS += [b"9" * 19, b"9" * 400, b"9" * 5000, "²".encode(), "٣".encode()]
WORDS = [b"", b" ", b".", b"..", b"../x", b"/", b"(", b"*", b"%s", b"{0}", b"background", b"train", b"wbc", b"a" * 300]
WORDS += [b"\\u0000", b"\\ud800", b"\\n", b"\0", b"\xff", "é😀".encode(), b"a.toml", b"\\u0000.toml", b"a.b", b"a:b"]
VALUES = [*b'null true [] {} [[]] [null] {"a":1} {a=1} "" "1" "nan" 2020-13-45 2020-01-01 !!set *a &a'.split()]
VALUES += [b"[" * depth + b"]" * depth for depth in (90, 600, 3000)]
BYTES = [*(bytes([each]) for each in b"\0\1\2\3\4\x08\x10\x7f\x80\xff\n\r\"',;\t#&<"), b"\xff" * 4, b"\0" * 4]

_EDITS = [
    (_NUMBER, NUMBERS),
    (_NUMBER, NUMBERS),
    (_WORD, WORDS),
    (_VALUE, VALUES + NUMBERS),
    (_LINE, [lambda line: b"", lambda line: 2 * line]),
]
_BYTE_EDITS = [(_BYTE, BYTES), (_BYTE, [lambda byte, bit=bit: bytes([byte[0] ^ 1 << bit]) for bit in range(8)])]

# Uniform draws: hypothesis's own favour small numbers, and so the start of a file.
chances = st.randoms(use_true_random=True)


def mutate(content, chance):
    """One to three edits, and now and then a cut. In a binary file most fall near the ends, where its headers are."""
    is_text = b"\0" not in content
    for _ in range(chance.choice([1, 1, 1, 2, 3])):
        pattern, changes = chance.choice(_EDITS * 2 + _BYTE_EDITS if is_text else _BYTE_EDITS)
        start = chance.randrange(len(content) + 1)
        if not is_text and chance.random() < 0.7:
            start = chance.choice([start % 300, max(0, len(content) - 1 - start % 600)])
        if found := pattern.search(content, start):
            change = chance.choice(changes)
            new = change(found[0]) if callable(change) else change
            content = content[: found.start()] + new + content[found.end() if is_text else found.start() + len(new) :]
    return content[: chance.randrange(len(content) + 1)] if chance.random() < 0.04 else content
