"""What FSDP and DeepSpeed need, beyond `accelerator.prepare`. They divide a run's state among processes."""

from accelerate import Accelerator, DistributedType

from modeling_evqa import EvqaModel

from .settings import TrainSettings


def is_sharded(accelerator: Accelerator) -> bool:
    return accelerator.distributed_type in (DistributedType.FSDP, DistributedType.DEEPSPEED)


def prepare_for_sharding(accelerator: Accelerator, model: EvqaModel, settings: TrainSettings) -> None:
    """A divided layer is gathered whenever it runs, so all processes must run each one equally often."""
    if accelerator.distributed_type == DistributedType.DEEPSPEED:
        plugin = accelerator.state.deepspeed_plugin
        if plugin.zero_stage == 3:
            raise ValueError(
                "ZeRO-3 would divide the frozen towers, which run only for new photos; use stage 2 or FSDP"
            )
        plugin.deepspeed_config["train_micro_batch_size_per_gpu"] = settings.micro_batch_size
        return
    if settings.only_grounding or (model.grounder is not None and model.grounder.config.decoder_width):
        raise ValueError("FSDP cannot train a grounding head alone, or one that reads the decoder; use DDP")
    model.shares_prefixes = False
    towers = [*model.image_towers(), *([model.detector] if model.detector is not None else [])]
    accelerator.state.fsdp_plugin.ignored_modules = towers
