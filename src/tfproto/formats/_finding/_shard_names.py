"""What the names of files and folders say about sets of shards."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import islice

_COUNTED = re.compile(r"(?P<stem>.*[-_.]|)(?P<number>[0-9]+)(?P<of>-of-(?P<count>[0-9]+))(?P<rest>.*)")
_HADOOP_PART = re.compile(r"(?P<stem>part-(?:[mr]-)?)(?P<number>[0-9]+)(?P<of>)(?P<rest>.*)")
_OURS = re.compile(r"(.+)-[0-9]{5,}-of-[0-9]{5,}", re.DOTALL)
_HASH = re.compile(r"^-[0-9a-f]{8,}(?=\.|$)")
_CODEC = r"\.(?:gz|gzip|zz|zlib|deflate|snappy|bz2)"
# The word has to end the name: data.tfrecord.idx and make_tfrecords.py are other things.
_RECORD_NAME = re.compile(
    rf"(?:\.(?:tfrecords?|tfrec|tfr|record)|_tfrecords?(?=-))(?:[-_.]\d+(?:-of-\d+)?)?(?:{_CODEC})?$",
    re.IGNORECASE,
)
_OTHER_EXTENSION = re.compile(rf"(?!{_CODEC})\.[a-z][a-z0-9]*(?:{_CODEC})?$", re.IGNORECASE)
_MOST_NAMED = 5


def numbered(name: str, count: int) -> list[str]:
    """Return the names that we give to the shards of a dataset."""
    return [f"{name}-{number:05d}-of-{count:05d}" for number in range(count)]


def set_of(shard: str) -> str:
    """Return the dataset's name that `numbered` made a shard's from, or nothing for another name."""
    return match[1] if (match := _OURS.fullmatch(shard)) else ""


def is_partition(name: str) -> bool:
    """Tell whether a folder is one of those, such as `year=2020`, among which Spark deals one dataset."""
    return "=" in name[1:]


def has_record_name(name: str) -> bool:
    return bool(_RECORD_NAME.search(name))


def has_other_extension(name: str) -> bool:
    """Tell whether a name says that its file is something other than records."""
    return bool(_OTHER_EXTENSION.search(name)) and not has_record_name(name)


def is_shard_name(name: str) -> bool:
    return has_record_name(name) or bool(pattern_of(name) and not has_other_extension(name))


def pattern_of(name: str) -> str | None:
    """Return the pattern that a shard has in common with the rest of its set, or None for another name."""
    match = _COUNTED.fullmatch(name) or _HADOOP_PART.fullmatch(name)
    if match is None:
        return None
    number = "?????" if len(match["number"]) == 5 else "*"
    return match["stem"] + number + match["of"] + _HASH.sub("-*", match["rest"])


def gap(names: Sequence[str]) -> str | None:
    """Say which shards a `-0000i-of-0000N` set lacks, if any, given the names of those that it has."""
    matches = list(filter(None, map(_COUNTED.fullmatch, names)))
    if not matches:
        return None
    match, present = matches[0], {int(each["number"]) for each in matches}
    count = int(match["count"])
    first = 1 if count in present and 0 not in present else 0  # Some tools count from 1.
    wanted = range(first, first + count)
    absent = count - sum(number in wanted for number in present)
    if not absent:
        return None
    numbers = islice((number for number in wanted if number not in present), _MOST_NAMED)
    some = [f"{match['stem']}{n:0{len(match['number'])}d}{match['of']}{match['rest']}" for n in numbers]
    listed = ", ".join([*some, "..."] if absent > len(some) else some)
    return f"{absent:,} of {count:,} shards {'is' if absent == 1 else 'are'} missing: {listed}"
