"""Secrets in a manifest's free text: the names, ids and paths that a user or a runtime chose."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from pointgit.model.point import Manifest
from pointgit.model.secrets.redactor import Redactor

# Values that Point or Git made. Marking a part of one would break the format or a commit link.
_OF_THE_POINT = {"type", "created", "parents", "replaces"}
_STRUCTURAL = _OF_THE_POINT | {"head", "commit", "tree", "author", "title", "old", "new", "patch", "sample"}


def redacted_manifest(redactor: Redactor, manifest: Manifest) -> tuple[Manifest, list[str]]:
    """A copy with the secrets marked, and the kind of each find. The caller adds them to `redactions`."""
    texts: list[str] = []
    kinds: list[str] = []

    def noted(text: str) -> str:
        texts.append(text)
        return text

    def marked(text: str) -> str:
        text, found = redactor.text(text)
        kinds.extend(found)
        return text

    copy = _with_free_text(noted, manifest)
    # A scan costs about the same however short the text, so one of all the fields comes first.
    if redactor.lines(json.dumps(texts, ensure_ascii=False).encode("utf-8", "backslashreplace"))[1]:
        copy = _with_free_text(marked, manifest)
    return copy, kinds


def _with_free_text(change: Callable[[str], str], value: Any, name: str = "") -> Any:
    if name in _STRUCTURAL:
        return value
    if isinstance(value, dict):
        # The keys of `source.unknown` come from a transcript.
        rename = change if name == "unknown" else str
        return {rename(key): _with_free_text(change, item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_free_text(change, item) for item in value]
    return change(value) if isinstance(value, str) else value
