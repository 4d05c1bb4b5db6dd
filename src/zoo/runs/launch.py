"""Start a job's processes, and let the first decide for all of them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from torch import distributed as dist

from zoo.errors import UserError
from zoo.nn.processes import gathered
from zoo.runs.trainers import TrainerOptions, new_trainer

Decision = TypeVar("Decision")


class Launch:
    """The processes that the Trainer's options ask for. Later Trainers find them connected."""

    def __init__(self, options: TrainerOptions) -> None:
        self._strategy: Any = new_trainer(options, Path()).strategy
        self.is_first: bool = self._strategy.is_global_zero
        # Spawned processes live only inside a Trainer's call, so until then there is one.
        lasting = getattr(self._strategy, "_start_method", None) == "popen"
        self._processes: int = self._strategy.world_size if lasting else 1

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
