from pathlib import Path

import torch

torch.ops.load_library(str(Path(__file__).with_name("ops.so")))


def scale(tensor: torch.Tensor, factor: float) -> torch.Tensor:
    return torch.ops.gpu_example.scale(tensor, factor)
