"""A network's weights as a safetensors file, which holds no code."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn

from malaria_bench.core.errors import InputError
from malaria_bench.core.files import write_bytes
from malaria_bench.training.device import Network
from malaria_bench.training.processes import on_leader


@on_leader
def save_weights(path: Path, network: nn.Module) -> None:
    write_bytes(path, save({name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}))


def load_weights(path: Path, network: Network) -> Network:
    try:
        network.load_state_dict(load_file(path))
    except (OSError, RuntimeError, SafetensorError) as error:
        cause = f"does not hold this run's weights ({str(error).splitlines()[0]})"
        raise InputError(path, cause, "Copy it again, or delete its folder and train again.") from error
    return network
