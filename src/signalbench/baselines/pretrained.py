"""Finding, loading and running the Chronos forecasters (Ansari et al. 2024)."""

import hashlib
import inspect
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np

from signalbench import limits
from signalbench.core import gaps
from signalbench.core.arrays import Array
from signalbench.core.memory import Memory
from signalbench.errors import InputError, MachineError

DECILES = [round(0.1 * tenth, 1) for tenth in range(1, 10)]  # all that Chronos-Bolt knows
BATCH = 64
LONGEST_GAP = 1_000


def revision(weights: str, asked: str | None) -> str:
    """What identifies the weights: a folder's hash, or a commit on the Hugging Face Hub.

    A copy in the Hub's local cache is preferred, so the answer holds throughout a study. Otherwise
    the model's configuration is downloaded, but not yet its weights.
    """
    if find_spec("chronos") is None:
        raise MachineError("chronos needs a further package: pip install 'signalbench[chronos]'")
    if (folder := Path(weights).expanduser()).is_dir():
        files = sorted([*folder.glob("config.json"), *folder.glob("*.safetensors")])
        if len(files) < 2:
            raise InputError(f"weights: {folder} needs a config.json and a .safetensors file")
        return _digest(tuple((file, file.stat().st_mtime_ns) for file in files))
    if weights.startswith(("/", ".", "~")):
        raise InputError(f"weights: there is no folder {weights}")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        found = try_to_load_from_cache(weights, "config.json", revision=asked)
        if not isinstance(found, str):
            found = hf_hub_download(weights, "config.json", revision=asked)
    except Exception as error:
        raise _unavailable(weights, error) from error
    return Path(found).parent.name


@lru_cache(maxsize=1)
def load(weights: str, wanted: str) -> Any:
    """The pipeline whose `revision` is `wanted`."""
    folder = Path(weights).expanduser()
    if revision(weights, wanted) != wanted:
        raise InputError(f"the weights in {folder} have changed; run the study again")
    from chronos import BaseChronosPipeline

    try:
        if folder.is_dir():
            return BaseChronosPipeline.from_pretrained(folder, use_safetensors=True)
        return BaseChronosPipeline.from_pretrained(weights, revision=wanted, use_safetensors=True)
    except Exception as error:
        raise _unavailable(weights, error) from error


def predict(
    pipeline: Any, column: Array, horizons: Sequence[int], context: int, memory: Memory
) -> tuple[Array, Array]:
    """Means and variances, (horizons, steps), each from the `context` rows up to the last value.

    Both are NaN where there has been no value for `LONGEST_GAP` rows before the horizon.
    """
    earlier = context + limits.HORIZON + LONGEST_GAP
    column = memory.with_past(column, earlier, np.nan)
    windows = gaps.past(np.append(column, np.nan), context, first=np.nan)[1:, ::-1]
    origins = np.stack([gaps.latest_row(column[:, None], horizon)[:, 0] for horizon in horizons])
    steps, origins = (np.arange(len(column)) - origins)[:, earlier:], origins[:, earlier:]
    origins[steps > np.array(horizons)[:, None] + LONGEST_GAP] = -1
    deciles = np.full((*origins.shape, len(DECILES)), np.nan)
    # Rows in gaps come apart, so that a gap's length changes no prediction before it.
    near = steps <= max(horizons)
    for wanted in ((origins >= 0) & near, (origins >= 0) & ~near):
        places = np.argwhere(wanted)[np.argsort(origins[wanted], kind="stable")]
        starts = origins[tuple(places.T)]
        for batch in np.split(rows := np.unique(starts), range(BATCH, len(rows), BATCH)):
            if len(batch):
                first, stop = np.searchsorted(starts, [batch[0], batch[-1] + 1])
                at = tuple(places[first:stop].T)
                found = _deciles(pipeline, windows[batch], max(*horizons, steps[at].max()))
                deciles[at] = found[np.searchsorted(batch, origins[at]), steps[at] - 1]
    spread = (deciles.max(axis=-1) - deciles.min(axis=-1)) / (2 * NormalDist().inv_cdf(DECILES[-1]))
    return deciles.mean(axis=-1), np.maximum(spread**2, 1e-12)


def _deciles(pipeline: Any, windows: Array, steps: int) -> Array:
    """(windows, steps, deciles)"""
    import torch

    # A batch holds later windows of the same series, from which some pipelines would learn.
    shares = "cross_learning" in inspect.signature(pipeline.predict).parameters
    options = {"quantile_levels": DECILES} | ({"cross_learning": False} if shares else {})
    with torch.inference_mode():
        contexts = list(torch.tensor(windows, dtype=torch.float32))
        found, _ = pipeline.predict_quantiles(contexts, int(steps), **options)
    return np.stack([one.double().numpy().reshape(steps, -1) for one in found])


@cache
def _digest(files: tuple[tuple[Path, int], ...]) -> str:
    """Their times of modification are given only so that the cache notices a change."""
    digest = hashlib.sha256()
    for path, _ in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _unavailable(weights: str, error: Exception) -> MachineError:
    cause = str(error).strip().partition("\n")[0] or type(error).__name__
    return MachineError(
        f"cannot load the Chronos weights {weights!r} ({cause}); check the name and the "
        "connection to the Hugging Face Hub, or give `weights` a folder that holds them"
    )
