"""Where a network trains, and how its numbers are kept reproducible."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

_DEVICE_ERRORS = ("cuda", "cudnn", "cublas", "nvidia")  # torch raises them as RuntimeError


def choose_device(accelerator: str) -> torch.device:
    """The CPU, or for "gpu" the current CUDA device among those that this process may see."""
    if accelerator != "gpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        # The machine's fault and not the method's, so a run on another machine tries again.
        raise OSError("accelerator is gpu, but torch finds no CUDA device; use auto or cpu")
    return torch.device("cuda", torch.cuda.current_device())


@contextmanager
def isolated(seed: int, accelerator: str = "cpu") -> Iterator[None]:
    """Seed torch and hold it to one thread, until the block ends.

    More threads would change the order of sums, and gain little. A failure of the device leaves
    as an OSError, which marks it as the machine's fault.
    """
    threads = torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        on_gpu = accelerator == "gpu" and torch.cuda.is_available()
        with torch.random.fork_rng(devices=[torch.cuda.current_device()] if on_gpu else []):
            torch.default_generator.manual_seed(seed)
            if on_gpu:
                torch.cuda.manual_seed(seed)
            yield
    except RuntimeError as error:
        if accelerator == "gpu" and any(word in str(error).lower() for word in _DEVICE_ERRORS):
            raise OSError(f"the GPU failed: {error}") from error
        raise
    finally:
        torch.set_num_threads(threads)
