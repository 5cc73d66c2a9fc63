"""GPUs, by way of Vulkan, Metal or Direct3D: finding them, their buffers, and running shaders on them."""

import functools
import itertools
import os
import threading
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from stridekit.backends.vulkan.shaders import Shader

try:
    import wgpu  # type: ignore[import-untyped]
except ModuleNotFoundError as error:
    raise ImportError("backend 'vulkan' needs the wgpu package: pip install 'stridekit[vulkan]'") from error

ALIGNMENT = 256  # No device asks more of a binding's offset.
OPERANDS = 4
JOB_BYTES = 1280  # The Job of job.wgsl, up to a multiple of ALIGNMENT.

_FLOAT64_FEATURES = {"shader-f64", "shader-int64"}
_INTERFACES = ("Vulkan", "Metal", "D3D12")
_PREFERENCE = {"DiscreteGPU": 0, "IntegratedGPU": 1, "CPU": 3}
_ADDRESSABLE = 2**31 - 1  # Shaders keep offsets in 32 bits, with a sign.
_STAGED = 32 << 20  # Bytes on their way to or from the host at a time.
_BATCH = 256  # Dispatches in one submission.

_lock = threading.Lock()
_devices: dict[int, "Device"] = {}


class Window(NamedTuple):
    """The part of a buffer that is bound."""

    buffer: wgpu.GPUBuffer
    offset: int
    size: int


class Dispatch(NamedTuple):
    shader: Shader
    windows: tuple[Window, ...]
    job: bytes
    groups: int


class Fault(NamedTuple):
    """What a shader passed to `raise`."""

    code: int
    bits: int


class Device:
    def __init__(self, adapter: wgpu.GPUAdapter) -> None:
        self.name = adapter.info["device"]
        self.has_float64 = adapter.features >= _FLOAT64_FEATURES
        self.gpu = adapter.request_device_sync(required_features=sorted(_FLOAT64_FEATURES) if self.has_float64 else [])
        limits = self.gpu.limits
        self.largest_buffer = min(limits["max-buffer-size"], _ADDRESSABLE) // 16 * 16
        self.largest_window = min(limits["max-storage-buffer-binding-size"], _ADDRESSABLE) // ALIGNMENT * ALIGNMENT
        self.widest_dispatch = min(limits["max-compute-workgroups-per-dimension"], 65535)
        kinds = ["storage", *["read-only-storage"] * (OPERANDS - 1), "read-only-storage", "storage"]
        self._bindings = self.gpu.create_bind_group_layout(
            entries=[
                {"binding": slot, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": {"type": kind}}
                for slot, kind in enumerate(kinds)
            ]
        )
        self._layout = self.gpu.create_pipeline_layout(bind_group_layouts=[self._bindings])
        self.pipeline = functools.cache(self._compiled)
        self.zeros = self.buffer(16)
        self._idle_flag = self.buffer(16)

    def buffer(self, nbytes: int) -> wgpu.GPUBuffer:
        """Zeros, in whole 16-byte cells and never none, since an empty binding aborts the process."""
        if nbytes > self.largest_buffer:
            raise MemoryError(f"the array needs {nbytes} bytes, but one on {self.name} holds {self.largest_buffer}")
        usage = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
        try:
            return self.gpu.create_buffer(size=max(nbytes + -nbytes % 16, 16), usage=usage)
        except wgpu.GPUError as error:
            raise MemoryError(f"the array needs {nbytes} bytes, which {self.name} does not have free") from error

    def upload(self, data: np.ndarray) -> wgpu.GPUBuffer:
        """A buffer with the given bytes."""
        buffer = self.buffer(data.size)
        for start in range(0, data.size, _STAGED):
            piece = data[start : start + _STAGED]
            self.gpu.queue.write_buffer(buffer, start, np.pad(piece, (0, -piece.size % 4)) if piece.size % 4 else piece)
            self.gpu.queue.submit([])
        return buffer

    def download(self, buffer: wgpu.GPUBuffer) -> np.ndarray:
        """A buffer's bytes, once the work before is done."""
        data = np.empty(buffer.size, np.uint8)
        for start in range(0, data.size, _STAGED):
            piece = data[start : start + _STAGED]
            piece[:] = self.gpu.queue.read_buffer(buffer, start, piece.size)
        return data

    def wait(self) -> None:
        self.gpu.queue.on_submitted_work_done_sync()

    def run(self, dispatches: Iterable[Dispatch]) -> None:
        """Queue the dispatches, and return without waiting for them."""
        self._submit(iter(dispatches), self._idle_flag)

    def run_watched(self, dispatches: Iterable[Dispatch]) -> list[int]:
        """Run the dispatches, and wait for the words of their flag."""
        flag = self.buffer(16)
        self._submit(iter(dispatches), flag)
        return self.download(flag).view(np.uint32).tolist()

    def run_checked(self, dispatches: Iterable[Dispatch]) -> Fault | None:
        """Run the dispatches, and wait to learn whether one raised its flag."""
        raised, code, low, high = self.run_watched(dispatches)
        return Fault(code, high << 32 | low) if raised else None

    def _submit(self, dispatches: Iterator[Dispatch], flag: wgpu.GPUBuffer) -> None:
        while batch := list(itertools.islice(dispatches, _BATCH)):
            jobs = self.buffer(len(batch) * JOB_BYTES)
            self.gpu.queue.write_buffer(jobs, 0, b"".join(dispatch.job.ljust(JOB_BYTES, b"\0") for dispatch in batch))
            encoder = self.gpu.create_command_encoder()
            compute = encoder.begin_compute_pass()
            for place, dispatch in enumerate(batch):
                windows = (*dispatch.windows, Window(jobs, place * JOB_BYTES, JOB_BYTES), Window(flag, 0, flag.size))
                entries = [{"binding": slot, "resource": window._asdict()} for slot, window in enumerate(windows)]
                compute.set_pipeline(self.pipeline(dispatch.shader))
                compute.set_bind_group(0, self.gpu.create_bind_group(layout=self._bindings, entries=entries))
                rows = -(-dispatch.groups // self.widest_dispatch)
                compute.dispatch_workgroups(-(-dispatch.groups // rows), rows)
            compute.end()
            self.gpu.queue.submit([encoder.finish()])

    def _compiled(self, shader: Shader) -> wgpu.GPUComputePipeline:
        module = self.gpu.create_shader_module(code=shader.source())
        return self.gpu.create_compute_pipeline(layout=self._layout, compute={"module": module, "entry_point": "main"})


def get_device(index: int) -> Device:
    """The device of that index, opened if this is its first use."""
    adapters = _adapters()
    if not adapters:
        raise RuntimeError(
            "backend 'vulkan' found no Vulkan, Metal or Direct3D 12 driver; install that of your GPU, "
            "or a software one (on Debian and Ubuntu: apt install mesa-vulkan-drivers libvulkan1)"
        )
    if not 0 <= index < len(adapters):
        known = ", ".join(f"'vulkan:{place}' ({name})" for place, name in enumerate(list_devices()))
        raise ValueError(f"backend is 'vulkan:{index}', but the Vulkan devices are {known}")
    with _lock:
        if index not in _devices:
            _devices[index] = Device(adapters[index])
        return _devices[index]


def list_devices() -> list[str]:
    """The names of "vulkan:0", "vulkan:1" and so on: discrete GPUs first, software drivers last."""
    return [adapter.info["device"] for adapter in _adapters()]


def synchronize(device: int = 0) -> None:
    """Wait until a device has done all the work that ops have queued."""
    get_device(device).wait()


def _adapters() -> list[wgpu.GPUAdapter]:
    # This check comes before any use of the lock, which a forked child may have inherited while it was held.
    if _first_process() != os.getpid():
        raise RuntimeError("backend 'vulkan' was in use before this process forked; start workers with 'spawn'")
    return _discovered()


@functools.cache
def _first_process() -> int:
    return os.getpid()


@functools.cache
def _discovered() -> list[wgpu.GPUAdapter]:
    with _lock:
        found = wgpu.gpu.enumerate_adapters_sync()
    adapters = sorted((adapter for adapter in found if adapter.info["backend_type"] in _INTERFACES), key=_rank)
    # A GPU appears once for each interface that reaches it, so only that of the best adapter counts.
    return [adapter for adapter in adapters if _rank(adapter)[1] == _rank(adapters[0])[1]]


def _rank(adapter: wgpu.GPUAdapter) -> tuple[int, int]:
    return _PREFERENCE.get(adapter.info["adapter_type"], 2), _INTERFACES.index(adapter.info["backend_type"])
