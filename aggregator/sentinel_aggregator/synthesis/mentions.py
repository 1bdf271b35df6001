"""Finds the codes, nodes, devices and addresses that an answer names and its evidence does not.

It matches patterns, so it misses a code that is spelt out in words, and a claim that is simply false.
"""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence

from sentinel_aggregator.synthesis.masking import HOST_LIST, expanded
from sentinel_shared.synthesis import Exhibit

# A number that is followed by a unit is a quantity and not a code, like the 3 in "Xid 79, 3 times".
_NO_UNIT = (
    r"(?![\d.:]\d|\d|\s*(?:%|(?:x|c|w|s|times?|occurrences?|lines?|polls?|seconds?|minutes?|hours?|days?"
    r"|gpus?|nodes?|jobs?|others?|more|ecc|corrected|uncorrected)\b))"
)
_CODES = re.compile(
    r"\b(s?xid)s?[\s:#=_(-]*(?:(?:error|code|event|fault|number)s?[\s:#(]*){0,2}(?:pci:[0-9a-f:.]+\):?\s*)?"
    rf"(\d+(?![\d:]\d)(?:\s*(?:,?\s*(?:and|or)|[,/&+])\s*\d+{_NO_UNIT})*)"
)
_PCI = re.compile(r"(?<![0-9a-f])([0-9a-f]{4,8}):([0-9a-f]{2}:[0-9a-f]{2})(?![0-9a-f])")
_SHORT_PCI = re.compile(r"(?<![\w:])([0-9a-f]{2}:[0-9a-f]{2})\.[0-7]\b")
_UUID = re.compile(r"\bgpu-[0-9a-f]{8}(?:-[0-9a-f]+)*")
_INDEX = re.compile(rf"\b(gpu|nvswitch|mlx5_) ?(?:index |#)?(\d{{1,2}})\b{_NO_UNIT}")
_WORD = re.compile(r"[a-z0-9](?:[\w.-]*[a-z0-9])?")
_CALLED_A_NODE = re.compile(r"\b(?:node|host|server)s?:? [`'\"]?([a-z][a-z._-]*\d[\w.-]*)")
_LIKE_A_NODE = re.compile(r"(?:node|hosts?|server)[a-z_-]*\d[\w.-]*")
_ADDRESS = re.compile(r"\b(?:[a-z]{2,8}://|www\.)[^\s\"'()]*[\w/]")
_CITATION = re.compile(r"(?<![\w:.-])E\d+\b(?![:.-]\w)")


def normal(text: str) -> str:
    """Undoes what could hide a name: full-width digits, Unicode hyphens, emphasis, invisible characters."""
    kept = (one for one in unicodedata.normalize("NFKC", text) if unicodedata.category(one) != "Cf")
    return re.sub(r"[\u2010-\u2015\u2212]", "-", "".join(kept)).replace("*", "")


def citations(text: str) -> list[str]:
    return _CITATION.findall(normal(text))


def invented(text: str, exhibits: Sequence[Exhibit], hosts: Collection[str]) -> list[str]:
    """Returns the names in `text` that the evidence does not support.

    Text quoted from a node supports a device, but not a code, node or address, since a job can print any.
    """
    text = normal(text).lower()
    stated = normal("\n".join(one.text for one in exhibits if one.source)).lower()
    shown = normal("\n".join(one.text for one in exhibits)).lower()
    devices = {*_devices(shown), *(found[2] for found in _PCI.finditer(shown))}
    words = {
        *_words(stated),
        *(one.id.lower() for one in exhibits),
        *(one.replace(" ", "") for one in devices),
    }
    return sorted(
        (set(_codes(text)) - set(_codes(stated)))
        | (set(_devices(text)) - devices)
        | {one for one in _UUID.findall(text) if one not in shown}
        | (set(_nodes(text, hosts)) - words)
        | {one for one in _ADDRESS.findall(text) if one not in stated}
    )


def _codes(text: str) -> Iterator[str]:
    for family, numbers in _CODES.findall(text):
        yield from (f"{family} {number.lstrip('0')}" for number in re.findall(r"\d+", numbers))


def _devices(text: str) -> Iterator[str]:
    # nvidia-smi writes a domain with eight digits, and the kernel with four.
    yield from (f"{int(domain, 16):04x}:{rest}" for domain, rest in _PCI.findall(text))
    yield from _SHORT_PCI.findall(text)
    yield from (f"{kind} {int(index)}" for kind, index in _INDEX.findall(text))


def _words(text: str) -> Iterator[str]:
    """Yields each word up to its first dot, so that a host matches by its short name. Expands host lists."""
    listed = [name for one in HOST_LIST.findall(text) for name in expanded(one)]
    return (word.partition(".")[0] for word in [*_WORD.findall(HOST_LIST.sub(" ", text)), *listed])


def _nodes(text: str, hosts: Collection[str]) -> Iterator[str]:
    """Yields the words that look like the fleet's node names, or that the text calls a node."""
    shapes = {_shape(name.lower().partition(".")[0]) for name in hosts} - {"#"}
    yield from (word for word in _words(text) if _shape(word) in shapes or _LIKE_A_NODE.fullmatch(word))
    yield from (name.partition(".")[0].rstrip("_-") for name in _CALLED_A_NODE.findall(text))


def _shape(name: str) -> str:
    return re.sub(r"\d+", "#", name)
