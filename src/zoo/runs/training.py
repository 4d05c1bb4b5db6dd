"""Train a model's stages in order. Each hands its best checkpoint to the next."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from lightning import seed_everything
from lightning.pytorch.callbacks import EarlyStopping
from lightning.pytorch.loggers import CSVLogger

from zoo.data.datamodule import CommentData
from zoo.errors import UserError, unknown_name
from zoo.files import link, write_json
from zoo.metrics.text.scoring import TextScorer
from zoo.model import CommentModel, Stage
from zoo.runs import folders
from zoo.runs.checkpointer import Checkpointer
from zoo.runs.configs import describe, run_name
from zoo.runs.evaluation import evaluate
from zoo.runs.folders import BEST, COST, LAST, LOGS, Config
from zoo.runs.launch import Launch
from zoo.runs.loading import load_weights, read_checkpoint
from zoo.runs.mirror import mirroring, run_identity
from zoo.runs.progress import TimeEstimate, say
from zoo.runs.trainers import TrainerOptions, new_trainer, quiet_lightning


@quiet_lightning()
def fit(
    model: CommentModel,
    data: CommentData,
    out: str | Path | None = None,
    *,
    trainer: TrainerOptions | None = None,
    stages: Sequence[str] | None = None,
    ckpt_path: str | Path | None = None,
    seed: int = 0,
    test: bool = True,
    config: Config | None = None,
    held_out_from: Sequence[str] = (),
    wandb: bool = False,
) -> Path:
    """Train, leave the best weights in `model`, and test them. Calling again resumes.

    Args:
        out: The run folder. Default: runs/MODEL-DATASET, numbered if that is taken.
        trainer: Keyword arguments for each stage's Trainer.
        stages: The names of the stages to run. Default: all.
        ckpt_path: A last.ckpt to continue from, or a best.ckpt whose weights to start from.
        config: What to save as config.yaml. Default: a description of these arguments.
        held_out_from: The test leaves out duplicates of these datasets' training videos.
        wandb: Mirror the run in Weights & Biases.

    Returns:
        The run folder.
    """
    options = trainer or {}
    chosen = _chosen_stages(model, stages)
    config = config or describe(model, data, options, seed, ckpt_path, stages)
    seed_everything(seed, workers=True, verbose=False)
    home = folders.run_of(ckpt_path) if ckpt_path and Path(ckpt_path).name == LAST else None

    def choose_folder() -> Path:
        wanted = home if out is None and home and not folders.is_finished(home) else out
        return folders.training_folder(wanted, run_name(model, data), config, data.fingerprint)

    launch = Launch(options)
    launch.agree(lambda: data.check("test" if test else "dev"))  # may generate or download it
    launch.agree(choose_folder)  # refuse now; others may start while the model is being built
    start = read_checkpoint(ckpt_path) if ckpt_path else None
    if start:
        load_weights(model, start)
    elif not model.is_built:
        model.adapt(data)
    model.check_options()
    options = launch.options_for(model)
    if test and model.generates_in_test:
        TextScorer(model.text_options)  # fails now, not after training
    folder, fingerprint = launch.agree(choose_folder), data.fingerprint

    # A last.ckpt from elsewhere continues its own stage, and the earlier ones are behind it.
    continued = None
    at_home = home is not None and home.resolve() == folder.resolve()
    if start and "optimizer_states" in start and model.stage in chosen and not at_home:
        continued, chosen = model.stage, chosen[chosen.index(model.stage) :]

    names = [stage.name for stage in chosen]
    with ExitStack() as held:

        def occupy_folder() -> None:
            held.enter_context(folders.locked(folder))
            folders.write_state(folder, config, fingerprint, names, finished=False)
            if wandb:
                held.enter_context(mirroring(folder, run_identity(folder)))
            print(f"Run folder: {folder}", file=sys.stderr, flush=True)

        launch.agree(occupy_folder)
        manifest = data.store.manifest
        shown = {
            "inputs": data.inputs,
            "kind": manifest.kind,
            "recipe": asdict(manifest.recipe),
            "texts": manifest.texts,
        }
        record = {"config": config, "fingerprint": fingerprint, "shown": shown}
        for stage in chosen:
            origin = ckpt_path if stage == continued else None
            _fit_stage(model, data, stage, folder, options, record, origin)
        if launch.is_first and chosen:
            seconds = sum(read_checkpoint(folder / name / LAST)["run"]["seconds"] for name in names)
            weights = sum(weight.numel() for weight in model.parameters())
            write_json(folder / COST, {"seconds": round(seconds, 2), "weights": weights})
        if test:
            best = folder / BEST if chosen else ckpt_path
            evaluate(
                model,
                data,
                folder,
                trainer=options,
                seed=seed,
                weights_from=best,
                held_out_from=held_out_from,
            )
        if launch.is_first:
            folders.write_state(folder, config, fingerprint, names, finished=True)
    return folder


def _chosen_stages(model: CommentModel, names: Sequence[str] | None) -> list[Stage]:
    known = [stage.name for stage in model.stages]
    for name in names or ():
        if name not in known:
            raise unknown_name("stage", name, known)
    return [stage for stage in model.stages if names is None or stage.name in names]


def _fit_stage(
    model: CommentModel,
    data: CommentData,
    stage: Stage,
    run: Path,
    options: TrainerOptions,
    record: dict[str, Any],
    resume_from: str | Path | None,
) -> None:
    """Train the stage, or what is left of it, and load its best weights."""
    folder = run / stage.name
    limited = options.get("max_epochs") is not None or options.get("max_steps", -1) != -1
    default: TrainerOptions = {"max_epochs": stage.max_epochs, "max_steps": stage.max_steps}
    budget = {} if limited else default
    if stage.step_limit is not None:
        given = options.get("max_steps", -1)
        steps = stage.step_limit if given == -1 else min(given, stage.step_limit)
        budget = {"max_epochs": options.get("max_epochs"), "max_steps": steps}
    callbacks = [Checkpointer(run, stage, record), TimeEstimate(stage.name)]
    if stage.patience is not None:
        callbacks.append(
            EarlyStopping(
                stage.monitor, 0.0, stage.patience, mode=stage.mode, check_on_train_epoch_end=False
            )
        )
    trainer = new_trainer(
        options | budget,
        folder,
        *callbacks,
        gradient_clip_val=stage.gradient_clip,
        logger=CSVLogger(folder, name=LOGS),
    )
    finished = False
    if (folder / LAST).exists():
        resume_from = folder / LAST
        finished = read_checkpoint(resume_from)["run"]["finished"]
    if not finished:
        model.begin(stage)
        weights = sum(p.numel() for p in model.parameters() if p.requires_grad)
        origin = f", resuming {resume_from}" if resume_from else ""
        say(trainer, f"Stage {stage.name}: {weights:,} trained weights{origin}")
        trainer.fit(model.train(), datamodule=data, ckpt_path=resume_from, weights_only=True)
        if not (folder / BEST).exists():
            raise UserError(
                f"the budget of stage {stage.name} allows no further step. "
                "Raise --trainer.max_steps or --trainer.max_epochs."
            )
    if trainer.is_global_zero:
        for name in (BEST, LAST):
            link(folder / name, run / name)
    load_weights(model, read_checkpoint(folder / BEST))
