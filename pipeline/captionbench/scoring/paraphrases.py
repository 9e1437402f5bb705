"""METEOR's table of five million paraphrases, cut down to the pairs that can match.

Loading it takes METEOR longer than scoring a thousand photos. But a pair only counts if one of its
phrases stands in a reference, and few do. METEOR spaces and drops punctuation by rules of its own,
so phrases are compared by their ASCII letters and digits alone. That keeps some pairs too many,
and none too few.
"""

import gzip
import io
import re
import string
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.compute

Pieces = tuple[bytes, ...]
LINES_A_PAIR = 3  # a probability, and two phrases
COMPARED_LETTERS = 20  # The beginning of a phrase rules out nearly as many as the whole.
BLOCK_BYTES = 2**24
_IGNORED = bytes(set(range(256)) - set(f"{string.ascii_lowercase}{string.digits}\n".encode()))


def pieces_of(reference: str) -> Pieces:
    """Its letters and digits, split wherever METEOR may end a word."""
    found = re.findall(r"[A-Za-z0-9]+|\S", reference)
    kept = (piece.lower().encode(errors="replace").translate(None, _IGNORED) for piece in found)
    return tuple(filter(None, kept))


def write_pairs_for(references: Iterable[Pieces], table: Path, target: Path) -> None:
    """In the table's own order, by which METEOR breaks ties."""
    phrases = pyarrow.array({b"\n"}.union(*map(_phrases_in, references)))
    with gzip.open(target, "wb", compresslevel=0) as file:
        for block in _blocks_of_whole_pairs(table):
            letters = _lines(block.translate(None, _IGNORED))
            beginnings = pyarrow.compute.binary_slice(letters, 0, COMPARED_LETTERS)
            occurs = np.asarray(pyarrow.compute.is_in(beginnings, phrases))
            can_match = occurs.reshape(-1, LINES_A_PAIR)[:, 1:].any(axis=1)
            file.write(_lines(block).filter(can_match.repeat(LINES_A_PAIR)).buffers()[-1])


def _phrases_in(pieces: Pieces) -> Iterator[bytes]:
    """As they would begin a line of the table."""
    for first in range(len(pieces)):
        phrase = b""
        for piece in pieces[first : first + COMPARED_LETTERS]:
            phrase += piece
            yield (phrase + b"\n")[:COMPARED_LETTERS]
            if len(phrase) >= COMPARED_LETTERS:
                break


def _blocks_of_whole_pairs(table: Path) -> Iterator[bytes]:
    # Unlike `gzip`, it unpacks a whole block without waiting for Python's other threads.
    with io.BufferedReader(pyarrow.input_stream(table)) as file:
        while block := file.read(BLOCK_BYTES) + file.readline():
            lacking = -block.count(b"\n") % LINES_A_PAIR
            yield b"".join([block, *(file.readline() for _ in range(lacking))])


def _lines(text: bytes) -> pyarrow.Array:
    """With their line breaks, and without a copy."""
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1
    offsets = np.concatenate([[0], ends], dtype=np.int32)
    buffers = [None, pyarrow.py_buffer(offsets), pyarrow.py_buffer(text)]
    return pyarrow.Array.from_buffers(pyarrow.binary(), len(ends), buffers)
