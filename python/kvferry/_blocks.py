"""Turns a call's blocks and token ranges into the fields of its body.

Every number is taken now: an element of a tensor is a view, which could change before the call is sent.
"""

import operator
from collections.abc import Iterable, Mapping
from typing import Any

Blocks = Iterable[int] | Mapping[str, Iterable[int]]
Tokens = int | Mapping[str, int] | None


def numbers(**fields: int | None) -> dict[str, int]:
    return {name: operator.index(value) for name, value in fields.items() if value is not None}


def fields_of(blocks: Blocks | None, first_token: Tokens = None, tokens: Tokens = None) -> dict[str, Any]:
    """With blocks by group, `first_token` is by group too. `tokens` may be one number for all of them."""
    if not isinstance(blocks, Mapping):
        if isinstance(first_token, Mapping) or isinstance(tokens, Mapping):
            raise TypeError("first_token and tokens can be by group only where blocks are")
        return ({} if blocks is None else {"blocks": _ids(blocks)}) | numbers(first_token=first_token, tokens=tokens)
    if first_token and not isinstance(first_token, Mapping):
        raise TypeError("where blocks are by group, first_token must be too")
    starts = first_token if isinstance(first_token, Mapping) else {}
    ends, common_end = (tokens, None) if isinstance(tokens, Mapping) else ({}, tokens)
    if strangers := {*starts, *ends} - {*blocks}:
        raise ValueError(f"first_token or tokens names {sorted(strangers)}, and blocks only {sorted(blocks)}")
    if not all(isinstance(name, str) for name in blocks):
        raise TypeError("a group's name is a string")
    groups = {
        name: {"blocks": _ids(ids)} | numbers(first_token=starts.get(name), tokens=ends.get(name))
        for name, ids in blocks.items()
    }
    return {"groups": groups} | numbers(tokens=common_end)


def _ids(blocks: Iterable[int]) -> list[int]:
    return list(map(operator.index, blocks.tolist() if hasattr(blocks, "tolist") else blocks))
