"""Ops on the first Vulkan device, beside that device's own copy of a buffer as large as their input."""

import functools

import stridekit as sk
from stridekit.backends import vulkan
from stridekit.backends.vulkan.device import get_device

from .jobs import Job, indices, sample
from .timing import best_times

SIDE = 4096


def on_device(shape, dtype="float32"):
    return sk.to_copy(sample(shape, dtype), backend="vulkan")


def picks(shape):
    return sk.to_copy(indices(shape, SIDE, "int32"), backend="vulkan")


JOBS = {
    "copy": lambda: Job("copy", on_device((SIDE, SIDE))),
    "transpose f32": lambda: Job("transpose_copy", on_device((SIDE, SIDE)), 0, 1),
    "transpose u8": lambda: Job("transpose_copy", on_device((SIDE, SIDE), "u1"), 0, 1),
    "HWC to CHW u8": lambda: Job("permute_copy", on_device((2160, 3840, 3), "u1"), (2, 0, 1)),
    "pack channels": lambda: Job("reorder", on_device((4, 30, 256, 256)), "abcd", "aBcd4b"),
    "f32 to f16": lambda: Job("to_copy", on_device((SIDE, SIDE)), "float16"),
    "quantize": lambda: Job("quantize", on_device((SIDE, SIDE)), 0.8),
    "embedding": lambda: Job("embedding", on_device((SIDE, SIDE)), picks(SIDE)),
    "gather": lambda: Job("gather", on_device((SIDE, SIDE)), 1, picks((SIDE, SIDE))),
    "tril": lambda: Job("tril", on_device((SIDE, SIDE))),
}


def finished(call):
    call()
    vulkan.synchronize()


def copy_buffer(source, target):
    gpu = get_device(0).gpu
    encoder = gpu.create_command_encoder()
    encoder.copy_buffer_to_buffer(source.buffer, 0, target.buffer, 0, source.buffer.size)
    gpu.queue.submit([encoder.finish()])


class Ops:
    params = (list(JOBS),)
    param_names = ("case",)

    def setup(self, case):
        job = JOBS[case]()
        copy = functools.partial(copy_buffer, job.args[0], sk.empty_like(job.args[0]))
        self.op = functools.partial(finished, job.bind(out=job.bind()()))
        self.buffer_copy = functools.partial(finished, copy)
        self.buffer_copy()

    def time_op(self, case):
        self.op()

    def time_buffer_copy(self, case):
        self.buffer_copy()

    def track_share_of_copy_speed(self, case):
        times = best_times({"op": self.op, "copy": self.buffer_copy}, seconds=0.2)
        return 100 * times["copy"] / times["op"]

    track_share_of_copy_speed.unit = "percent"


class Transfers:
    params = ([8, SIDE],)
    param_names = ("side",)

    def setup(self, side):
        self.host, self.device = sample((side, side)), on_device((side, side))

    def time_to_device(self, side):
        finished(lambda: sk.to_copy(self.host, backend="vulkan"))

    def time_to_host(self, side):
        sk.to_copy(self.device, backend="cpu")
