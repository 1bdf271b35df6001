"""Makes NVML calls for one GPU, and remembers the unsupported ones so that they are not repeated."""

import struct
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import pynvml as nvml

from sentinel_shared.readings import Reading

# A field's id, and its scope: the link, for those that have one.
Field = tuple[int, int]

_UNSUPPORTED = {
    nvml.NVML_ERROR_NOT_SUPPORTED,
    nvml.NVML_ERROR_INVALID_ARGUMENT,
    nvml.NVML_ERROR_FUNCTION_NOT_FOUND,
    nvml.NVML_ERROR_ARGUMENT_VERSION_MISMATCH,
    nvml.NVML_ERROR_DEPRECATED,
}
# These errors are no fault of the GPU: it is restricted or busy, or this process lacks a resource.
_BLAMELESS = {
    nvml.NVML_ERROR_NO_PERMISSION,
    nvml.NVML_ERROR_OPERATING_SYSTEM,
    nvml.NVML_ERROR_IN_USE,
    nvml.NVML_ERROR_MEMORY,
    *_UNSUPPORTED,
}
# nvmlFieldValue_t's type, result and value. The binding's own attributes are ten times slower to read.
_FIELD_VALUE = struct.Struct("24xii8s")
# By nvmlValueType_t.
_VALUE_TYPES = dict(enumerate(struct.Struct(code).unpack_from for code in "dILQqiH"))


class GpuLost(Exception):
    """The GPU has fallen off the bus. Any call can say so."""


def failure_of(errors: set[int]) -> Reading | None:
    """Returns the flag to set for a GPU that gives only these errors, or None if it is not at fault."""
    if nvml.NVML_ERROR_INSUFFICIENT_POWER in errors:
        return Reading.GPU_UNDERPOWERED
    return Reading.GPU_UNREADABLE if errors - _BLAMELESS else None


class Probe:
    def __init__(self, handle: Any) -> None:
        self.handle = handle
        self.not_permitted: set[str] = set()
        self._unsupported: set[Hashable] = set()
        # The errors in this poll that may be temporary.
        self.errors: set[int] = set()

    def call(self, what: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Returns None if the call fails. `what` names the reading in `status`."""
        query = (function, *(one for one in arguments if isinstance(one, int)), what)
        if query in self._unsupported:
            return None
        try:
            return function(self.handle, *arguments)
        except nvml.NVMLError as error:
            self._note(what, query, error.value)
            return None

    def fields(self, what: str, wanted: Iterable[Field]) -> dict[Field, float]:
        """Returns the fields that could be read. NVML gives each field its own result code."""
        asked = [field for field in wanted if field not in self._unsupported]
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
        return field not in self._unsupported

    def forget(self) -> None:
        """Retries unsupported calls, because support changes with MIG and as links come up."""
        self._unsupported.clear()
        self.not_permitted.clear()

    def _note(self, what: str, query: Hashable, error: int) -> None:
        if error == nvml.NVML_ERROR_GPU_IS_LOST:
            raise GpuLost
        if error == nvml.NVML_ERROR_NO_PERMISSION:
            self.not_permitted.add(what)
        elif error not in _UNSUPPORTED:
            self.errors.add(error)
            return
        self._unsupported.add(query)
