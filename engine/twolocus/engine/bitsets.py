"""Sets of samples at one bit a sample, and genotypes at two.

Packed calls are markers by two sets: the low and the high bit of the copies of allele 2, where 3 is no call.
The planes of a marker are four sets: the samples with 0, 1 and 2 copies, and those without a call.
"""

import numpy as np

from twolocus.engine.arrays import Flags, Floats, Ints, Octets, Words

UNCALLED = 3

WORD_GROUP = 4
"""A set is padded to a multiple of this many words, which the counting loops take at once."""


def pack_flags(flags: Flags | Octets) -> Words:
    """Along the last axis."""
    octets = np.packbits(flags, axis=-1, bitorder="little")
    padded = np.zeros((*octets.shape[:-1], octets.shape[-1] + -octets.shape[-1] % (8 * WORD_GROUP)), np.uint8)
    padded[..., : octets.shape[-1]] = octets
    return padded.view("<u8")


def unpack_flags(words: Words, size: int) -> Flags:
    octets = np.ascontiguousarray(words).view(np.uint8)
    return np.unpackbits(octets, axis=-1, count=size, bitorder="little").view(np.bool_)


def set_sizes(words: Words) -> Ints:
    return np.asarray(np.bitwise_count(words).sum(axis=-1, dtype=np.int64))


def pack_calls(copies: Octets) -> Words:
    return np.stack([pack_flags(copies & np.uint8(bit)) for bit in (1, 2)], axis=-2)


def unpack_calls(calls: Words, size: int) -> Octets:
    bits = unpack_flags(calls, size).view(np.uint8)
    return bits[..., 0, :] + 2 * bits[..., 1, :]


def calls_at(calls: Words, size: int, rows: Ints) -> Words:
    """Those of these samples, and none for -1."""
    if np.array_equal(rows, np.arange(size)):
        return calls
    return pack_flags(unpack_flags(calls, size).take(rows, axis=-1)) | pack_flags(rows < 0)


def planes_of(calls: Words, samples: Words) -> Words:
    """Among these samples."""
    low, high = calls[..., 0, :] & samples, calls[..., 1, :] & samples
    both = low & high
    return np.stack([samples ^ (low | high), low ^ both, high ^ both, both], axis=-2)


def call_counts(calls: Words, samples: Flags) -> Ints:
    """Markers by planes."""
    return set_sizes(planes_of(calls, pack_flags(samples)))


def allele_frequencies(counts: Ints) -> tuple[Floats, Floats]:
    """Of each marker's rarer allele; and the share of the samples that are called."""
    called = counts[:, :UNCALLED].sum(axis=1)
    rarer = np.minimum(counts[:, 0], counts[:, 2]) + counts[:, 1] / 2
    return rarer / called.clip(1), called / counts.sum(axis=1).clip(1)
