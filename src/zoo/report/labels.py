"""Name ordinary runs, so that the seeds of one recipe share a row and nothing else does."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

from zoo.report.records import Run, State, option
from zoo.runs.folders import BEST, Config, flat

Settings = dict[str, str]
UNSET = "None"
MOST_DIFFERENCES = 3
OF_TRAINING = re.compile(
    r"stages|ckpt_path|model\.init_args\..*"
    r"|data\.init_args\.(?!(name|others|root|lists|num_workers|clips_per_batch|max_clips)$).*"
    r"|trainer\.(max_.*|min_.*|precision|accumulate_.*|gradient_.*|limit_train_.*|val_check_.*)"
)
OF_TEST = re.compile(
    r"model\.init_args\..*|decoding\..*|chat\.model|data\.init_args\.(without|retrieve|triples)"
)


def training_set(config: Config) -> str:
    data = option(config, "data", "init_args") or {}
    return "+".join(dict.fromkeys(map(str, [data.get("name"), *(data.get("others") or ())])))


def settings_of(run: Run, training: State | None) -> Settings:
    """The options that decide a run's results, apart from its seed and test set."""
    settings = dict(_written(run.config, OF_TEST))
    checkpoint = PurePath(run.about.checkpoint or BEST)
    if not training:
        return settings | {"checkpoint": str(checkpoint)}
    in_stage = (
        run.training is not None
        and (run.training / checkpoint.parent.name / checkpoint.name).is_file()
    )
    weights = PurePath(*checkpoint.parts[-2 if in_stage else -1 :]).as_posix()
    trained = dict(_written(training.config, OF_TRAINING))
    changed = {f"{k} in test": v for k, v in settings.items() if trained.get(k, v) != v}
    changed = {key: "nothing" if value == UNSET else value for key, value in changed.items()}
    return settings | trained | changed | {"checkpoint": weights, "data": training.fingerprint}


def label(runs: Sequence[tuple[Run, Settings]]) -> None:
    """Add to each model's name what sets its recipe apart from others of that model."""
    families = defaultdict(list)
    for run, settings in runs:
        families[run.about.model, run.trained_on].append((run, settings))
    for family in families.values():
        keys = dict.fromkeys(key for _, settings in family for key in settings)
        differing = [k for k in keys if len({s.get(k, UNSET) for _, s in family}) > 1]
        first: dict[tuple[str, ...], Run] = {}
        taken: Counter[tuple[Any, ...]] = Counter()
        for run, settings in family:
            values = tuple(settings.get(key, UNSET) for key in differing)
            pairs = zip(differing, values, strict=True)
            told = [f"{key.rpartition('.')[2]}={value}" for key, value in pairs if value != UNSET]
            # A path is shown without its folders, so it may not tell two recipes apart.
            if len(told) > MOST_DIFFERENCES or any(re.search(r"/.*/|\\", v) for v in values):
                told = [first.setdefault(values, run).name]
            same = values, run.seed, run.test_set, str(run.about.hotness)
            if taken[same]:  # a repetition is no further seed
                told.append(run.name)
            taken[same] += 1
            run.label = run.about.model + (f" ({', '.join(told)})" if told else "")


def _written(config: Config, wanted: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    for name, value in flat(config):
        if wanted.fullmatch(name):
            yield name, "+".join(map(str, value)) or UNSET if type(value) is list else str(value)
