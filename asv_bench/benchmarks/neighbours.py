"""What the threads and the memory cache cost the rest of the machine."""

import multiprocessing
import os
import time

import psutil

import stridekit as sk

from .cases import FAMILIES

CACHE_LIMIT = 64 << 20


class Oversubscribed:
    params = ([1000, 10_000],)
    param_names = ("kilobytes",)
    unit = "times the one-thread time"

    def track_four_processes_on_two_cores(self, kilobytes):
        return _four_processes(kilobytes, threads=2) / _four_processes(kilobytes, threads=1)


def _four_processes(kilobytes, threads):
    context = multiprocessing.get_context("fork")
    with context.Pool(4, _join_the_others, (threads, context.Barrier(4))) as pool:
        return min(max(pool.map(_transposes, [kilobytes] * 4, chunksize=1)) for _ in range(3))


def _join_the_others(threads, barrier):
    global _start
    _start = barrier
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    sk.set_num_threads(threads)


def _transposes(kilobytes):
    call = FAMILIES["transpose"](kilobytes).bind()
    _start.wait()
    began = time.perf_counter()
    for _ in range(500_000 // kilobytes):
        call()
    return time.perf_counter() - began


class Idle:
    unit = "cores"

    def track_cpu_use(self):
        FAMILIES["transpose"](10_000).bind()()
        time.sleep(0.01)
        began = time.process_time()
        time.sleep(0.5)
        return (time.process_time() - began) / 0.5


class MemoryCache:
    """What stays resident after results of many sizes have died, as a share of the cache's limit."""

    unit = "limits"

    def setup(self):
        sk.set_memory_cache_limit(CACHE_LIMIT)
        self.before = psutil.Process().memory_info().rss
        results = [sk.expand_copy([1.0], (megabytes << 17,)) for megabytes in range(8, 40, 2)]
        results.clear()

    def track_kept(self):
        return (psutil.Process().memory_info().rss - self.before) / CACHE_LIMIT

    def track_kept_after_release(self):
        sk.release_memory()
        return self.track_kept()
