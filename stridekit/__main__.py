"""``python -m stridekit``. That command seldom gets this far, since `__init__.py` hands over to the launcher first."""

from stridekit._accelerate.launcher import launch

if __name__ == "__main__":
    launch()
