"""Groups of options, such as --decoding.*: each is the constructor of a class."""

from argparse import ArgumentError
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

from zoo.cli.mistakes import own_errors
from zoo.registry import import_class, model_class_path

GROUPS = {
    "model": "zoo.model.CommentModel",
    "data": "zoo.data.datamodule.CommentData",
    "trainer": "lightning.Trainer",
    "decoding": "zoo.nn.decoding.Decoding",
    "text": "zoo.metrics.text.options.TextOptions",
    "hotness": "zoo.hotness.options.HotnessOptions",
    "chat": "zoo.chat.client.Chat",
}


def group_options(names: Iterable[str], classes: Mapping[str, str] = {}) -> list[str]:
    """Their flags. `classes` has the path of any class that takes the place of a group's own."""
    paths = {name: classes.get(name, GROUPS[name]) for name in names}
    return list(_parser(paths)._option_string_actions) if paths else []


def create_groups(
    names: Iterable[str], options: Iterable[tuple[str, str]], refuse: Callable[[str], NoReturn]
) -> dict[str, Any]:
    parser = _parser({name: GROUPS[name] for name in names})
    try:
        with own_errors():
            given = parser.parse_args([f"--{name}={value}" for name, value in options])
            return dict(vars(parser.instantiate(given)))
    except ArgumentError as error:
        refuse(str(error))


def show_group_help(program: str, names: Iterable[str], arguments: Sequence[str]) -> None:
    """Print the help that --GROUP.help [CLASS] asks for, if it is there, and exit."""
    words = [part for word in arguments for part in word.split("=", 1)]
    following = dict(zip(words, [*words[1:], ""], strict=False))
    for name in (name for name in names if f"--{name}.help" in following):
        path, named = GROUPS[name], following[f"--{name}.help"]
        if not named or named.startswith("-"):
            named = following.get("--model", "") if name == "model" else ""
        if named and (name == "model" or "." in named):
            path = model_class_path(named)
        parser = _parser({name: path})
        parser.usage = f"{program} [--{name}.OPTION VALUE]..."
        parser.print_help()
        parser.exit()


def _parser(classes: Mapping[str, str]) -> Any:
    from jsonargparse import ArgumentParser  # commands without groups need not wait for it

    parser = ArgumentParser(exit_on_error=False, add_help=False)
    for name, path in classes.items():
        parser.add_class_arguments(import_class(path), name)
    return parser
