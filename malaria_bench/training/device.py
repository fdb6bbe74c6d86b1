"""Where, and at what precision, networks run."""

import platform
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from malaria_bench.core.errors import InputError

Network = TypeVar("Network", bound=nn.Module)


@dataclass(frozen=True)
class Compute:
    device: torch.device
    bfloat16: bool

    @property
    def layout(self) -> torch.memory_format:
        """Channels last is faster, but MPS has given wrong batch-norm gradients with it."""
        return torch.contiguous_format if self.device.type == "mps" else torch.channels_last

    def place(self, network: Network) -> Network:
        return network.to(self.device, memory_format=self.layout)  # type: ignore[call-overload]

    def images(self, pixels: NDArray[np.uint8]) -> Tensor:
        """(N, H, W, 3) bytes -> (N, 3, H, W) from 0 to 1."""
        return torch.from_numpy(pixels).to(self.device).permute(0, 3, 1, 2).contiguous(memory_format=self.layout) / 255

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)

    def describe(self) -> str:
        if self.device.type == "cuda":
            name = torch.cuda.get_device_name(self.device)
        elif self.device.type == "cpu":
            name = f"{platform.machine()} CPU, {torch.get_num_threads()} threads"
        else:
            name = self.device.type.upper()
        return f"{name}, {'bfloat16' if self.bfloat16 else 'float32'}"


def choose_compute(device: str = "auto", precision: str = "auto") -> Compute:
    if device == "auto":
        chosen = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    else:
        try:
            chosen = torch.zeros(1, device=device).device
        except (AssertionError, RuntimeError) as error:
            cause = f"is not available ({str(error).splitlines()[0]})"
            raise InputError(f"device {device!r}", cause, "Use auto, cpu, cuda or mps.") from error
    return Compute(chosen, precision == "bfloat16" or (precision == "auto" and _has_native_bfloat16(chosen)))


def _has_native_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()
