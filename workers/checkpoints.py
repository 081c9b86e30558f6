"""Everything that the rest of a run depends on, as tensors. Batch order and augmentation follow from the seed."""

import json
from collections.abc import Mapping

import torch
from torch import Tensor

from workers.loop import Progress, Run


def _prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def _under(prefix: str, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.partition(".")[2]: tensor for name, tensor in state.items() if name.startswith(f"{prefix}.")}


def save(run: Run) -> dict[str, Tensor]:
    notes = json.dumps({**vars(run.progress), "shapes": run.shapes.history})
    state = {
        **_prefixed("model", run.model.state_dict()),
        **_prefixed("optimizer", run.optimizer.save()),
        "loss": run.loss_sum,
        "generator": torch.get_rng_state(),
        "notes": torch.frombuffer(bytearray(notes.encode()), dtype=torch.uint8),
    }
    if run.data.device.type == "cuda":
        state["cuda_generator"] = torch.cuda.get_rng_state()
    return state


def restore(run: Run, state: Mapping[str, Tensor]) -> None:
    run.model.load_state_dict(_under("model", state))
    run.optimizer.restore(_under("optimizer", state))
    run.loss_sum.copy_(state["loss"])
    torch.set_rng_state(state["generator"])
    if run.data.device.type == "cuda":
        torch.cuda.set_rng_state(state["cuda_generator"])
    notes = json.loads(state["notes"].numpy().tobytes())
    run.shapes.history = notes.pop("shapes")
    run.progress = Progress(**notes)
