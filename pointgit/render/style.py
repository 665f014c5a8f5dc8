"""Colour text where the reader has colour, and word counts and states alike everywhere."""

from typing import Literal, NamedTuple

Tone = Literal["id", "ref", "good", "warning", "bad", "strong", "faint"]

_CODES: dict[Tone, int] = {"id": 33, "ref": 36, "good": 32, "warning": 35, "bad": 31, "strong": 1, "faint": 2}


class Style(NamedTuple):
    colour: bool = False

    def __call__(self, tone: Tone, text: str) -> str:
        return f"\x1b[{_CODES[tone]}m{text}\x1b[0m" if self.colour and text else text


PLAIN = Style()


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def published_or_local(published: bool) -> str:
    return "published" if published else "local"
