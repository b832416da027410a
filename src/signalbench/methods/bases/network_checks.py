"""The combinations of a network's settings that make no sense."""

from __future__ import annotations

from typing import TYPE_CHECKING

from signalbench.networks.settings import ROW_BY_ROW

if TYPE_CHECKING:
    from signalbench.methods.bases.network import Network

MOST_ACTIVATIONS = 100_000_000  # batch_size x lags x hidden_units x layers
_NEEDS = {
    "truncated_bptt": "a network that carries its state from row to row",
    "rtrl": "a network that carries its state from row to row",
    "temporal_backpropagation": "the FIR synapses of distributed_tlfn",
    "ekf": "the outputs' derivatives at every row, which this network does not provide",
}


def check_combination(network: Network) -> None:
    """Raise ValueError with the first reason that applies."""
    settings, given = network.training_settings(), set(network.model_dump(exclude_defaults=True))
    rule, live = settings.learning_rule, settings.learns_while_predicting
    online, recurrent = network.training == "online", network.is_recurrent
    from_states, simulates = network.learns_from != "observations", network.needs.model
    units = (getattr(network, "hidden_units", 1) or 32) * getattr(network, "layers", 1)
    activations = settings.batch_size * (network.lags or 1) * units
    offline_only = {"rounds", "patience", "validation_share", "keep_learning"}
    unused = sorted(given & (offline_only | {"teacher_forcing", "curriculum"}))
    refusals = [
        (
            rule not in network.learning_rules,
            f"learning_rule {rule} needs {_NEEDS.get(rule)}; "
            f"choose from {', '.join(network.learning_rules)}",
        ),
        (
            live and from_states,
            "it cannot learn from states while it predicts, since they are hidden then",
        ),
        (
            not simulates and bool(given & {"assume", "priors"}),
            "assume and priors are for the model of learns_from: simulator",
        ),
        (
            not from_states and bool(given & {"updates", "aids"}),
            "updates and aids are for learns_from: states or simulator; set rounds or scaling",
        ),
        (
            settings.learns_variance and rule in ROW_BY_ROW,
            f"{rule} lowers the squared error alone, so it cannot learn the variance",
        ),
        (
            online and bool(unused),
            f"{', '.join(unused)} can be set for offline training only, and this is online",
        ),
        (
            live and recurrent and rule not in ROW_BY_ROW,
            f"{rule} trains on stored sequences; to learn while predicting, use rtrl or ekf",
        ),
        (
            "optimizer_steps" in given and (not live or rule in ROW_BY_ROW),
            "optimizer_steps counts the steps on each block with training: online and bptt; "
            "offline, set rounds",
        ),
        (
            rule in ROW_BY_ROW and bool(given & {"batch_size", "sequence_length"}),
            f"{rule} updates the weights at every row: it has no batch_size or sequence_length",
        ),
        (
            rule == "ekf" and bool(given & {"optimizer", "learning_rate", "weight_decay"}),
            "ekf takes its steps from the weights' covariance, so it has no optimizer, "
            "learning_rate or weight_decay",
        ),
        (
            rule != "ekf" and bool(given & {"weight_variance", "weight_drift"}),
            "weight_variance and weight_drift belong to learning_rule: ekf",
        ),
        (
            network.teacher_forcing and not network.feeds_outputs_back,
            "teacher_forcing replaces fed-back outputs, and only narx has those",
        ),
        (
            network.curriculum and (not recurrent or rule in ROW_BY_ROW),
            "a curriculum lengthens the sequences of a recurrent network under bptt or "
            "truncated_bptt, and this has none",
        ),
        (
            network.accelerator == "gpu" and rule in ROW_BY_ROW,
            f"{rule} works one row at a time, on the CPU",
        ),
        (
            network.pooled and (network.scaling in ("standard", "none") or from_states),
            "a pooled network measures each series from its own level, so it needs scaling: auto "
            "or level, and learns from observations",
        ),
        (
            activations > MOST_ACTIVATIONS,
            "an update would take gigabytes; lower batch_size, lags, hidden_units or layers",
        ),
    ]
    for refused, reason in refusals:
        if refused:
            raise ValueError(reason)
