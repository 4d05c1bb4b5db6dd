"""The options of `zoo comment`."""

from pathlib import Path

from zoo.cli.common import Parser
from zoo.cli.extract import add_step_options
from zoo.ingest.video.steps import CHAT_MODEL

EACH_VIDEO = "{name}"


def main(command: str, arguments: list[str]) -> None:
    examples = "clip.mp4 --at 5,20 -n 3 --out clip.ass", "clips/ --ckpt_path runs/mine/best.ckpt"
    parser = Parser(command, *examples, groups=["decoding"])
    parser.usage = f"{parser.prog} VIDEO... [OPTIONS]"
    parser.add_argument("videos", nargs="+", type=Path, help="video files, or folders of them")
    parser.add_argument("--ckpt_path", help="a trained model. Default: zero-shot, by --chat.model")
    parser.add_argument("--model", help="the checkpoint's class path, if it is not one of zoo's")
    parser.add_argument(
        "-n",
        "--decoding.n",
        dest="n",
        type=int,
        default=5,
        help="comments for each video or second",
    )
    parser.add_argument("--title", help="default: the file's name, if it reads like a title")
    parser.add_argument(
        "--at", type=seconds, action="extend", default=[], help="seconds for live comments: 5,20"
    )
    parser.add_argument("--every", type=float, metavar="SECONDS", help="or at this interval")
    parser.add_argument(
        "--out",
        help=f"a file to write: .json, .csv, .ass, .xml. {EACH_VIDEO} stands for each video's",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace that file")
    parser.add_argument("--seed", type=int, default=0, help="another gives other comments")
    add_step_options(
        parser,
        steps="what to extract, or none. Default: what the checkpoint was trained on, or else "
        "transcript,captions,description",
        language="of zero-shot comments. Default: the video's",
        chat=f"an instruction-tuned model. Default for zero-shot comments: {CHAT_MODEL}",
    )
    options = parser.read(arguments)
    from zoo.cli.commenting import carry_out  # after --help, since it takes seconds

    carry_out(options)


def seconds(text: str) -> list[float]:
    return [float(second) for second in text.split(",")]
