"""Filter a recording of many channels, cut it into epochs, and average their spectra, with SciPy."""

import numpy as np
from scipy import signal

rng = np.random.default_rng(3)
recording = rng.integers(-2000, 2000, (400_000, 32), np.int16)
channels = recording.T.astype(np.float64, order="C") * 0.195
channels -= channels.mean(axis=0)
filtered = signal.sosfiltfilt(signal.butter(2, [1, 40], "bandpass", fs=1000, output="sos"), channels)
del channels
events = np.sort(rng.integers(500, 399_000, 300))
epochs = np.stack([filtered[:, event - 200 : event + 800] for event in events])
epochs = epochs[np.ptp(epochs, axis=2).max(axis=1) < 600]
epochs -= epochs[..., :200].mean(axis=2, keepdims=True)
spectra = np.abs(np.fft.rfft(epochs * np.hanning(1000))) ** 2
print(len(epochs), round(spectra.mean(), 3), round(np.corrcoef(filtered[:, ::4]).sum(), 6))
