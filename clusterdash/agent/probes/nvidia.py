"""This host's NVIDIA GPUs, through the copy of pynvml that the engine sends. Any call here may block for good."""

from __future__ import annotations

from clusterdash.system.processes import libc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from clusterdash.protocol.facts import Readings

# NVML's reasons for a lowered clock, less those that only say "idle" or "as configured".
_THROTTLES = {"power": 0x04 | 0x80, "heat": 0x20 | 0x40, "hardware": 0x08}


def load() -> Any:
    import pynvml

    getattr(libc, "malloc_trim", int)(0)  # compiling it takes more memory than all the rest of the agent
    return pynvml


class Nvidia:
    def __init__(self) -> None:
        self._nvml = load()
        self._started = False

    def read(self) -> Readings:
        """A reading that the driver does not give is None."""
        nvml = self._nvml
        try:
            if not self._started:
                nvml.nvmlInit()
                self._started = True
            number = nvml.nvmlDeviceGetCount()
        except nvml.NVMLError as error:
            if error.value == nvml.NVML_ERROR_DRIVER_NOT_LOADED:
                return {"gpu_note": "no GPU: the NVIDIA driver is not loaded"}
            return {"gpu_note": f"NVML: {error}", "driver_failed": True}
        return {"gpus": list(map(self._device, range(number)))} if number else {"gpu_note": "no GPU"}

    def _device(self, index: int) -> Readings:
        nvml, device = self._nvml, _Device(self._nvml)
        if not device.open(nvml.nvmlDeviceGetHandleByIndex, index):
            return {"error": device.error or "cannot be opened"}
        ask = device.ask

        def either(old: str, new: str) -> Any:
            """CUDA 14 drops the old name, and old drivers lack the new."""
            return getattr(nvml, old, None) or getattr(nvml, new, None)

        power = [ask(nvml.nvmlDeviceGetPowerUsage), ask(nvml.nvmlDeviceGetEnforcedPowerLimit)]
        reasons = ask(either("nvmlDeviceGetCurrentClocksThrottleReasons", "nvmlDeviceGetCurrentClocksEventReasons"))
        kinds = nvml.NVML_MEMORY_ERROR_TYPE_CORRECTED, nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED
        ecc = [ask(nvml.nvmlDeviceGetTotalEccErrors, kind, nvml.NVML_VOLATILE_ECC) for kind in kinds]
        reading = {
            **device.usage(),
            "temperature": ask(
                either("nvmlDeviceGetTemperature", "nvmlDeviceGetTemperatureV"), nvml.NVML_TEMPERATURE_GPU
            ),
            "power": [None if milliwatts is None else milliwatts // 1000 for milliwatts in power],
            "throttle": None if reasons is None else [name for name, bits in _THROTTLES.items() if reasons & bits],
            "ecc": None if None in ecc else ecc,
        }
        if (ask(nvml.nvmlDeviceGetMigMode) or [0])[0]:
            reading["mig"] = []
            for number in range(ask(nvml.nvmlDeviceGetMaxMigDeviceCount) or 0):
                if (instance := _Device(nvml)).open(nvml.nvmlDeviceGetMigDeviceHandleByIndex, device.handle, number):
                    reading["mig"].append(instance.usage())
        return {**reading, "error": device.error} if device.error else reading


class _Device:
    """A card, or a MIG instance on one."""

    def __init__(self, nvml: Any) -> None:
        self._nvml = nvml
        self.handle: Any = None
        self.error = ""

    def open(self, function: Callable[..., Any], *arguments: object) -> bool:
        self.handle = self._call(function, *arguments)
        return self.handle is not None

    def ask(self, function: Callable[..., Any] | None, *arguments: object) -> Any:
        return function and self._call(function, self.handle, *arguments)

    def usage(self) -> Readings:
        nvml, ask = self._nvml, self.ask
        use, memory = ask(nvml.nvmlDeviceGetUtilizationRates), ask(nvml.nvmlDeviceGetMemoryInfo)
        computing, drawing = self._processes("Compute"), self._processes("Graphics") or ()
        processes = {
            process.pid: {"pid": process.pid, "memory": process.usedGpuMemory, "display": display}
            for listed, display in ((drawing, True), (computing or (), False))
            for process in listed
        }
        return {
            "name": ask(nvml.nvmlDeviceGetName),
            "uuid": ask(nvml.nvmlDeviceGetUUID),
            "use": None if use is None else use.gpu,
            "memory": None if memory is None else [memory.used, memory.total],
            "processes": None if computing is None else list(processes.values()),
        }

    def _processes(self, kind: str) -> Any:
        """pynvml's function without a version raises where the driver is older than the newest version."""
        functions = (getattr(self._nvml, f"nvmlDeviceGet{kind}RunningProcesses_v{number}", None) for number in (3, 2))
        return next((found for found in map(self.ask, functions) if found is not None), None)

    def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        nvml = self._nvml
        try:
            return function(*arguments)
        except nvml.NVMLError as error:
            if error.value in (nvml.NVML_ERROR_GPU_IS_LOST, nvml.NVML_ERROR_RESET_REQUIRED, nvml.NVML_ERROR_UNKNOWN):
                self.error = str(error)
        except UnicodeDecodeError:  # a name, under some drivers
            pass
        return None
