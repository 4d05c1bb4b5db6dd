"""Start a job's processes, and let the first decide for all of them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from lightning.pytorch.plugins import Precision
from torch import distributed as dist
from torch import nn

from zoo.errors import UserError
from zoo.nn.precision import fastest_precision
from zoo.nn.processes import gathered
from zoo.runs.trainers import TrainerOptions, listed, new_trainer

Decision = TypeVar("Decision")


class Launch:
    """The processes that the Trainer's options ask for. Later Trainers find them connected."""

    def __init__(self, options: TrainerOptions) -> None:
        trainer = new_trainer(options, Path())
        self._options = options
        self._strategy: Any = trainer.strategy
        self.is_first: bool = trainer.is_global_zero
        # Spawned processes live only inside a Trainer's call, so until then there is one.
        lasting = getattr(self._strategy, "_start_method", None) == "popen"
        self._processes: int = trainer.world_size if lasting else 1

    def options_for(self, model: nn.Module) -> TrainerOptions:
        """The Trainer's options, with the fastest precision unless they choose one."""
        plugins = listed(self._options.get("plugins"))
        if self._options.get("precision") or any(isinstance(x, Precision) for x in plugins):
            return self._options
        precision = self.agree(lambda: fastest_precision(model, self._strategy.root_device))
        return self._options | {"precision": precision}

    def agree(self, decide: Callable[[], Decision]) -> Decision:
        """Run `decide` in the first process while the others wait. All get its result or error."""
        if self._processes == 1:
            return decide()
        outcome: Any = None
        try:
            outcome = decide() if self.is_first else None
        except (UserError, OSError) as error:
            if not self._strategy.cluster_environment.creates_processes_externally:
                raise  # the others have not been started
            outcome = error
        if not dist.is_initialized():
            self._strategy.launcher.launch(self._strategy.setup_environment)
        shared: Decision = gathered(outcome, self._processes)[0]
        if isinstance(shared, Exception):
            raise shared
        return shared
