"""Pick out what matters in a Point, and shorten talk by whole sentences.

Sentences are ranked by their place and by English cue words. In other languages the place alone decides.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, pairwise
from typing import Any, Literal, NamedTuple

from pointgit.model.dag import Point
from pointgit.model.events import Event, as_spoken, is_reply, is_request, repeats, stands_alone
from pointgit.model.links.edits import changed_files
from pointgit.model.recall.tokens import CUT
from pointgit.model.segment import text_of

Kind = Literal["request", "answer", "failure", "summary"]
Weight = Literal["", "vague", "choice", "rule", "lasting", "reason", "open"]
"""What a note is good for. A request may mean nothing alone, and still choose or refuse. Or it may
correct or constrain the agent, or do so for good. An answer may give a reason, or leave something open."""

WIDTH = 2000
"""The characters that a digest keeps of a text."""

_CUT = f" {CUT} "
_MAX_FIELDS = 16
_NAMING_FIELDS = {"type", "role", "name", "id", "call_id", "timestamp"}
_NAME_WIDTH = 100
# A cut moves this far at most, to fall between words.
_WORD_WIDTH = 12
_LONGEST_SENTENCE = 360
# A longer request is a pasted plan or review, whose "must" and "not" are about its own task.
_TYPED = 700
_READ = 40_000
_MOST_OF_A_RANK, _VITAL_WIDTH = 5, 480

# The ranks of sentences, best first. A gap stands for sentences that the digest does not hold.
_FIRST, _VITAL, _REASON, _NEXT, _SECTION, _ITEM, _REST, _CODE, _GAP = "012345679"

# Cues are looked for in text from `_plain`. Each starts with a space, which makes the search quick.
_LASTING = (
    r" (?:never|always|ever |from now on|going forward|in (?:the )?future|must(?: not|n't)"
    r"|we (?:don't|do not)|rule |policy|constraint|convention|remember|important:|under no)"
)
_RULE = (
    r" (?:(?<=^ )(?:no|nope|wait|stop|actually)|don'?t|do not|must|instead|rather than|avoid|wrong|not what"
    r"|should(?: not|n't)|prefer|make sure|only use|keep the|keep it|leave the|without|revert|undo)\b"
)
_OPEN = (
    r" (?:still (?!pass|work)|yet |remain(?:s|ing)\b(?! unch| the same)|todo\b|follow-up|next steps?\b"
    r"|left (?:to|open|for|out|as)|open(?::| question| item| issue| point)|unresolved|outstanding|undecided"
    r"|not (?:been )?(?:done|implemented|tested|fixed|addressed|handled|verified|decided)|known (?:issue|lim)"
    r"|(?:did|could|have|was)(?: not|n't) (?:run|test|fix|add|get|verif|able|touch|implement|finish|update)"
    r"|deferred|blocked (?:on|by)|caveat|you(?:'ll| will| may) need|\? *$)"
)
_BECAUSE = (
    r" (?:because|since|instead of|rather than|decided|decision|chose|went with|root cause|so that"
    r"|trade-?off|the (?:reason|problem|issue|cause|bug) (?:is|was))\b"
)
_CUES = {"request": {_LASTING: _VITAL, _RULE: _NEXT}, "other": {_OPEN: _VITAL, _BECAUSE: _REASON}}
_SPACED = bytes.maketrans(b'\n\t*_`"(),.;!#', b" " * 13)
_SENTENCE_END = r'[.!?。！？](?<![\s.]\w.)(?<!^\w.)(?:[*)"]* +|(?<=[。！？]))'
_LEAD_IN = r"#+ .*|.{0,80}:\**|\*\*[^*]*\*\*|[-=*_]{3,}"
_LISTED = r"(?:[-*•]|\**(\d+|[A-Z])[.)]\**) "


class Note(NamedTuple):
    number: int
    """The event's place in its Point, from 1. For the Point's message, one more than the last."""
    kind: Kind
    weight: Weight
    length: int
    """Of its text. 0 if it is a failure, or no talk."""
    packed: bytes
    """`unpack` reads it. A budget weighs thousands of notes, and needs the text of few."""

    def unpack(self) -> tuple[Event, list[str], str]:
        """Return the clipped event, the sentences of its `content`, and a character for the rank of each."""
        event, sentences, ranks = json.loads(self.packed)
        return event, sentences, ranks

    @property
    def leans(self) -> bool:
        """Tell whether it is a prompt that means nothing without the answer before it."""
        return self.weight in ("vague", "choice")


class Digest(NamedTuple):
    notes: Sequence[Note]
    files: Sequence[str]
    session: str = ""
    day: str = ""


def digest(point: Point, events: Sequence[Event]) -> Digest:
    """Note a Point's requests, failures, message and answers: the last thing said before each request."""
    kinds: dict[int, Kind] = {}
    answer = 0
    for number, event in enumerate(events, 1):
        if is_request(event):
            kinds[number], answer = "request", 0
        elif event.get("is_error") is True:
            kinds[number] = "failure"
        elif is_reply(event):
            kinds.pop(answer, None)
            kinds[number], answer = "answer", number
    notes = [_note(number, kind, events) for number, kind in kinds.items()]
    if _has_own_message(point, events):
        message = {"type": "summary", "content": point.message.strip("\n")}
        notes.append(_note(1, "summary", [message])._replace(number=len(events) + 1))
    manifest = point.manifest
    session, day = manifest.get("source", {}).get("session"), str(manifest.get("created"))[:10]
    return Digest(notes, changed_files(manifest, events), str(session or ""), day)


def _has_own_message(point: Point, events: Sequence[Event]) -> bool:
    """Tell whether someone wrote the message. Without one, a save takes the first words or counts events."""
    if point.summary or not point.title or re.fullmatch(r"\d+ events?", point.title):
        return bool(point.summary)
    talk = (event for event in events if is_request(event) or is_reply(event))
    return not any(repeats(point.title, text_of(as_spoken(event))) for event in talk)


def _note(number: int, kind: Kind, events: Sequence[Event]) -> Note:
    stored = events[number - 1]
    event = as_spoken(stored)
    if kind == "failure" or not (text := text_of(event)).strip():
        return Note(number, kind, "", 0, json.dumps([clip(event, WIDTH // 4), [], ""]).encode())
    shell = clip({**event, "content": None}, _NAME_WIDTH)
    if event is not stored or text != event["content"]:
        shell = {**shell, "trimmed": True}
    read = text if len(text) <= _READ else shorten(text, _READ)
    sentences, ranks = map(list, zip(*_ranked(read, kind), strict=True))
    weight: Weight = ""
    if kind == "answer":
        cues = [*ranks, _cued(sentences[0], kind)]
        weight = "open" if _VITAL in cues else "reason" if _REASON in cues else ""
    elif kind == "request":
        interrupts = number > 1 and events[number - 2].get("type") == "interruption"
        declines = stored.get("is_error") or (number > 1 and events[number - 2].get("is_error"))
        weight = _weight_of_request(read, bool(interrupts or declines))
    kept = _best(sentences, ranks, WIDTH) if len(text) > WIDTH else range(len(sentences))
    held = [(sentences[at], ranks[at]) if at in kept else ("", _GAP) for at in range(len(sentences))]
    held = [each for at, each in enumerate(held) if each[1] != _GAP or not at or held[at - 1][1] != _GAP]
    packed = json.dumps([shell, [sentence for sentence, _ in held], "".join(rank for _, rank in held)])
    return Note(number, kind, weight, len(text), packed.encode())


def _weight_of_request(text: str, corrects: bool) -> Weight:
    said = _plain(text)
    if not stands_alone(text):
        return "choice" if corrects or picks(text) or re.search(_RULE, said) else "vague"
    if re.search(_LASTING, said) or (corrects and len(text) <= _TYPED):
        return "lasting" if len(text) <= _TYPED else "rule"
    return "rule" if len(text) <= _TYPED and re.search(_RULE, said) else ""


def picks(prompt: str) -> str | None:
    """Make a pattern for the items of a list that a prompt such as "do 1 and 3" or "B" picks."""
    items = re.findall(r"\b(?:\d\d?|[A-E])\b", prompt)
    return rf"(?m)^\W*(?:Option )?(?:{'|'.join(items)})[.):]" if items else None


def _ranked(text: str, kind: Kind) -> list[tuple[str, str]]:
    """Split a text into sentences that add up to it, and rank each."""
    found = list(_sentences(text))
    prose = [at for at, (_, rank) in enumerate(found) if rank != _CODE] or [0]
    ends = {at for at in (*prose[1:3], *prose[-2:]) if found[at][1] != _ITEM}
    counts, under_open = dict.fromkeys((_VITAL, _REASON, _NEXT), 0), False
    for at in prose[1:]:
        sentence, rank = found[at]
        if lead := sentence.strip().rpartition("\n")[0]:  # it goes for the whole list that follows
            under_open = kind != "request" and _cued(lead, kind) == _VITAL
        cued = _VITAL if under_open and rank in (_ITEM, _SECTION) else _cued(sentence, kind)
        if cued and counts[cued] < _MOST_OF_A_RANK:
            counts[cued] += 1
            rank = cued
        found[at] = sentence, min(rank, _NEXT) if at in ends else rank
    found[prose[0]] = found[prose[0]][0], _FIRST
    return found


def _cued(sentence: str, kind: Kind) -> str:
    """Return the rank that a sentence earns by its cue words, if any."""
    said = _plain(sentence)
    cues = _CUES.get(kind, _CUES["other"])
    return next((rank for cue, rank in cues.items() if re.search(cue, said)), "")


def _plain(text: str) -> str:
    """Put a text in lower case, with a space before and after each word."""
    words = text.lower().replace("’", "'").replace("?", " ?").encode("ascii", "ignore")
    return f" {words.translate(_SPACED).decode()} "


def _sentences(text: str) -> Iterator[tuple[str, str]]:
    """Yield sentences, ranked by their place. A heading or a lead-in goes with the sentence after it."""
    lead, fenced = "", False
    for line in re.findall(r".+\n*|\n+", text):
        bare = line.strip()
        is_code = bool(bare) and (fenced or bare.startswith(("```", "|")))
        fenced ^= bare.startswith("```")
        if not bare or (not is_code and len(lead) < _LONGEST_SENTENCE and re.fullmatch(_LEAD_IN, bare)):
            lead += line
            continue
        listed = re.match(_LISTED, bare)
        rank = _ITEM if listed and not listed[1] and "#" not in lead else _SECTION
        for sentence in _split(line):
            last = sentence.rstrip().rpartition(" ")[2]
            is_path = len(last) > 30 and "/" in last and bool(re.match(r"`?(?:[/~]|\w:)", last))
            yield lead + sentence, _CODE if is_code or is_path else rank
            lead, rank = "", _REST
    if lead:
        yield lead, _REST


def _split(line: str) -> Iterator[str]:
    ends = [found.end() for found in re.finditer(_SENTENCE_END, line.rstrip())]
    for start, end in pairwise([0, *ends, len(line)]):
        while end - start > _LONGEST_SENTENCE:
            space = line.rfind(" ", start + 100, start + 200)
            yield line[start : (start := space + 1 if space > 0 else start + 200)]
        yield line[start:end]


def _best(sentences: Sequence[str], ranks: Sequence[str], width: int) -> set[int]:
    """Pick the best sentences that fit a width, and the first of all in any case."""
    kept: set[int] = set()
    for at in sorted(range(len(sentences)), key=ranks.__getitem__):
        if ranks[at] == _GAP or (len(sentences[at]) > width and kept and width < _LONGEST_SENTENCE // 4):
            break
        if len(sentences[at]) <= width or not kept:
            kept.add(at)
            width -= len(sentences[at])
    return kept


def condense(note: Note, width: int, wanted: str | None = None) -> Event:
    """Return a note's event with its best sentences, and first those in which the pattern `wanted` is found.

    A rule that must last, and what was left open, come on top of the width.
    """
    event, sentences, ranked = note.unpack()
    ranks = list(ranked)
    if not sentences:
        return clip(event, width)
    if note.length <= min(width, WIDTH):
        return {**event, "content": "".join(sentences)}
    if wanted:
        ranks = [
            _VITAL if re.search(wanted, s) and r != _FIRST else r
            for s, r in zip(sentences, ranks, strict=True)
        ]
    first = ranks.index(_FIRST)
    sentences = [*sentences[:first], shorten(sentences[first], max(width, 60)), *sentences[first + 1 :]]
    vital = sum(len(sentence) for sentence, rank in zip(sentences, ranks, strict=True) if rank == _VITAL)
    kept, text = _best(sentences, ranks, width + min(vital, _VITAL_WIDTH, 3 * width)), ""
    for at, sentence in enumerate(sentences):
        if at in kept:
            text += sentence
        elif not at or at - 1 in kept:
            text = text.rstrip() + _CUT
    if len(text) == note.length and CUT not in text:
        return {**event, "content": text}
    return {**event, "content": text.strip(), "trimmed": True}


def shorten(text: str, width: int, near: re.Pattern[str] | None = None) -> str:
    """Keep the start and the end of a text, where output and errors come to the point, or else a match."""
    if len(text) <= width:
        return text
    room = width - len(_CUT)
    head = room * 2 // 3
    found = near and near.search(text)
    if found and found.end() > head:
        start = max(0, min(found.start() - room // 3, len(text) - room))
        end = start + room
        return _CUT.lstrip() * (start > 0) + text[start:end] + _CUT.rstrip() * (end < len(text))
    first, last = text[:head], text[head - room :]
    first = first[:-_WORD_WIDTH] + first[-_WORD_WIDTH:].rsplit(" ", 1)[0]
    last = last[:_WORD_WIDTH].split(" ", 1)[-1] + last[_WORD_WIDTH:]
    return first + _CUT + last


def clip(event: Event, width: int, near: re.Pattern[str] | None = None) -> Event:
    """Shorten each long value of an event and set `trimmed`, or return the event if it has none."""
    clipped = _clip_fields(event, width, near, nested="arguments")
    clipped.setdefault("type", str(event.get("type"))[:width])  # it may be among the fields that were cut
    return event if clipped == event else {**clipped, "trimmed": True}


def _clip_fields(
    fields: Mapping[str, Any], width: int, near: re.Pattern[str] | None, nested: str | None = None
) -> dict[str, Any]:
    clipped: dict[str, Any] = {}
    for key, value in islice(fields.items(), _MAX_FIELDS + width // 100):
        if key == nested and isinstance(value, dict):
            value = _clip_fields(value, width, near)
        elif value is not None:
            text = value if isinstance(value, str) else _as_text(key, value)
            room = _NAME_WIDTH if key in _NAMING_FIELDS else width
            # A number such as 1e999 was read as infinity, which JSON cannot hold.
            if len(text) > room or "Infinity" in text:
                value = shorten(text, room, near)
        clipped[key[:_NAME_WIDTH]] = value
    return clipped


def _as_text(key: str, value: object) -> str:
    return text_of({key: value}) if key == "content" else json.dumps(value, ensure_ascii=False)
