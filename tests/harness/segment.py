"""Offsets from shm_protocol/, for tests that damage a segment or write one by hand."""

import mmap
import struct

FIRST_ENTRY = 4096
RING_BYTES, DICTIONARY_END, DICTIONARY_EDITS, RING_COUNT, LEVEL, TALLY = 36, 128, 132, 136, 64, 512
FIRST_RING = 64 << 20
RING_DATA = FIRST_RING + 256


class SegmentFile:
    def __init__(self, path):
        self.path = path
        with path.open("r+b") as file:
            self.bytes = mmap.mmap(file.fileno(), 0)

    def get(self, form, offset):
        return struct.unpack_from(f"<{form}", self.bytes, offset)[0]

    def put(self, form, offset, value):
        packed = struct.pack(f"<{form}", value)
        self.bytes[offset : offset + len(packed)] = packed

    def append_record(self, *words):
        """Publishes raw words in the first ring. The daemon must be paused, and the ring far from its end."""
        head = self.head()
        for i, word in enumerate(words):
            self.put("Q", RING_DATA + head + 8 * i, word)
        self.put("Q", FIRST_RING, head + 8 * len(words))

    def head(self):
        """The bytes that have ever been written to the first ring."""
        return self.get("Q", FIRST_RING)

    def record_kinds(self):
        """Of the first ring, which must not have wrapped."""
        kinds, at = set(), 0
        while at < self.head():
            kinds.add(self.get("B", RING_DATA + at))
            at += 8 * self.get("B", RING_DATA + at + 1)
        return kinds

    def set_level(self, level):
        self.put("I", LEVEL, level)
