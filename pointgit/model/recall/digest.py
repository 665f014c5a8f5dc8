"""Note what matters in a Point, and shorten its talk by whole sentences.

Sentences are ranked by their place and by English cue words. In other languages the place alone decides.
"""

from __future__ import annotations

import marshal
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from pointgit.model.dag import Point
from pointgit.model.events import Event, as_spoken, is_declined, is_reply, is_request, repeats, stands_alone
from pointgit.model.links.edits import call_results, changed_files
from pointgit.model.recall.tokens import CUT, NAME_WIDTH, clip, shorten
from pointgit.model.segment import text_of

Kind = Literal["request", "answer", "summary", "failure", "refused", "other"]
"""A plan that the user approved counts as a summary. A `refused` call explains the request after it."""
Weight = Literal["", "vague", "chore", "choice", "rule", "lasting", "reason", "open"]
"""What a note is good for. Of a request:

    vague      means nothing without the answer before it: "yes"
    chore      likewise, and only asks to hand the work in: "commit this"
    choice     likewise, but picks or refuses something: "do 1 and 3"
    rule       corrects or constrains the agent
    lasting    does so for good

An answer may give a `reason`, or leave something `open`.
"""

WIDTH = 2000
"""The characters that a digest keeps of a text."""

_LONGEST_SENTENCE, _SHORTEST_SENTENCE = 360, 24
# A longer request is a pasted plan or review, whose "must" and "not" are about its own task.
_TYPED = 700
# Shorter words on declining a call, such as "not that folder", say little without the call.
_ABOUT_THE_CALL, _CALL_WIDTH = 60, 120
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
_CHORE = r"(?!.* (?:yes|do|go|fix|apply|address|implement|proceed|continue) ).* (?:commit|push|ship|pr) "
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
_PLANNING_TOOL = r"(?i)exit_?(?:plan|spec)_?mode"
_SENTENCE_END = r'[.!?。！？](?<![\s.]\w.)(?<!^\w.)(?:[*)"]* +|(?<=[。！？]))'
_LEAD_IN = r"#+ .*|.{0,80}:\**|\*\*[^*]*\*\*|[-=*_]{3,}"
_LISTED = r"(?:[-*•]|\**(\d+|[A-Z])[.)]\**) "


class Note(NamedTuple):
    """Describe an event, or a Point's message. A digest has no notes of the kind `other`."""

    number: int
    """The event's place in its Point, from 1. For the Point's message, one more than the last."""
    kind: Kind = "other"
    weight: Weight = ""
    length: int = 0
    """Of its text. 0 for a failure, and for an event with no text."""
    bulk: float = 1
    """Roughly how many times the tokens of English its text takes for its length."""
    packed: bytes = b""
    """The event without its text, the sentences, and their ranks. Few notes need unpacking."""
    steers: bool = False
    """Whether the user said it within a running turn, on declining a call or to answer a question."""

    @property
    def leans(self) -> bool:
        """Tell whether it is a prompt that means nothing without the answer before it."""
        return self.weight in ("vague", "chore", "choice")

    @property
    def text(self) -> str:
        return "".join(marshal.loads(self.packed)[1])


class Digest(NamedTuple):
    notes: Sequence[Note]
    files: Sequence[str]


def pack(values: list[Any]) -> bytes:
    """Encode plain values for `marshal.loads`, which is several times quicker than JSON, in any Python."""
    return marshal.dumps(values, 4)


def digest(point: Point, events: Sequence[Event]) -> Digest:
    """Note a Point's requests, failures, summaries and answers: the last thing said before each request."""
    kinds: dict[int, Kind] = {}
    calls = {result + 1: call + 1 for call, result in call_results(events)}
    answer = refused = 0
    for number, event in enumerate(events, 1):
        if number in calls:
            refused = calls[number] if is_declined(event) else refused
        elif event.get("type") == "tool_call":
            refused = 0
        if is_request(event):
            words = text_of(as_spoken(event))
            if refused and (len(words) <= _ABOUT_THE_CALL or not stands_alone(words)):
                kinds[refused] = "refused"
            kinds[number], refused = "request", 0
            answer = answer if _steers(event, events[number - 2]) else 0
        elif event.get("is_error") is True:
            kinds[number] = "failure"
        elif event.get("type") == "summary" and event.get("content"):
            kinds[number] = "summary"
        elif is_reply(event):
            kinds.pop(answer, None)
            kinds[number], answer, refused = "answer", number, 0
    notes = [_note(n, kind, events[n - 1], events[n - 2] if n > 1 else {}) for n, kind in kinds.items()]
    notes += [_note(n, "summary", plan, {}) for n, plan in _approved_plans(events, calls) if n not in kinds]
    if _has_own_message(point, events):
        notes.append(_note(len(events) + 1, "summary", message_of(point), {}))
    return Digest(sorted(notes), changed_files(point.manifest, events))


def _steers(request: Event, before: Event) -> bool:
    """Tell whether a request is in a tool's result, or an adapter has moved it out of the result before."""
    is_moved = is_declined(before) and str(request.get("id")).startswith(f"{before.get('id')}:")
    return is_moved or request.get("type") == "tool_result"


def _approved_plans(events: Sequence[Event], calls: Mapping[int, int]) -> Iterator[tuple[int, Event]]:
    """Yield the number of each event that holds an approved plan, and the event with the plan as its text.

    A result that repeats the plan is preferred to its call, since it has the user's edits.
    """
    for number, called in calls.items():
        call, result = events[called - 1], events[number - 1]
        if (
            not re.match(_PLANNING_TOOL, str(call.get("name")))
            or result.get("is_error")
            or is_declined(result)
        ):
            continue
        arguments = call.get("arguments")
        if repeated := re.search(r"(?ms)^## Approved Plan.*", text_of(result)):
            yield number, {**result, "content": repeated[0], "trimmed": True}
        elif isinstance(arguments, dict) and isinstance(plan := arguments.get("plan"), str):
            rest = {key: value for key, value in call.items() if key != "arguments"}
            yield called, {**rest, "content": plan, "trimmed": True}


def message_of(point: Point) -> Event:
    return {"type": "summary", "content": point.message.strip("\n")}


def spoken(stored: Event) -> Event:
    """Return an event as `as_spoken` gives it, marked as trimmed if that is not how it is stored."""
    event = as_spoken(stored)
    return stored if event is stored else {**event, "trimmed": True}


def _has_own_message(point: Point, events: Sequence[Event]) -> bool:
    """Tell whether someone wrote the message. Without one, a save takes the first words or counts events."""
    if point.summary or not point.title or re.fullmatch(r"\d+ events?", point.title):
        return bool(point.summary)
    talk = (event for event in events if is_request(event) or is_reply(event))
    return not any(repeats(point.title, text_of(as_spoken(event))) for event in talk)


def _note(number: int, kind: Kind, stored: Event, before: Event) -> Note:
    event, steers = spoken(stored), kind == "request" and _steers(stored, before)
    if kind == "refused":
        return Note(number, kind, "", 0, 1, pack([clip(event, _CALL_WIDTH), [], ""]))
    if kind == "failure" or not (text := text_of(event)).strip():
        return Note(number, kind, "", 0, 1, pack([clip(event, WIDTH // 4), [], ""]))
    rest = clip({**event, "content": None}, NAME_WIDTH)
    if text != event["content"]:
        rest = {**rest, "trimmed": True}
    read = shorten(text, _READ)
    sentences, ranks = _ranked(read, kind)
    weight: Weight = ""
    if kind == "answer":
        cues = [*ranks, _cued(sentences[0], kind)]
        weight = "open" if _VITAL in cues else "reason" if _REASON in cues else ""
    elif kind == "request":
        corrects = stored.get("is_error") or before.get("is_error") or before.get("type") == "interruption"
        weight = _weight_of_request(read, bool(corrects))
        if steers and weight != "lasting" and not (corrects and weight):
            weight = "rule"  # an answer repeats its question, so it never leans
    if len(text) > WIDTH:
        sentences, ranks = map(list, zip(*_best(sentences, ranks, WIDTH), strict=True))
    bulk = 3 * len(read.encode("utf-8", "replace")) / len(read) - 2
    return Note(number, kind, weight, len(text), bulk, pack([rest, sentences, "".join(ranks)]), steers)


def _weight_of_request(text: str, corrects: bool) -> Weight:
    said = _plain(text)
    if not stands_alone(text):
        if corrects or picks(text) or re.search(_RULE, said):
            return "choice"
        return "chore" if re.match(_CHORE, said) else "vague"
    if re.search(_LASTING, said) or (corrects and len(text) <= _TYPED):
        return "lasting" if len(text) <= _TYPED else "rule"
    return "rule" if len(text) <= _TYPED and re.search(_RULE, said) else ""


def picks(prompt: str) -> str | None:
    """Make a pattern for the items of a list that a prompt such as "do 1 and 3" or "B" picks."""
    items = re.findall(r"\b(?:\d\d?|[A-E])\b", prompt)
    return rf"(?m)^\W*(?:Option )?(?:{'|'.join(items)})[.):]" if items else None


def _ranked(text: str, kind: Kind) -> tuple[list[str], list[str]]:
    """Split a text into sentences that add up to it, and rank each."""
    sentences, ranks = map(list, zip(*_sentences(text), strict=True))
    first, *prose = [at for at, rank in enumerate(ranks) if rank != _CODE] or [0]
    cued: list[str] = []
    lists_open_work = False
    for at in prose:
        if lead := sentences[at].strip().rpartition("\n")[0]:  # it goes for the whole list that follows
            lists_open_work = kind != "request" and _cued(lead, kind) == _VITAL
        is_near_an_end = ranks[at] != _ITEM and at in (*prose[:2], *prose[-2:])
        rank = _VITAL if lists_open_work and ranks[at] in (_ITEM, _SECTION) else _cued(sentences[at], kind)
        if rank and cued.count(rank) < _MOST_OF_A_RANK:
            cued.append(rank)
            ranks[at] = rank
        elif is_near_an_end:
            ranks[at] = _NEXT
    ranks[first] = _FIRST
    return sentences, ranks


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
    lead, fenced, is_first = "", False, True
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
            if is_first and lead.strip() and (is_code or is_path):  # a title must not be dropped with code
                yield lead, _SECTION
                lead = ""
            yield lead + sentence, _CODE if is_code or is_path else rank
            lead, rank, is_first = "", _REST, False
    if lead:
        yield lead, _REST


def _split(line: str) -> Iterator[str]:
    ends = [found.end() for found in re.finditer(_SENTENCE_END, line.rstrip())]
    for start, end in pairwise([0, *ends, len(line)]):
        while end - start > _LONGEST_SENTENCE:
            space = line.rfind(" ", start + 100, start + 200)
            yield line[start : (start := space + 1 if space > 0 else start + 200)]
        yield line[start:end]


def _best(sentences: Sequence[str], ranks: Sequence[str], width: int) -> list[tuple[str, str]]:
    """Keep the best sentences that fit a width, and the first in any case. A gap replaces each other run."""
    kept: set[int] = set()
    for at in sorted(range(len(sentences)), key=ranks.__getitem__):
        fits = len(sentences[at]) <= width or not kept
        # Once little room is left, only scraps would fit.
        if ranks[at] == _GAP or (not fits and width < _LONGEST_SENTENCE // 4):
            break
        if fits:
            kept.add(at)
            width -= len(sentences[at])
    places = (at for at in range(len(sentences)) if at in kept or at - 1 in kept or not at)
    return [(sentences[at], ranks[at]) if at in kept else ("", _GAP) for at in places]


def condense(note: Note, width: int, wanted: str | None) -> Event | None:
    """Return a note's event with its best sentences, or None if the width asks for more than the note holds.

    A rule that must last, what was left open, and sentences in which the pattern `wanted` is found come
    first, and on top of the width.
    """
    if not note.packed or min(width, note.length) > WIDTH:
        return None
    event, sentences, ranks = marshal.loads(note.packed)
    if not sentences:
        return clip(event, width)
    if note.length <= width:
        return {**event, "content": "".join(sentences)}
    if wanted:
        ranks = [min(_VITAL, r) if re.search(wanted, s) else r for s, r in zip(sentences, ranks, strict=True)]
    first = ranks.index(_FIRST)
    sentences[first] = shorten(sentences[first], max(width, _SHORTEST_SENTENCE))
    vital = sum(len(sentence) for sentence, rank in zip(sentences, ranks, strict=True) if rank == _VITAL)
    text = ""
    for sentence, rank in _best(sentences, ranks, width + min(vital, _VITAL_WIDTH, 3 * width)):
        text = f"{text.rstrip()} {CUT} " if rank == _GAP else text + sentence
    if len(text) == note.length and CUT not in text:
        return {**event, "content": text}
    return {**event, "content": text.strip(), "trimmed": True}
