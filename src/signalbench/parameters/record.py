"""What a method keeps of the parameters that it learned, as plain arrays, and what it reports.

`parameters` is the fitted parameter vector, and `draws` are vectors that stand for its
uncertainty, or for the posterior. `summary` has each entry's estimate, lower and upper end.
"""

import math
from typing import Any

import numpy as np

from signalbench.core.arrays import Array, Learned
from signalbench.models.space import ParameterSpace
from signalbench.parameters.maximum_likelihood import Maximum
from signalbench.parameters.posterior import NOISE, Posterior, unmixed
from signalbench.parameters.search import STILL_RISING

TRACE_LENGTH = 200


def of_point(space: ParameterSpace, point: Array) -> Learned:
    """Of estimates that have no intervals."""
    summary = space.entries(point) * np.array([[1], [np.nan], [np.nan]])
    return {"parameters": space.parameters(point), "summary": summary}


def of_maximum(space: ParameterSpace, maximum: Maximum, draws: int) -> Learned:
    return {
        "parameters": _typical(maximum.parameters),
        "draws": _vectors(space, maximum.draws.resampled(draws)),
        "summary": np.vstack([space.entries(maximum.point), maximum.intervals]),
        "fault": np.frombuffer((maximum.unreliable or maximum.overtaken).encode(), np.uint8),
        "log_likelihood": np.array([maximum.log_likelihood, maximum.error]),
    }


def of_posterior(posterior: Posterior, draws: int) -> Learned:
    """With the chains' diagnostics, in the order of the entries' labels."""
    entries = list(posterior.draws.values())
    kept = {
        "summary": np.transpose([[x.mean(), *np.quantile(x, [0.025, 0.975])] for x in entries]),
        "acceptance": np.array(posterior.acceptance),
        "ess": np.array(list(posterior.ess.values())),
        "r_hat": np.array(list(posterior.r_hat.values())),
        "mean": np.array([x.mean() for x in entries]),
        "sd": np.array([x.std() for x in entries]),
        "trace": np.array([x[:, :: -(-x.shape[1] // TRACE_LENGTH)] for x in entries]),
    }
    if proposal := getattr(posterior, "proposal", None):  # a particle filter's
        kept["twisted"] = np.array(int(proposal == "twisted"))
        kept["particles"] = np.array(getattr(posterior, "particles", 0))
    if entries:
        # Evenly spaced quantiles of the first parameter represent it better than a random few.
        points = posterior.points[posterior.points[:, 0].argsort(kind="stable")]
        middles = (np.arange(draws) + 0.5) / draws
        kept["draws"] = _vectors(posterior.space, points[(middles * len(points)).astype(int)])
    return kept


def unreliable(space: ParameterSpace, kept: Learned) -> str:
    """Why the search or the chains cannot be trusted, or nothing."""
    if "ess" in kept:
        return unmixed(space.labels or [NOISE], kept["ess"].tolist(), kept["r_hat"].tolist())
    if "fault" in kept:
        return kept["fault"].astype(np.uint8).tobytes().decode()
    return "" if kept.get("converged", 1) else STILL_RISING


def diagnostics(space: ParameterSpace, kept: Learned) -> dict[str, Any]:
    """As JSON, in which a number that is not finite is None."""
    found: dict[str, Any] = {}
    if "parameters" in kept:
        found["fitted"] = space.values(kept["parameters"])
    if space.size and "summary" in kept:
        found["parameters"] = {
            label: dict(zip(("estimate", "lower", "upper"), map(_finite, own), strict=True))
            for label, own in zip(space.labels, kept["summary"].T, strict=True)
        }
    if "ess" in kept:
        found["chains"] = _chains(space, kept)
    if "log_evidence" in kept:
        found["log_evidence"] = _finite(kept["log_evidence"])
    value, error = kept.get("log_likelihood", np.full(2, np.nan)).tolist()
    if math.isfinite(value):
        found |= {"log_likelihood": value, "likelihood_rows": int(kept["likelihood_rows"])}
        if error:
            found["log_likelihood_error"] = error
        if "ess" not in kept:
            found["aic"] = 2 * space.size - 2 * (value + float(kept.get("start_allowance", 0)))
    return found


def _typical(parameters: Array) -> Array:
    """For a new series, whose own parameters are not known: the mean of the training series'."""
    return np.atleast_2d(parameters).mean(axis=0)


def _vectors(space: ParameterSpace, points: Array) -> Array:
    """One for each point. Where the series have their own, they take turns."""
    vectors = space.parameters(points)
    if not space.series:
        return vectors
    turns = np.linspace(0, len(space.series), len(points), endpoint=False).astype(int)
    return vectors[np.arange(len(points)), np.random.default_rng(0).permutation(turns)]


def _chains(space: ParameterSpace, kept: Learned) -> dict[str, Any]:
    parameters = {
        label: {
            "r_hat": _finite(kept["r_hat"][i]),
            **{key: kept[key][i].tolist() for key in ("ess", "mean", "sd", "trace")},
        }
        for i, label in enumerate(space.labels)
    }
    chains = {"acceptance": float(kept["acceptance"]), "parameters": parameters}
    if "particles" not in kept:
        return chains
    proposal = "twisted" if kept["twisted"] else "bootstrap"
    return chains | {"proposal": proposal, "particles": int(kept["particles"])}


def _finite(value: Any) -> float | None:
    return float(value) if math.isfinite(value) else None
