"""Token embeddings looked up in a memory-mapped float16 table, as float32. Only the rows in use are read."""

import tempfile
from pathlib import Path

import numpy as np
from race import race

import stridekit as sk

VOCABULARY, WIDTH = 32_000, 256

rng = np.random.default_rng(0)
tokens = rng.zipf(1.2, (16, 1024)) % VOCABULARY

with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # Windows keeps a file that is mapped.
    path = Path(folder, "embeddings.npy")
    np.save(path, rng.standard_normal((VOCABULARY, WIDTH), np.float32).astype(np.float16))
    table = np.load(path, mmap_mode="r")
    race(
        "Look up 16,384 tokens in a float16 memory map",
        lambda: sk.embedding(table, tokens, dtype="float32"),
        lambda: table[tokens].astype(np.float32),
    )
