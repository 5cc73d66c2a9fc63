"""This module lets `threadpoolctl` see and limit our threads. It loads only where that package is installed."""

from threadpoolctl import LibController, register  # type: ignore[import-untyped]

from stridekit._engine.runtime import pool


class Controller(LibController):
    """`threadpoolctl` finds our pool as a loaded library that has this prefix in its name and exports this symbol."""

    user_api = internal_api = "stridekit"
    filename_prefixes = ("pool",)
    check_symbols = ("stridekit_thread_pool",)

    def get_num_threads(self) -> int:
        return pool.get_thread_limit()

    def set_num_threads(self, num_threads: int) -> None:
        pool.set_thread_limit(num_threads)

    def get_version(self) -> str:
        from stridekit import __version__

        return __version__


register(Controller)
