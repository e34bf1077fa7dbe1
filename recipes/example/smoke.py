from importlib.metadata import version

import gpu_example
import torch

on_gpu = torch.cuda.is_available() and "+cu" in version("gpu-example")
values = torch.tensor([1.0, 2.0], device="cuda" if on_gpu else "cpu")
assert gpu_example.scale(values, 3).tolist() == [3.0, 6.0]
