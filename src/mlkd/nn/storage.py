"""A network to and from a safetensors file."""

from collections.abc import Mapping
from pathlib import Path

from safetensors.torch import load_file, save
from torch import Tensor

from mlkd.core.atomic import atomic_path
from mlkd.core.card import CARD_KEY, ModelCard
from mlkd.core.errors import DehazeError
from mlkd.nn.network import MLKDNet


def save_tensors(tensors: Mapping[str, Tensor], metadata: dict[str, str], target: Path) -> None:
    with atomic_path(target) as draft:
        draft.write_bytes(
            save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, metadata)
        )


def save_network(network: MLKDNet, card: ModelCard, target: Path) -> None:
    save_tensors(network.state_dict(), {CARD_KEY: card.to_json()}, target)


def load_network(path: Path, card: ModelCard) -> MLKDNet:
    """Return the file's network, ready for inference."""
    network = MLKDNet(card.architecture)
    try:
        network.load_state_dict(load_file(path))
    except RuntimeError as error:
        raise DehazeError(f"{path}: its tensors do not fit the architecture on its card") from error
    return network.eval()
