"""Turn `--trainer.strategy` into a strategy that suits zoo's models, or refuse it."""

from typing import Any

from lightning import Trainer
from lightning.pytorch.plugins.environments import TorchElasticEnvironment
from lightning.pytorch.strategies import DeepSpeedStrategy, FSDPStrategy, ModelParallelStrategy

from zoo.errors import UserError
from zoo.runs.sharding.zero import ZeRO

LIGHTNINGS_SHARDED = (DeepSpeedStrategy, FSDPStrategy, ModelParallelStrategy)


def chosen_strategy(given: Any) -> Any:
    """Sharded strategies are zoo's own: under Lightning's, devices with unequal work hang."""
    name = given.lower() if isinstance(given, str) else ""
    if name in ("fsdp", "fsdp2"):
        from zoo.runs.sharding.fsdp2 import FSDP2  # torch's part of it is slow to import

        return FSDP2()
    if name in ("deepspeed", "deepspeed_stage_2", "deepspeed_stage_3"):
        return ZeRO(3 if name.endswith("3") else 2)
    if name.startswith(("fsdp", "deepspeed")) or isinstance(given, LIGHTNINGS_SHARDED):
        raise UserError(
            f"zoo cannot train with the strategy {name or type(given).__name__}. To shard, use "
            "--trainer.strategy fsdp2, deepspeed_stage_2 or deepspeed_stage_3."
        )
    return given


def check_processes(trainer: Trainer) -> None:
    """Refuse forking, and (by ValueError) other numbers of processes than the cluster started."""
    if getattr(trainer.strategy, "_start_method", None) == "fork":
        raise UserError(
            "a forking strategy would hang when reading the dataset. Use the strategy ddp or "
            "ddp_spawn; in a notebook, use one device."
        )
    cluster = getattr(trainer.strategy, "cluster_environment", None)
    if TorchElasticEnvironment.detect():  # with one device, Lightning would not look
        cluster = cluster or TorchElasticEnvironment()
    if cluster:
        cluster.validate_settings(trainer.num_devices, trainer.num_nodes)
