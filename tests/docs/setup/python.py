import numpy as np
import penrose

a = np.random.randn(64, 192)
device = penrose.open()
x, w, out = device.tensor(a, format="bf16"), device.tensor(a.T, format="bfp8"), device.tensor(a, format="bf16")
