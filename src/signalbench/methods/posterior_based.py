"""What the methods that take priors share: PMMH on a series, and its record for the report."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import Field, field_validator

from signalbench.core.arrays import Learned
from signalbench.core.beliefs import Estimate
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.errors import InputError
from signalbench.methods.base import Context, Estimator, Training
from signalbench.methods.model_based import model_inputs
from signalbench.methods.particle_based import ParticleMethod
from signalbench.models.base import Model
from signalbench.models.priors.derived import as_prior
from signalbench.models.tracing import trace
from signalbench.parameters.pmmh import MOST_CHAINS, MOST_DRAWS, NOISE, Posterior, pmmh, unmixed
from signalbench.parameters.posterior import read_priors

TRACE_LENGTH = 200


class PosteriorMethod(ParticleMethod):
    """A particle method whose unknown parameters have priors."""

    priors: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """A prior for each parameter to learn, such as {inverse_gamma: {shape: 1, scale: 10}}."""
    proposal: Literal["auto", "twisted", "bootstrap"] = "auto"
    """The filter inside PMMH; `auto` is twisted where that applies."""
    chains: int = Field(4, ge=2, le=MOST_CHAINS)
    """How many PMMH chains to run."""
    draws: int | None = Field(None, ge=4, le=MOST_DRAWS)
    """Draws per chain after the warm-up; left out, as many as the chains need to agree."""
    warm_up: int = Field(500, ge=10, le=MOST_DRAWS)
    """Iterations per chain in which the proposals adapt."""
    averaged_draws: int = Field(16, ge=1, le=1000)
    """How many draws from the training series to filter with, and average over."""

    @field_validator("priors")
    @classmethod
    def _readable(cls, priors: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        for name, prior in priors.items():
            try:
                as_prior(prior)
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
        return _canonical(priors)

    @property
    def unknowns(self) -> tuple[str, ...]:
        return tuple(self.priors)

    @property
    def max_threads(self) -> int:
        return self.chains if self.priors else 1

    @property
    def chain_particles(self) -> int | None:
        """Those of the filter inside PMMH; None leaves them to the pilot."""
        return None

    def given_model(self, truth: Model | None, models: Mapping[str, type[Model]]) -> Model | None:
        if model := super().given_model(truth, models):
            read_priors(model, self.priors)  # so that a mistake is found before any job starts
        return model

    def model_objection(self, model: Model) -> str:
        if self.proposal == "twisted" and not trace(model).linear_dynamics:
            return "the twisted proposal needs linear-Gaussian dynamics"
        return super().model_objection(model)

    def sample(self, context: Context, series: Series, seed: int) -> Posterior:
        assert context.model is not None
        return pmmh(
            context.model,
            series.observations,
            self.priors,
            seed,
            particles=self.chain_particles,
            proposal=None if self.proposal == "auto" else self.proposal,
            chains=self.chains,
            draws=self.draws,
            warm_up=self.warm_up,
            threads=context.threads,
            inputs=model_inputs(context.model, series),
        )

    def learn(self, training: Training) -> Learned:
        if not self.priors:
            return {}
        posterior = self.sample(training.context, training.series, training.context.seed)
        # Evenly spaced quantiles of the first parameter represent it better than a random few.
        points = posterior.kept.points[posterior.kept.points[:, 0].argsort(kind="stable")]
        middles = (np.arange(self.averaged_draws) + 0.5) / self.averaged_draws
        chosen = points[(middles * len(points)).astype(int)]
        vectors = [posterior.target.parameters(point)[0] for point in chosen]
        return {"parameters": np.array(vectors), **record(posterior)}

    def filtered(
        self, fitted: Estimator, series: Series, task: Task, particles: int, resample_below: float
    ) -> Estimate:
        estimate = super().filtered(fitted, series, task, particles, resample_below)
        return self.with_chains(estimate, fitted.learned) if self.priors else estimate

    def with_chains(self, estimate: Estimate, kept: Learned) -> Estimate:
        """Add what the report shows of the chains, from their `record`."""
        ess, r_hat = kept["ess"].tolist(), kept["r_hat"].tolist()
        parameters = {
            name: {
                "ess": ess[i],
                "r_hat": r_hat[i] if math.isfinite(r_hat[i]) else None,
                **{key: kept[key][i].tolist() for key in ("mean", "sd", "trace")},
            }
            for i, name in enumerate(self.priors)
        }
        chains = {
            "proposal": "twisted" if kept["twisted"] else "bootstrap",
            "particles": int(kept["particles"]),
            "acceptance": float(kept["acceptance"]),
            "parameters": parameters,
        }
        fault = unmixed(list(self.priors) or [NOISE], ess, r_hat)
        return replace(
            estimate,
            unreliable=fault or estimate.unreliable,
            diagnostics={**estimate.diagnostics, "chains": chains},
        )


def record(posterior: Posterior) -> Learned:
    """The chains' diagnostics, as plain arrays, in the order of the parameters' names."""
    draws = posterior.draws.values()
    return {
        "twisted": np.array(int(posterior.proposal == "twisted")),
        "particles": np.array(posterior.particles),
        "acceptance": np.array(posterior.acceptance),
        "ess": np.array(list(posterior.ess.values())),
        "r_hat": np.array(list(posterior.r_hat.values())),
        "mean": np.array([values.mean() for values in draws]),
        "sd": np.array([values.std() for values in draws]),
        "trace": np.array([values[:, :: -(-values.shape[1] // TRACE_LENGTH)] for values in draws]),
    }


def _canonical(value: Any) -> Any:
    """Sorted keys and floats, so that one prior has one spelling, and with it one seed."""
    if isinstance(value, Mapping):
        return {key: _canonical(value[key]) for key in sorted(value)}
    return value if isinstance(value, bool) else float(value)
