from signalbench.methods.bases.particle_based import ProposalChoice, particle_objection
from signalbench.methods.bootstrap import Bootstrap
from signalbench.models.base import Model


class GuidedParticles(Bootstrap):
    """A particle filter that steers its particles towards each observation, for precise sensors."""

    moves = "guided"

    proposal: ProposalChoice = "guided"
    """The filter whose likelihood it learns by; `auto` is twisted or else the bootstrap."""

    def model_objection(self, model: Model) -> str:
        return particle_objection(model, "guided") or super().model_objection(model)
