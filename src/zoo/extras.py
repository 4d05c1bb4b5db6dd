"""The optional parts of an installation, and the command that adds one."""

import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

from zoo.errors import UserError

EXTRAS = {
    "video": ("av", "cv2", "timm"),
    "clip": ("open_clip",),
    "speech": ("silero_vad", "onnxruntime", "opencc", "noisereduce"),
    "ocr": ("rapidocr", "onnxruntime"),
    "quantized": ("bitsandbytes",),
    "deepspeed": ("deepspeed",),
}
PACKAGE = Path(__file__).parent


def require(extra: str, purpose: str) -> None:
    """Refuse now, with the install command, if an extra's packages are missing."""
    if missing := [module for module in EXTRAS[extra] if find_spec(module) is None]:
        raise UserError(f"{purpose} needs {', '.join(missing)}. Run:\n  {install_command(extra)}")


def install_command(extra: str) -> str:
    """zoo is not on PyPI, so its name is known only to the pip of the Python that it is in."""
    if PACKAGE.parent.name == "src":  # a clone, whose extras may be newer than those pip knows
        wanted = ["--editable", f"{PACKAGE.parents[1]}[{extra}]"]
    else:
        wanted = [f"video-comment-zoo[{extra}]"]
    return shlex.join([sys.executable, "-m", "pip", "install", *wanted])
