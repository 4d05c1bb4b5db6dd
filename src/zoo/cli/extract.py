"""`zoo extract`."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from dataclasses import asdict
from typing import Any

from zoo.cli.common import Parser, print_json
from zoo.errors import UserError
from zoo.ingest.video.steps import DEFAULT_MODELS, LANGUAGES, STEPS
from zoo.text import printable

LISTED = 20  # files of each kind; --json has all


def main(command: str, arguments: list[str]) -> None:
    parser = Parser(command, "mine --steps all --use transcript=openai/whisper-base")
    parser.add_argument("name", help="a dataset that was imported with its video files")
    add_step_options(
        parser,
        steps=f"all, or some of {', '.join(STEPS)}. Default: the first three, and the "
        "texts that were extracted before",
        language="of descriptions. Default: that of the titles",
        chat=f"the model that chooses a category. Default: {DEFAULT_MODELS['category']}",
    )
    parser.add_argument(
        "--replace", action="store_true", help="discard features from a release or an import"
    )
    parser.add_argument("--trainer.accelerator", default="auto", metavar="KIND", help="cpu, cuda")
    parser.add_argument("--trainer.devices", default="auto", metavar="N", help="on each node")
    parser.add_argument("--trainer.num_nodes", default=1, type=int, metavar="N")
    options = parser.read(arguments)
    given = vars(options)
    shared = step_options(options)
    if shared["steps"] == ["all"]:
        shared["steps"] = STEPS
    if given["chat.model"]:
        shared["use"]["category"] = given["chat.model"]

    from zoo.ingest.video.dataset import extract  # after --help, which should be instant

    report = extract(
        options.name,
        **shared,
        chat_url=given["chat.url"],
        replace=options.replace,
        trainer={key: given[f"trainer.{key}"] for key in ("accelerator", "devices", "num_nodes")},
    )
    if report is None:
        return
    if options.json:
        print_json(asdict(report))
        return
    lines = [f"{report.name}: {report.videos:,} videos, {report.seconds / 60:,.1f} minutes"]
    lines += (f"  {step:<13}{label}" for step, label in report.steps.items())
    if found := report.keyframes:
        lines.append(
            f"Keyframes: {found['mean']:.1f} a video, with SSIM {found['ssim']:.2f} and PSNR "
            f"{found['psnr']:.1f} dB. Videos below the check's limits: {found['failed_check']:,}"
        )
    lines += report.notes
    for title, files in (("Read in part", report.faulty), ("Not read", report.failed)):
        lines += [f"{title}: {len(files):,}"] * bool(files)
        lines += [f"  {path}: {cause}." for path, cause in files.items()][:LISTED]
        lines += ["  --json lists them all."] * (len(files) > LISTED)
    for line in lines:
        print(printable(line))


def add_step_options(parser: ArgumentParser, steps: str, language: str, chat: str) -> None:
    """The options that `zoo comment` has too. The arguments are their help."""
    parser.add_argument("--steps", metavar="STEP,...", help=steps)
    parser.add_argument(
        "--use",
        action="append",
        default=[],
        metavar="STEP=MODEL",
        help="run frames, transcript or description with this Hugging Face model or folder",
    )
    parser.add_argument("--denoise", action=BooleanOptionalAction, help="before transcribing")
    parser.add_argument("--language", choices=LANGUAGES, help=language)
    parser.add_argument("--chat.model", metavar="MODEL", help=chat)
    parser.add_argument("--chat.url", metavar="URL", help="an OpenAI-compatible endpoint for it")


def step_options(options: Namespace) -> dict[str, Any]:
    if malformed := [pair for pair in options.use if "=" not in pair]:
        raise UserError(
            f"--use takes STEP=MODEL, such as transcript=openai/whisper-base, not {malformed[0]!r}."
        )
    steps = options.steps and [name.strip() for name in options.steps.split(",")]
    return {
        "steps": [] if steps == ["none"] else steps or None,
        "use": dict(pair.split("=", 1) for pair in options.use),
        "denoise": options.denoise,
        "language": options.language,
    }
