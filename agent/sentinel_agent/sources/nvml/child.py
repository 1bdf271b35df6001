"""The only process that loads NVML. It polls once for each line on its input, and forwards events.

The process releases the GPUs by exiting.
"""

# ruff: noqa: E402

import ctypes
import os
import signal
import sys
import threading
import time
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import msgspec

# pynvml imports `find_library` and never calls it. Its module's own imports cost 1 MB, so they are put off.
_deferred: Any = SimpleNamespace(find_library=lambda name: import_module("ctypes.util").find_library(name))
sys.modules["ctypes.util"] = _deferred
import pynvml as nvml

del sys.modules["ctypes.util"]

from sentinel_agent.base.gpu_state import GpuState
from sentinel_agent.sources.nvml.device import Device
from sentinel_agent.sources.nvml.messages import Access, Begun, Event, Finished, Message, Polled
from sentinel_agent.sources.nvml.probe import GpuLost, failure_of

_ACCESS = {
    nvml.NVML_ERROR_LIBRARY_NOT_FOUND: Access.NO_LIBRARY,
    nvml.NVML_ERROR_DRIVER_NOT_LOADED: Access.NO_DRIVER,
    nvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: Access.MISMATCH,
    nvml.NVML_ERROR_NO_PERMISSION: Access.NOT_PERMITTED,
}
# Every event except changes of clock and performance state, which all jobs cause and polls cover.
_EVENTS = ~(nvml.nvmlEventTypeClock | nvml.nvmlEventTypePState)
_WAIT_MS = 10_000
# In a flood, the same event from the same GPU is forwarded once in this many seconds.
_REPEAT_AFTER = 1.0
_PR_SET_PDEATHSIG = 1
_CONTROL = "/dev/nvidiactl"


class Session:
    def __init__(self, last: int, library: str, root: str) -> None:
        """`last` is the index of the GPU that hung the previous child. The others are read before it.

        `library` is "" for the system's own. `root` is the GPU Operator's driver root, if it is from there.
        """
        self._last, self._library, self._root = last, library, root
        self._begun: Begun | None = None
        self._devices: dict[int, Device] = {}
        self._event_errors: dict[int, str] = {}
        # Send the library's own output to stderr, so that it cannot corrupt the messages.
        self._output = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)

    def poll(self) -> None:
        try:
            self._begun = self._begun or self._start()
        except nvml.NVMLError as error:
            self._send(Finished(_ACCESS.get(error.value, Access.FAILED), str(error)))
            return
        except OSError as error:
            self._send(Finished(Access.FAILED, str(error)))
            return
        self._send(self._begun)
        for index in self._begun.order:
            self._send(self._poll(index, self._begun.driver))
        self._send(Finished(Access.OK, ", ".join(sorted(set(self._event_errors.copy().values())))))

    def _start(self) -> Begun:
        if self._library and nvml.nvmlLib is None:
            # By its path, because the C library beside it may not suit this Python.
            nvml.nvmlLib = ctypes.CDLL(self._library)
            _reach_devices(self._root)
        nvml.nvmlInit()
        order = sorted(range(nvml.nvmlDeviceGetCount()), key=lambda index: index == self._last)
        return Begun(nvml.nvmlSystemGetDriverVersion(), order)

    def _poll(self, index: int, driver: str) -> Polled:
        device = self._devices.get(index)
        try:
            if device is None:
                device = self._devices[index] = Device(index, nvml.nvmlDeviceGetHandleByIndex(index), driver)
                self._subscribe(index, device)
            return device.poll()
        except (GpuLost, nvml.NVMLError_GpuIsLost):
            return Polled(index, GpuState.LOST, device.gpu if device else None)
        except nvml.NVMLError as error:
            gpu, failure = device.gpu if device else None, failure_of({error.value})
            return Polled(index, GpuState.UNREADABLE, gpu, problem=str(error), failure=failure)

    def _subscribe(self, index: int, device: Device) -> None:
        """Each GPU has its own set and thread: a lost GPU fails every wait on the set that it is in."""
        # NVML registers no event at all if the mask has a bit that the GPU does not support.
        supported = device.probe.call("events", nvml.nvmlDeviceGetSupportedEventTypes)
        if not supported or not supported & _EVENTS:
            return
        try:
            events = nvml.nvmlEventSetCreate()
            nvml.nvmlDeviceRegisterEvents(device.probe.handle, supported & _EVENTS, events)
        except nvml.NVMLError as error:
            self._event_errors[index] = f"no events: {error}"
            return
        threading.Thread(target=self._listen, args=(index, device.gpu.device, events), daemon=True).start()

    def _listen(self, index: int, device: str, events: Any) -> None:
        forwarded: dict[int | None, float] = {}
        while True:
            try:
                event = nvml.nvmlEventSetWait_v2(events, _WAIT_MS)
            except nvml.NVMLError_Timeout:
                self._event_errors.pop(index, None)
                continue
            except nvml.NVMLError as error:
                if index not in self._event_errors:
                    self._send(Event(device))
                self._event_errors[index] = f"no events: {error}"
                time.sleep(_WAIT_MS / 1000)
                continue
            xid = event.eventData if event.eventType == nvml.nvmlEventTypeXidCriticalError else None
            now = time.monotonic()
            if xid not in forwarded or now - forwarded[xid] >= _REPEAT_AFTER:
                forwarded[xid] = now
                self._send(Event(device, xid))

    def _send(self, message: Message) -> None:
        # A buffered file locks around each write, so messages from different threads do not mix.
        self._output.write(msgspec.json.encode(message) + b"\n")
        self._output.flush()


def _reach_devices(root: str) -> None:
    """The Operator's driver has its devices only under its root. Copies in the host's /dev break CRI-O."""
    if root and not Path(_CONTROL).exists() and Path(root + _CONTROL).exists():
        try:
            os.chroot(root)
        except PermissionError:
            raise OSError(f"the GPUs' devices are only under {root}, and that takes CAP_SYS_CHROOT") from None
        os.chdir("/")


def main() -> None:
    # Have the kernel kill this process when the daemon dies: in a hung call it would not see EOF.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    session = Session(int(sys.argv[1]), *sys.argv[2:])
    for _ in sys.stdin.buffer:
        session.poll()
    os._exit(0)


if __name__ == "__main__":
    main()
