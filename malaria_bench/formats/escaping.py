"""Keeps users' text as text, in each language that we write."""

import re

_NO_BREAK = "\N{NO-BREAK SPACE}"
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|~$&#!@]|:(?=//|\w+:)|(?<=www)\.", re.IGNORECASE)
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # after a line's `\\`, these would be its arguments
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "→": r"$\rightarrow$",
        "†": r"\dag{}",
        "²": r"\textsuperscript{2}",
        "−": "$-$",
        "–": r"\textendash{}",
        "`": r"\textasciigrave{}",
        _NO_BREAK: "~",
    }
)


def plain(text: str) -> str:
    """One line, with nothing that a terminal would obey."""
    return "".join(each if each.isprintable() or each == _NO_BREAK else " " for each in text)


def for_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", plain(text))


def for_latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", plain(text).translate(_LATEX))  # two hyphens would join as a dash


def for_figure(text: str) -> str:
    return plain(text).replace("$", r"\$")


def for_file_name(text: str) -> str:
    """Readable and safe on every system, but not unique."""
    return re.sub("[^a-z0-9]+", "-", text.lower())[:40].strip("-") or "unnamed"
