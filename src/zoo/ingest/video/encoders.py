"""Frame features from the image tower of any timm or open_clip model."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from PIL import Image
from safetensors import safe_open
from torch import Tensor

from zoo.errors import UserError
from zoo.extras import require
from zoo.files import read_json
from zoo.ingest.video.decoding import Picture, Pixels
from zoo.ingest.video.pretrained import loading
from zoo.ingest.video.reader import Reader, Result

# A model with the files of both libraries is taken as open_clip's.
CLIP_FILES = ("open_clip_config.json", "open_clip_model.safetensors")
TIMM_FILES = ("config.json", "model.safetensors")
BATCH = {"cpu": 4}  # larger ones only fall out of a CPU's cache
ACCELERATOR_BATCH = 64
Transform = Callable[[Image.Image], Tensor]


def model_files(model: str) -> tuple[Path, Path]:
    """The configuration and the weights in a folder, or downloaded from Hugging Face."""
    with loading("frames", model):
        try:
            config, weights = _file(model, CLIP_FILES[0]), CLIP_FILES[1]
        except (FileNotFoundError, EntryNotFoundError):
            config, weights = _file(model, TIMM_FILES[0]), TIMM_FILES[1]
        return config, _file(model, weights)


def _file(model: str, name: str) -> Path:
    if not Path(model).is_dir():
        return Path(hf_hub_download(model, name))
    if not Path(model, name).is_file():
        raise FileNotFoundError(f"it has no {name}")
    return Path(model, name)


def weights_digest(model: str) -> str:
    digest = hashlib.sha256()
    for path in model_files(model):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


class Encoder:
    """A frozen network with the preprocessing that it was trained with. It computes in float32."""

    def __init__(self, model: str, device: torch.device) -> None:
        config, weights = model_files(model)
        build = _open_clip if config.name == CLIP_FILES[0] else _timm
        with loading("frames", model):
            network, self.transform = build(config, weights)
            self.network = network.eval().to(device, memory_format=torch.channels_last)
        self.model, self.device = model, device

    @torch.inference_mode()
    def __call__(self, images: list[Tensor]) -> Tensor:
        """(B, D) for transformed images."""
        batch = torch.stack(images).to(self.device, memory_format=torch.channels_last)
        output = self.network(batch)
        features: Tensor = output[0] if isinstance(output, tuple) else output
        if features.ndim != 2:
            raise UserError(f"{self.model!r} gives no single vector for an image. Use another.")
        return features.float().cpu()


def _timm(config: Path, weights: Path) -> tuple[Any, Transform]:
    import timm
    from timm.data.config import resolve_model_data_config
    from timm.data.transforms_factory import create_transform

    network = timm.create_model(f"local-dir:{config.parent}", pretrained=True, num_classes=0)
    return network, create_transform(**resolve_model_data_config(network))


def _open_clip(config: Path, weights: Path) -> tuple[Any, Transform]:
    require("clip", "an open_clip model")
    from open_clip import CustomTextCLIP
    from open_clip.transform import PreprocessCfg, image_transform_v2, merge_preprocess_dict

    # The text tower is left out: it is large, and may name another repository and its code.
    settings: dict[str, Any] = read_json(config)
    model = settings["model_cfg"]
    network = CustomTextCLIP(
        model["embed_dim"],
        model["vision_cfg"] | {"timm_model_pretrained": False},
        {"vocab_size": 1, "width": 8, "heads": 1, "layers": 1},
        quick_gelu=model.get("quick_gelu", False),
    ).visual
    with safe_open(weights, "pt") as file:
        keys = [key for key in list(file.keys()) if key.startswith("visual.")]
        network.load_state_dict({k.removeprefix("visual."): file.get_tensor(k) for k in keys})
    preprocess = merge_preprocess_dict(PreprocessCfg(), settings.get("preprocess_cfg", {}))
    preprocess["size"] = network.image_size
    return network, image_transform_v2(PreprocessCfg(**preprocess), is_train=False)


@contextmanager
def _beside_the_decoder() -> Iterator[None]:
    """Leave it a core. Otherwise torch's threads spin, waiting for the one that shares with it."""
    threads = torch.get_num_threads()
    torch.set_num_threads(max(1, threads - 1))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class Frames(Reader):
    """One feature vector a second. A frame that stays on the screen is encoded once."""

    rate = 1

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self.size = BATCH.get(encoder.device.type, ACCELERATOR_BATCH)
        self.last: Pixels | None = None
        self.images: list[Tensor] = []
        self.seconds: list[int] = []
        self.shape: list[int] = []

    @_beside_the_decoder()
    def see(self, picture: Picture) -> None:
        if picture.pixels is not self.last:
            if len(self.images) == self.size:
                self._encode()
            self.last = picture.pixels
            self.images.append(self.encoder.transform(Image.fromarray(picture.pixels)))
            self.seconds.append(0)
        self.seconds[-1] += 1

    @_beside_the_decoder()  # the same number of threads rounds the same way
    def finish(self) -> Result:
        self._encode()
        return {"shape": self.shape}

    def _encode(self) -> None:
        features = self.encoder(self.images).numpy()
        for vector, seconds in zip(features, self.seconds, strict=True):
            self.rows.writelines([np.asarray(vector, "<f4").tobytes()] * seconds)
        self.images, self.seconds, self.shape = [], [], list(features.shape[1:])
