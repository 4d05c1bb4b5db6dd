"""`zoo fit`, `validate`, `test` and `predict`: a LightningCLI."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, cast

import yaml
from lightning import Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

from zoo.chat.client import Chat
from zoo.cli import COMMANDS
from zoo.cli.arguments import expand
from zoo.cli.common import print_json
from zoo.cli.running import option_errors
from zoo.data.datamodule import CommentData
from zoo.errors import UserError
from zoo.files import read_json
from zoo.hotness.options import HotnessOptions
from zoo.metrics.text.options import TextOptions
from zoo.model import CommentModel
from zoo.nn.decoding import Decoding
from zoo.report.terminal import print_metrics, print_refinements, print_samples
from zoo.runs.evaluation import Command, evaluate
from zoo.runs.folders import METRICS, PREDICTIONS, Config
from zoo.runs.loading import load_weights, read_checkpoint
from zoo.runs.trainers import new_trainer, quiet_lightning
from zoo.runs.training import fit


class ZooCLI(LightningCLI):
    """Parses a command's options and creates its model and data. `run` then carries it out."""

    model: CommentModel
    datamodule: CommentData

    def __init__(self, command: str, arguments: list[str]) -> None:
        self.command = command
        example = (
            "--model comheat --data livebot" if command == "fit" else "--ckpt_path RUN/best.ckpt"
        )
        with redirect_stdout(sys.stderr):  # importing a model may print, as transformers does
            arguments = expand(command, arguments)
        with option_errors(f"zoo {command}"):
            super().__init__(
                CommentModel,
                CommentData,
                subclass_mode_model=True,
                subclass_mode_data=True,
                seed_everything_default=0,
                args=arguments,
                run=False,
                auto_configure_optimizers=False,
                load_from_checkpoint_support=False,
                parser_kwargs={
                    "prog": f"zoo {command}",
                    "usage": f"zoo {command} {example} [OPTIONS]",
                    "description": f"{COMMANDS[command][1]}. --print_config shows every option.",
                    "exit_on_error": False,
                },
            )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        def add(name: str, kind: Any, default: Any, explanation: str) -> None:
            parser.add_argument(f"--{name}", type=kind, default=default, help=explanation)

        add("out", str | None, None, "The folder to write. Default: a new one under runs/.")
        add("ckpt_path", str | None, None, "A checkpoint; it supplies --model and --data.")
        add("stages", str | None, None, "In fit, run only these stages, separated by commas.")
        add("test", bool, True, "In fit, test the best checkpoint at the end.")
        add("generate", bool, True, "When testing, generate comments as well as rank.")
        held_out = "Do not evaluate videos that duplicate a training video of these datasets."
        add("held_out_from", list[str] | None, None, held_out)
        parser.add_argument("--wandb", action="store_true", help="Mirror the run in wandb.")
        parser.add_argument("--json", action="store_true", help="Print one JSON object.")
        parser.add_class_arguments(Decoding, "decoding")
        parser.add_class_arguments(HotnessOptions, "hotness")
        parser.add_class_arguments(TextOptions, "text")
        parser.add_class_arguments(Chat, "chat")

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        """Only checks the options: each stage and each evaluation gets a Trainer of its own."""
        self.trainer_options = dict(vars(self.config_init["trainer"]))
        return new_trainer(self.trainer_options, Path())

    def saved_config(self) -> Config:
        """Every option. Repeating it neither reuses the folder nor sends anything to wandb."""
        config: Config = yaml.safe_load(self.parser.dump(self.config, skip_none=False))
        return config | {"out": None, "json": False, "wandb": False}

    def carry_out(self) -> Path:
        """Run the command with its progress on stderr."""
        try:
            with redirect_stdout(sys.stderr):
                return self.run()
        except MisconfigurationException as error:
            raise UserError(f"the Trainer refuses its options: {error}") from error
        except SystemExit:  # how Lightning ends on Ctrl-C or SIGTERM, the latter with code 0
            if self.command == "fit":
                print("\nRepeat the command to resume this run.", file=sys.stderr)
            raise KeyboardInterrupt from None

    def run(self) -> Path:
        """Returns the folder with the results."""
        options = self.config
        self.model.decoding = self.config_init["decoding"]
        self.model.hotness = self.config_init["hotness"]
        self.model.text_options = self.config_init["text"]
        self.model.chat = self.config_init["chat"]
        self.model.generates_in_test = options["generate"]
        shared = {
            "trainer": self.trainer_options,
            "seed": int(options["seed_everything"]),
            "config": self.saved_config(),
            "held_out_from": options["held_out_from"] or (),
            "wandb": options["wandb"],
        }
        checkpoint, out = options["ckpt_path"], options["out"]
        if self.command == "fit":
            stages = options["stages"] and options["stages"].replace(" ", "").split(",")
            own = {"stages": stages or None, "ckpt_path": checkpoint, "test": options["test"]}
            return fit(self.model, self.datamodule, out, **own, **shared)
        if checkpoint:
            load_weights(self.model, read_checkpoint(checkpoint))
        command = cast(Command, self.command)
        return evaluate(
            self.model, self.datamodule, out, command=command, weights_from=checkpoint, **shared
        )


@contextmanager
def quiet_libraries() -> Iterator[None]:
    """Hide advice that does not apply to zoo."""
    with quiet_lightning():
        warnings.filterwarnings("ignore", "LightningCLI's args parameter")
        yield


def main(command: str, arguments: list[str]) -> None:
    with quiet_libraries():
        cli = ZooCLI(command, arguments)
        folder = cli.carry_out()
    if not cli.trainer.is_global_zero:
        return
    measured = command != "predict" and (folder / METRICS).exists()
    if cli.config["json"]:
        print_json({"folder": str(folder), **(read_json(folder / METRICS) if measured else {})})
        return
    if measured:
        print_metrics([folder])
    if (folder / PREDICTIONS).exists():
        print_samples([folder])
        print_refinements(folder)
    print(f"Written to {folder}")
