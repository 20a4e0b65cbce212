"""Finding the cases that came in the wrong partition."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from streamgrade.events.models import EVERY_CASE

_SEED = np.uint32(0x9747B28C)
_MIXER = np.uint32(0x5BD1E995)


def misplaced(partition: int, partitions: int, case_ids: Collection[str]) -> dict[str, str]:
    """Return the reason, for each case that does not belong in this partition."""
    cases = [*{*case_ids} - {EVERY_CASE}]
    homes = partitions_of(cases, partitions)
    return {
        cases[place]: (
            f"it came in partition {partition}, but its case belongs in {homes[place]}. Key "
            "messages by case id with murmur2 (librdkafka: partitioner=murmur2_random), then run "
            "`streamgrade dead-letters --retry`"
        )
        for place in np.flatnonzero(homes != partition).tolist()
    }


def partitions_of(case_ids: Collection[str], partitions: int) -> NDArray[np.uint32]:
    """As `topic.partition_of` for each. That one is pure Python, for agents that have no NumPy."""
    keys = list(map(str.encode, case_ids))
    lengths = np.fromiter(map(len, keys), np.uint32, len(keys))
    whole_words = lengths // 4
    width = int(whole_words.max(initial=0)) + 1
    words = np.array(keys, f"S{4 * width}").view("<u4").reshape(len(keys), width)
    mixed = words * _MIXER
    mixed = (mixed ^ (mixed >> 24)) * _MIXER
    hashes = lengths ^ _SEED
    for place in range(width - 1):
        hashes = np.where(place < whole_words, (hashes * _MIXER) ^ mixed[:, place], hashes)
    tails = words[np.arange(len(keys)), whole_words]
    hashes = np.where(lengths % 4, (hashes ^ tails) * _MIXER, hashes)
    hashes = (hashes ^ (hashes >> 13)) * _MIXER
    return np.asarray(((hashes ^ (hashes >> 15)) & 0x7FFFFFFF) % partitions, np.uint32)
