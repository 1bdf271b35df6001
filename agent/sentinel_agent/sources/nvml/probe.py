"""Asks one GPU questions, and remembers those that it cannot answer so that each is asked once."""

import struct
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import pynvml as nvml

from sentinel_shared.readings import Reading

# A field's id, and its scope: the link, for those that have one.
Field = tuple[int, int]

_NEVER = {
    nvml.NVML_ERROR_NOT_SUPPORTED,
    nvml.NVML_ERROR_INVALID_ARGUMENT,
    nvml.NVML_ERROR_FUNCTION_NOT_FOUND,
    nvml.NVML_ERROR_ARGUMENT_VERSION_MISMATCH,
    nvml.NVML_ERROR_DEPRECATED,
}
# These say that the GPU is withheld or busy, or that our own process lacks something.
_BLAMELESS = {
    nvml.NVML_ERROR_NO_PERMISSION,
    nvml.NVML_ERROR_OPERATING_SYSTEM,
    nvml.NVML_ERROR_IN_USE,
    nvml.NVML_ERROR_MEMORY,
    *_NEVER,
}
# nvmlFieldValue_t's type, result and value. The binding's own attributes are ten times slower to read.
_FIELD_VALUE = struct.Struct("24xii8s")
# By nvmlValueType_t.
_VALUE_TYPES = dict(enumerate(struct.Struct(code).unpack_from for code in "dILQqiH"))


class GpuLost(Exception):
    """The GPU has fallen off the bus. Any call can say so."""


def failure_of(errors: set[int]) -> Reading | None:
    """The reading for a GPU that gives these errors in place of answers."""
    if nvml.NVML_ERROR_INSUFFICIENT_POWER in errors:
        return Reading.GPU_UNDERPOWERED
    return Reading.GPU_UNREADABLE if errors - _BLAMELESS else None


class Probe:
    def __init__(self, handle: Any) -> None:
        self.handle = handle
        self.not_permitted: set[str] = set()
        self._unanswerable: set[Hashable] = set()
        # The errors of this poll that may pass.
        self.errors: set[int] = set()

    def call(self, what: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """None if there is no answer. `what` names the reading for people."""
        question = (function, *(one for one in arguments if isinstance(one, int)), what)
        if question in self._unanswerable:
            return None
        try:
            return function(self.handle, *arguments)
        except nvml.NVMLError as error:
            self._note(what, question, error.value)
            return None

    def fields(self, what: str, wanted: Iterable[Field]) -> dict[Field, float]:
        """The call succeeds if any one field did, so each has its own result."""
        asked = [field for field in wanted if field not in self._unanswerable]
        if not asked:
            return {}
        try:
            answers = bytes(nvml.nvmlDeviceGetFieldValues(self.handle, asked))
        except nvml.NVMLError as error:
            for field in asked:
                self._note(what, field, error.value)
            return {}
        values = {}
        for field, (kind, result, value) in zip(asked, _FIELD_VALUE.iter_unpack(answers), strict=True):
            if result != nvml.NVML_SUCCESS:
                self._note(what, field, result)
            elif kind in _VALUE_TYPES:
                values[field] = _VALUE_TYPES[kind](value)[0]
        return values

    def supports(self, field: Field) -> bool:
        return field not in self._unanswerable

    def forget(self) -> None:
        """What a GPU supports changes with MIG, and as its links come up."""
        self._unanswerable.clear()
        self.not_permitted.clear()

    def _note(self, what: str, question: Hashable, error: int) -> None:
        if error == nvml.NVML_ERROR_GPU_IS_LOST:
            raise GpuLost
        if error == nvml.NVML_ERROR_NO_PERMISSION:
            self.not_permitted.add(what)
        elif error not in _NEVER:
            self.errors.add(error)
            return
        self._unanswerable.add(question)
