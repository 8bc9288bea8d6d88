"""Which of a process's resident pages others map too.

The kernel's own count walks every page, and the process can neither map nor free memory meanwhile.
So a large process has a sample of its pages read instead, a few at a time.
"""

from __future__ import annotations

import os
import random
from collections.abc import Iterator
from typing import NamedTuple

from hpcprof.agent import procfs

# The kernel takes about 10 ms to walk a GiB.
LARGEST_WALK_BYTES = 256 << 20
_SAMPLES = 1024
# In the last byte of a page's entry in /proc/PID/pagemap.
_PRESENT, _NOT_ANONYMOUS, _EXCLUSIVE = 0x80, 0x20, 0x01


class Sharing(NamedTuple):
    private: int
    shared_anonymous: int  # with its forks or its parent
    shared_mapped: int  # files and shared memory


def read(pid: int, *, is_related: bool) -> Sharing | None:
    """``is_related`` says that it is a fork or has one. Only those can share anonymous pages."""
    if (resident := procfs.resident(pid)) is None:
        return None
    anonymous, mapped = resident
    if anonymous + mapped <= LARGEST_WALK_BYTES:
        return _walked(pid)
    if not is_related and mapped < 0.01 * anonymous:
        return Sharing(anonymous, 0, mapped)
    try:
        entries = bytes(_sampled_entries(pid))
    except OSError:
        return None
    anonymous_shared = round(anonymous * _share_not_exclusive(entries, 0) * is_related)
    mapped_shared = round(mapped * _share_not_exclusive(entries, _NOT_ANONYMOUS))
    private = anonymous + mapped - anonymous_shared - mapped_shared
    return Sharing(private, anonymous_shared, mapped_shared)


def _walked(pid: int) -> Sharing | None:
    rollup = procfs.read(f"/proc/{pid}/smaps_rollup")
    labels = (b"Rss:", b"Anonymous:", b"Private_Dirty:", b"Private_Clean:")
    rss, anonymous, dirty, clean = ((procfs.number_after(rollup, it) or 0) << 10 for it in labels)
    shared_anonymous = max(anonymous - dirty, 0)
    shared_mapped = max(rss - dirty - clean - shared_anonymous, 0)
    return Sharing(dirty + clean, shared_anonymous, shared_mapped) if rss else None


def _sampled_entries(pid: int) -> Iterator[int]:
    """Of pages evenly spread over all that it may read, each from a random place in its stretch."""
    spans = []
    for line in procfs.read_all(f"/proc/{pid}/maps").splitlines():
        addresses, _, rest = line.partition(b" ")
        if rest.startswith(b"r"):
            start, end = (int(each, 16) // procfs.PAGE_BYTES for each in addresses.split(b"-"))
            spans.append((start, end))
    stride = max(sum(end - start for start, end in spans) / _SAMPLES, 1.0)
    descriptor = os.open(f"/proc/{pid}/pagemap", os.O_RDONLY)
    try:
        passed, sample, position = 0, 0, random.random() * stride
        for start, end in spans:
            while position < passed + end - start:
                yield from os.pread(descriptor, 8, 8 * (start + int(position) - passed))[7:]
                sample += 1
                position = (sample + random.random()) * stride
            passed += end - start
    finally:
        os.close(descriptor)


def _share_not_exclusive(entries: bytes, kind: int) -> float:
    pages = [each for each in entries if each & (_PRESENT | _NOT_ANONYMOUS) == _PRESENT | kind]
    return sum(not each & _EXCLUSIVE for each in pages) / len(pages) if pages else 0.0
