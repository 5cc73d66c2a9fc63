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

ALIGNMENT = 256  # Every device accepts a binding whose offset is a multiple of this.
OPERANDS = 4  # A shader has a target, a source and two more operands.
JOB_BYTES = 1280  # This is the size of the struct `Job` in job.wgsl, rounded up to a multiple of ALIGNMENT.

_FLOAT64_FEATURES = {"shader-f64", "shader-int64"}
_INTERFACES = ("Vulkan", "Metal", "D3D12")
_PREFERENCE = {"DiscreteGPU": 0, "IntegratedGPU": 1, "CPU": 3}
_LARGEST_OFFSET = 2**31 - 1  # Shaders keep offsets in 32 bits, with a sign.
_TRANSFER_BYTES = 32 << 20  # A transfer to or from the host moves this many bytes at a time.
_DISPATCHES_PER_SUBMISSION = 256  # One submission holds at most this many dispatches.

_lock = threading.Lock()
_devices: dict[int, "Device"] = {}


class Binding(NamedTuple):
    """The range of a buffer's bytes that a shader sees as one of its operands."""

    buffer: wgpu.GPUBuffer
    offset: int
    size: int


class Dispatch(NamedTuple):
    """One run of a shader."""

    shader: Shader
    bindings: tuple[Binding, ...]  # There is one for each operand.
    job: bytes  # These bytes fill the struct `Job` in job.wgsl.
    groups: int  # The run needs this many workgroups.


class Fault(NamedTuple):
    """A bad value that a shader has reported with `raise`."""

    code: int  # This tells which lookup or factor held the value.
    bits: int  # These are the bits of the value.


class Device:
    """An open GPU, with its limits and its compiled shaders."""

    def __init__(self, adapter: wgpu.GPUAdapter) -> None:
        self.name = adapter.info["device"]
        self.has_float64 = adapter.features >= _FLOAT64_FEATURES
        self.gpu = adapter.request_device_sync(required_features=sorted(_FLOAT64_FEATURES) if self.has_float64 else [])
        limits = self.gpu.limits
        self.largest_buffer = min(limits["max-buffer-size"], _LARGEST_OFFSET) // 16 * 16
        self.largest_binding = min(limits["max-storage-buffer-binding-size"], _LARGEST_OFFSET) // ALIGNMENT * ALIGNMENT
        self.widest_dispatch = min(limits["max-compute-workgroups-per-dimension"], 65535)
        # The slots hold the target, the other operands, the job and the flag, in that order.
        kinds = ["storage", *["read-only-storage"] * (OPERANDS - 1), "read-only-storage", "storage"]
        self._binding_layout = self.gpu.create_bind_group_layout(
            entries=[
                {"binding": slot, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": {"type": kind}}
                for slot, kind in enumerate(kinds)
            ]
        )
        self._layout = self.gpu.create_pipeline_layout(bind_group_layouts=[self._binding_layout])
        self.pipeline = functools.cache(self._compiled)
        self.zeros = self.buffer(16)  # This buffer is bound in place of an operand that has no memory.
        self._idle_flag = self.buffer(16)  # This flag is bound when nobody will read it.

    def buffer(self, nbytes: int) -> wgpu.GPUBuffer:
        """Return a new buffer of zeros, with its size rounded up to a multiple of 16 bytes.

        The buffer is never empty, because binding an empty one aborts the process.
        """
        if nbytes > self.largest_buffer:
            raise MemoryError(f"the array needs {nbytes} bytes, but one on {self.name} holds {self.largest_buffer}")
        usage = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC | wgpu.BufferUsage.COPY_DST
        try:
            return self.gpu.create_buffer(size=max(nbytes + -nbytes % 16, 16), usage=usage)
        except wgpu.GPUError as error:
            raise MemoryError(f"the array needs {nbytes} bytes, which {self.name} does not have free") from error

    def upload(self, data: np.ndarray) -> wgpu.GPUBuffer:
        """Return a new buffer that holds the given bytes."""
        buffer = self.buffer(data.size)
        for start in range(0, data.size, _TRANSFER_BYTES):
            piece = data[start : start + _TRANSFER_BYTES]
            self.gpu.queue.write_buffer(buffer, start, np.pad(piece, (0, -piece.size % 4)) if piece.size % 4 else piece)
            self.gpu.queue.submit([])
        return buffer

    def download(self, buffer: wgpu.GPUBuffer) -> np.ndarray:
        """Wait for the queued work, and return a buffer's bytes."""
        data = np.empty(buffer.size, np.uint8)
        for start in range(0, data.size, _TRANSFER_BYTES):
            piece = data[start : start + _TRANSFER_BYTES]
            piece[:] = self.gpu.queue.read_buffer(buffer, start, piece.size)
        return data

    def wait(self) -> None:
        self.gpu.queue.on_submitted_work_done_sync()

    def run(self, dispatches: Iterable[Dispatch]) -> None:
        """Queue the dispatches, and return without waiting for them."""
        self._submit(iter(dispatches), self._idle_flag)

    def run_watched(self, dispatches: Iterable[Dispatch]) -> list[int]:
        """Run the dispatches, wait for them, and return the four words of the struct `Flag` in job.wgsl."""
        flag = self.buffer(16)
        self._submit(iter(dispatches), flag)
        return self.download(flag).view(np.uint32).tolist()

    def run_checked(self, dispatches: Iterable[Dispatch]) -> Fault | None:
        """Run the dispatches, wait for them, and return the bad value that one has reported, if any."""
        raised, code, low, high = self.run_watched(dispatches)
        return Fault(code, high << 32 | low) if raised else None

    def _submit(self, dispatches: Iterator[Dispatch], flag: wgpu.GPUBuffer) -> None:
        """Queue the dispatches in batches, with `flag` as the buffer to which they report."""
        while batch := list(itertools.islice(dispatches, _DISPATCHES_PER_SUBMISSION)):
            jobs = self.buffer(len(batch) * JOB_BYTES)
            self.gpu.queue.write_buffer(jobs, 0, b"".join(dispatch.job.ljust(JOB_BYTES, b"\0") for dispatch in batch))
            encoder = self.gpu.create_command_encoder()
            compute = encoder.begin_compute_pass()
            for place, dispatch in enumerate(batch):
                bindings = (
                    *dispatch.bindings,
                    Binding(jobs, place * JOB_BYTES, JOB_BYTES),
                    Binding(flag, 0, flag.size),
                )
                entries = [{"binding": slot, "resource": binding._asdict()} for slot, binding in enumerate(bindings)]
                compute.set_pipeline(self.pipeline(dispatch.shader))
                compute.set_bind_group(0, self.gpu.create_bind_group(layout=self._binding_layout, entries=entries))
                # A device limits the workgroups along one axis, so they are laid out in rows.
                rows = -(-dispatch.groups // self.widest_dispatch)
                compute.dispatch_workgroups(-(-dispatch.groups // rows), rows)
            compute.end()
            self.gpu.queue.submit([encoder.finish()])

    def _compiled(self, shader: Shader) -> wgpu.GPUComputePipeline:
        module = self.gpu.create_shader_module(code=shader.source())
        return self.gpu.create_compute_pipeline(layout=self._layout, compute={"module": module, "entry_point": "main"})


def get_device(index: int) -> Device:
    """Return the device with that index, and open it if this is its first use."""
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
    """Return the names of "vulkan:0", "vulkan:1" and so on. Discrete GPUs come first, and software drivers last."""
    return [adapter.info["device"] for adapter in _adapters()]


def synchronize(device: int = 0) -> None:
    """Wait until a device has done all the work that ops have queued."""
    get_device(device).wait()


def _adapters() -> list[wgpu.GPUAdapter]:
    """Return the usable GPUs, best first. Raise `RuntimeError` in a forked child, where they cannot be used."""
    # This check comes before any use of the lock, which a forked child may have inherited while it was held.
    if _first_process() != os.getpid():
        raise RuntimeError("backend 'vulkan' was in use before this process forked; start workers with 'spawn'")
    return _discovered()


@functools.cache
def _first_process() -> int:
    """Return the id of the process that first used this backend. A forked child inherits the cached answer."""
    return os.getpid()


@functools.cache
def _discovered() -> list[wgpu.GPUAdapter]:
    with _lock:
        found = wgpu.gpu.enumerate_adapters_sync()
    adapters = sorted((adapter for adapter in found if adapter.info["backend_type"] in _INTERFACES), key=_rank)
    # A GPU appears once for each interface that reaches it, so only the best adapter's interface is kept.
    return [adapter for adapter in adapters if _rank(adapter)[1] == _rank(adapters[0])[1]]


def _rank(adapter: wgpu.GPUAdapter) -> tuple[int, int]:
    """Return a key that sorts adapters by their kind of GPU and then by their interface, best first."""
    return _PREFERENCE.get(adapter.info["adapter_type"], 2), _INTERFACES.index(adapter.info["backend_type"])
