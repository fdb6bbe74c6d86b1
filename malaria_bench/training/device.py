"""Where, and at what precision, networks run."""

import platform
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from malaria_bench.core.errors import InputError
from malaria_bench.core.ranks import here

Network = TypeVar("Network", bound=nn.Module)


@dataclass(frozen=True)
class Compute:
    device: torch.device
    precision: str  # float32, or the type that mixed precision uses: bfloat16 or float16

    @property
    def layout(self) -> torch.memory_format:
        """Channels last is faster, but MPS has given wrong batch-norm gradients with it."""
        return torch.contiguous_format if self.device.type == "mps" else torch.channels_last

    def place(self, network: Network) -> Network:
        return network.to(self.device, memory_format=self.layout)  # type: ignore[call-overload]

    def images(self, pixels: NDArray[np.uint8]) -> Tensor:
        """(N, H, W, 3) bytes -> (N, 3, H, W) from 0 to 1."""
        images = torch.from_numpy(pixels).to(self.device).permute(0, 3, 1, 2).contiguous(memory_format=self.layout)
        return images.float().div_(255)  # dividing the bytes themselves takes forty times as long

    def autocast(self) -> torch.autocast:
        """Uncached: any thread that leaves autocast empties the one cache, which changes how gradients round."""
        kind = torch.float16 if self.precision == "float16" else torch.bfloat16
        return torch.autocast(self.device.type, kind, enabled=self.precision != "float32", cache_enabled=False)

    def describe(self) -> str:
        if self.device.type == "cuda":
            name = torch.cuda.get_device_name(self.device)
        elif self.device.type == "cpu":
            name = f"{platform.machine()} CPU, {torch.get_num_threads()} threads"
        else:
            name = self.device.type.upper()
        return f"{name}, {self.precision}" + f", {here().size} processes" * (here().size > 1)


def choose_compute(device: str = "auto", precision: str = "auto") -> Compute:
    if device == "auto":
        shareable = here().size == 1 or torch.cuda.is_available()
        found = torch.accelerator.current_accelerator(check_available=True) if shareable else None
        device = found.type if found else "cpu"
    if here().size > 1 and device != "cpu":
        _take_own_gpu(device)
    try:
        chosen = torch.zeros(1, device=device).device  # with its index, since each thread has its own current GPU
    except (AssertionError, RuntimeError) as error:
        cause = f"is not available ({str(error).splitlines()[0]})"
        raise InputError(f"device {device!r}", cause, "Use auto, cpu, cuda or mps.") from error
    if chosen.type == "cuda":
        torch.cuda.set_device(chosen)
    return Compute(chosen, _fastest_precision(chosen) if precision == "auto" else precision)


def _take_own_gpu(device: str) -> None:
    if device != "cuda":
        fix = "Use auto, cpu or cuda, and choose GPUs with CUDA_VISIBLE_DEVICES."
        raise InputError(f"device {device!r}", "cannot be used by several processes", fix)
    if (gpus := torch.cuda.device_count()) < here().local_size:
        cause = f"started {here().local_size} processes on this machine, which has {gpus} GPUs"
        raise InputError("torchrun", cause, "Start one for each GPU, or use the device cpu.")
    torch.cuda.set_device(here().local_rank)


def _fastest_precision(device: torch.device) -> str:
    """Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    native = device.type == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()
    return "bfloat16" if native else "float32"
