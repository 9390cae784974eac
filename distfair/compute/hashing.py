"""Hashes that never change: splits, samples and draws must survive upgrades and new rows."""

from typing import Any

import numpy as np
import pyarrow as pa

from distfair.compute.kernels import cpu_loop, helper

# BLAKE2b's constants (RFC 7693): its initial state, and the order of the message's words in each round.
_INITIAL = np.array(
    [
        *(0x6A09E667F3BCC908, 0xBB67AE8584CAA73B, 0x3C6EF372FE94F82B, 0xA54FF53A5F1D36F1),
        *(0x510E527FADE682D1, 0x9B05688C2B3E6C1F, 0x1F83D9ABFB41BD6B, 0x5BE0CD19137E2179),
    ],
    np.uint64,
)
_ORDERS = (
    "0123456789abcdef ea489fd61c02b753 b8c052fdae367194 7931dcbe265a40f8 905724afe1bc683d"
    " 2c6a0b834d75fe19 c51fed4a0763928b db7ec13950f4862a 6fe9b308c2d714a5 a2847615fb9e3cd0"
).split()
_SCHEDULE = np.array([[int(digit, 16) for digit in order] for order in [*_ORDERS, *_ORDERS[:2]]])
_EIGHT_BYTE_DIGEST, _BLOCK_BYTES, _LANES = np.uint64(0x01010008), 128, 64


def keys_of(ids: Any, seed: int, purpose: str) -> np.ndarray:
    """One uint64 for each text: the 8-byte BLAKE2b of `seed/purpose/text`. Keys for different purposes are unrelated.

    hashlib gives the same, but holds the interpreter's lock and takes several times as long for each id.
    """
    starts, content = text_buffers(ids)
    return _blake2b(np.frombuffer(f"{seed}/{purpose}/".encode(), np.uint8), starts, content)


def text_buffers(texts: Any) -> tuple[np.ndarray, np.ndarray]:
    """Where each text starts in their UTF-8 bytes, and those. Takes Arrow's or Polars' texts, or any iterable."""
    if hasattr(texts, "to_arrow"):
        texts = texts.rechunk().to_arrow()
    array = texts.cast(pa.large_string()) if isinstance(texts, pa.Array) else pa.array(texts, pa.large_string())
    _, offsets, content = array.buffers()
    starts = np.frombuffer(offsets, np.int64)[array.offset : array.offset + len(array) + 1]
    return starts - starts[0], np.frombuffer(content or b"", np.uint8)[starts[0] : starts[-1]].copy()


def mix[Bits: (np.ndarray, np.uint64)](bits: Bits) -> Bits:
    """SplitMix64's finaliser (Steele et al. 2014). `mix(a ^ b)` is a key for the pair of keys a and b."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


mix_in_loop = helper(mix)


@helper
def _rotated(word: Any, bits: int) -> Any:
    return (word >> np.uint64(bits)) | (word << np.uint64(64 - bits))


@helper
def _mix_words(first: Any, second: Any, third: Any, fourth: Any, x: Any, y: Any) -> None:
    for lane in range(_LANES):
        a = first[lane] + second[lane] + x[lane]
        d = _rotated(fourth[lane] ^ a, 32)
        c = third[lane] + d
        b = _rotated(second[lane] ^ c, 24)
        a = a + b + y[lane]
        d = _rotated(d ^ a, 16)
        c = c + d
        first[lane], second[lane], third[lane], fourth[lane] = a, _rotated(b ^ c, 63), c, d


@cpu_loop
def _blake2b(prefix: np.ndarray, starts: np.ndarray, content: np.ndarray) -> np.ndarray:
    """Hashes a text in each lane at once, so that the compiler can use vector instructions."""
    keys, text = np.empty(len(starts) - 1, np.uint64), np.empty(_BLOCK_BYTES, np.uint8)
    state, work = np.empty((8, _LANES), np.uint64), np.empty((16, _LANES), np.uint64)
    message, words = np.zeros((16, _LANES), np.uint64), text.view(np.uint64)
    for first in range(0, len(keys), _LANES):
        lanes, done, unfinished = min(_LANES, len(keys) - first), 0, True
        for word in range(8):
            state[word] = _INITIAL[word] ^ (_EIGHT_BYTE_DIGEST if word == 0 else np.uint64(0))
        while unfinished:
            unfinished = False
            for word in range(8):
                for lane in range(_LANES):
                    work[word, lane], work[word + 8, lane] = state[word, lane], _INITIAL[word]
            for lane in range(lanes):
                length = len(prefix) + starts[first + lane + 1] - starts[first + lane]
                words[:] = 0
                for at in range(done, min(length, done + _BLOCK_BYTES)):
                    text[at - done] = (
                        prefix[at] if at < len(prefix) else content[starts[first + lane] + at - len(prefix)]
                    )
                for word in range(16):
                    message[word, lane] = words[word]
                work[12, lane] ^= np.uint64(min(length, done + _BLOCK_BYTES))
                if length <= done + _BLOCK_BYTES:
                    work[14, lane] = ~work[14, lane]
                else:
                    unfinished = True
            for order in _SCHEDULE:
                for step in range(8):  # Four columns, then four diagonals.
                    at, turn = step % 4, step // 4
                    b, c, d = 4 + (at + turn) % 4, 8 + (at + 2 * turn) % 4, 12 + (at + 3 * turn) % 4
                    _mix_words(
                        work[at], work[b], work[c], work[d], message[order[2 * step]], message[order[2 * step + 1]]
                    )
            for word in range(8):
                for lane in range(_LANES):
                    state[word, lane] ^= work[word, lane] ^ work[word + 8, lane]
            for lane in range(lanes):
                if done < len(prefix) + starts[first + lane + 1] - starts[first + lane]:
                    keys[first + lane] = state[0, lane]
            done += _BLOCK_BYTES
    return keys
