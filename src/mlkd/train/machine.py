"""Where a run computes: the device, and its place among torchrun's processes."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed

from mlkd.core.errors import DehazeError
from mlkd.runtime.cuda import require_cuda

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h


@dataclass(frozen=True, slots=True)
class Machine:
    device: torch.device
    rank: int = 0
    processes: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    @property
    def has_bfloat16(self) -> bool:
        if self.device.type == "cuda":
            return torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.cpu._is_avx512_bf16_supported()

    def mean(self, *values: float) -> list[float]:
        """Average over the processes, so that all of them take the same decisions."""
        if self.processes == 1:
            return list(values)
        total = torch.tensor(values, dtype=torch.float64, device=self.device)
        distributed.all_reduce(total)
        return (total / self.processes).tolist()


def _keep_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, and every step would fault its pages in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def choose_device(name: str) -> torch.device:
    """Return the device for "auto", "cpu" or "cuda"; under torchrun, this process's own GPU."""
    if name not in ("auto", "cpu", "cuda"):
        raise DehazeError(f"training runs on auto, cpu or cuda, not {name}")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    require_cuda()
    return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))


@contextmanager
def open_machine(device: str) -> Iterator[Machine]:
    """Prepare the device and, under torchrun, join the other processes."""
    chosen = choose_device(device)
    if chosen.type == "cuda":
        torch.cuda.set_device(chosen)
        torch.backends.cudnn.benchmark = True
    else:
        _keep_freed_memory()
    if not distributed.is_torchelastic_launched():
        yield Machine(chosen)
        return
    distributed.init_process_group("nccl" if chosen.type == "cuda" else "gloo")
    try:
        yield Machine(chosen, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
