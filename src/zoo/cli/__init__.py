"""The `zoo` command. A subcommand's libraries are imported only once it is chosen."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

import zoo
from zoo.errors import UserError, unknown_name
from zoo.quiet import one_line_warnings

COMMANDS = {
    "list": ("names", "Name the models, datasets, recipes and grids"),
    "import": ("importing", "Turn a release, exports and video files into a dataset"),
    "extract": ("extract", "Get features, speech and text from a dataset's videos"),
    "stats": ("stats", "Describe a dataset and audit it for leaks"),
    "fit": ("running", "Train a model, then test its best checkpoint"),
    "validate": ("running", "Rank and generate on the dev clips"),
    "test": ("running", "Rank and generate on the test clips"),
    "predict": ("running", "Generate comments for the test clips"),
    "comment": ("comment", "Suggest comments for new videos"),
    "evaluate": ("evaluating", "Compute text metrics for any system's output"),
    "benchmark": ("benchmark", "Train and test a grid of models, datasets and seeds"),
    "report": ("reporting", "Compare runs in tables, plots and wandb"),
    "rate": ("rating", "Make blind rating sheets, and read them back"),
    "demo": ("benchmark", "Train and compare the models on generated data, offline"),
    "export": ("export", "Write ComHeat's policy as a standard peft adapter"),
}
SUMMARIES = "\n".join(f"  {name:<10}{summary}" for name, (_, summary) in COMMANDS.items())
HELP = f"""usage: zoo COMMAND [OPTIONS]

{zoo.__doc__}

{SUMMARIES}

Each command has its own --help. Datasets live under $ZOO_DATA (default: ./data).

example:
  zoo fit --model comheat --config small --data demo"""
AFTER_INTERRUPTION = {
    "import": " The dataset is as it was, unless the import had just finished.",
    "extract": " The videos done so far are cached: repeat the command to resume.",
    "benchmark": " The cells done so far are kept: repeat the command to resume.",
    "demo": " The models done so far are kept: repeat the command to resume.",
}
LOAD_NO_MODEL = ("list", "stats", "report")
DOWNLOAD_BARS = ("http_get", "xet_get", "snapshot_download.transfer")


def main(arguments: Sequence[str]) -> int:
    """Run a command in this process, and return its exit code."""
    command, *rest = arguments or ["--help"]
    if command == "help":
        command, *rest = *rest, "--help"
    try:
        if command in ("-h", "--help", "--version"):
            print(zoo.__version__ if command == "--version" else HELP)
        elif command in COMMANDS:
            with one_line_warnings():
                import_module(f"zoo.cli.{COMMANDS[command][0]}").main(command, rest)
        else:
            raise unknown_name("command", command, COMMANDS)
    except BrokenPipeError:
        return 141
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"\nInterrupted.{AFTER_INTERRUPTION.get(command, '')}", file=sys.stderr)
        return 130
    return 0


def run() -> None:
    arguments = sys.argv[1:]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for terminals without Chinese
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    elif arguments and arguments[0] in COMMANDS.keys() - LOAD_NO_MODEL:
        _show_only_downloads()
    sys.exit(main(arguments))


def _show_only_downloads() -> None:
    """Of Hugging Face's bars. transformers takes its own setting from this one, on import."""
    if "HF_HUB_DISABLE_PROGRESS_BARS" not in os.environ:
        from huggingface_hub.utils.tqdm import disable_progress_bars, enable_progress_bars

        disable_progress_bars()
        for name in DOWNLOAD_BARS:
            enable_progress_bars(f"huggingface_hub.{name}")
