"""Give a worker its share of a GPU, and notice when that GPU no longer works."""

import torch

from dlqa_core.base.devices import fault_of
from sweeps.worker.limits import is_out_of_memory


class BrokenGpu(Exception):
    """A GPU fails at everything, as after a device-side assertion. It ends the worker, which is then replaced."""


def device_for(gpu_share: float) -> tuple[torch.device, str | None]:
    """Return the device of a worker with that share of a GPU and, if it falls back on the CPU, a notice of why."""
    if not gpu_share:
        return torch.device("cpu"), None
    if fault := fault_of(torch.device("cuda")):
        advice = "With --gpu-share 0, every core gets a worker."
        return torch.device("cpu"), f"A worker is on its CPU, since PyTorch cannot use its GPU: {fault}. {advice}"
    # Ray only counts shares. With a limit, a greedy worker halves its own passes, and its neighbours need not.
    torch.cuda.set_per_process_memory_fraction(float(gpu_share))
    return torch.device("cuda"), None


def require_working(device: torch.device, error: BaseException) -> None:
    """Raise `BrokenGpu` if the device has stopped working since that error."""
    if device.type != "cpu" and not is_out_of_memory(error) and (fault := fault_of(device)):
        raise BrokenGpu(f"its GPU stopped working ({fault})") from error
