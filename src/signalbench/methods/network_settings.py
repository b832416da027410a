"""The settings that all networks have, their defaults, and the combinations that are refused."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from signalbench.methods.base import Method

LearningRule = Literal["bptt", "truncated_bptt", "temporal_backpropagation", "rtrl", "ekf"]

ROW_BY_ROW = ("temporal_backpropagation", "rtrl", "ekf")
MOST_ACTIVATIONS = 100_000_000  # batch_size x lags x hidden_units x layers
_NEEDS = {
    "truncated_bptt": "a network that carries its state from row to row",
    "rtrl": "a network that carries its state from row to row",
    "temporal_backpropagation": "the FIR synapses of distributed_tlfn",
    "ekf": "the outputs' derivatives at every row, which this network does not provide",
}


class NetworkSettings(Method):
    """The settings of `network.Network`. The private properties resolve those left as None."""

    training: Literal["offline", "online"] = "offline"
    """On the training series with early stopping, or from scratch while it predicts."""
    learns_from: Literal["observations", "states"] = "observations"
    """With the true states of the training series it also filters and smooths."""
    scaling: Literal["auto", "standard", "level", "none"] = "auto"
    """From the training mean (standard) or a running level; auto chooses for each column."""
    lags: int | None = Field(None, ge=1, le=1000)
    """The rows in its window; by default chosen from the training rows: 8 to 16, or a season."""
    learning_rule: LearningRule | None = None
    """By default bptt; for a recurrent network truncated_bptt, or rtrl when online."""
    keep_learning: bool | None = None
    """Whether it goes on learning while it predicts, after offline training; rtrl does."""
    optimizer: Literal["adam", "adagrad", "ftrl", "sgd"] = "adam"
    """Adagrad and FTRL start their accumulators at 0.1, as TensorFlow's do."""
    learning_rate: float | None = Field(None, gt=0)
    """By default one that suits the optimizer and the learning rule."""
    weight_decay: float | None = Field(None, ge=0)
    """Pulls the weights towards zero; by default 0.01, or 0 with online training."""
    update_threshold: float = Field(0.0, ge=0)
    """Errors smaller than this, in scaled units, change no weight."""
    batch_size: int | None = Field(None, ge=1, le=100_000)
    """The rows in an update; by default 100, or 400 for a recurrent network."""
    optimizer_steps: int = Field(10, ge=1, le=10_000)
    """While it predicts, the steps taken on each block of `batch_size` rows."""
    rounds: int = Field(150, ge=1, le=100_000)
    """The most rounds of offline training. Each is about one pass over the rows."""
    patience: int = Field(10, ge=1)
    """The rounds without progress on the validation rows that end training."""
    validation_share: float = Field(0.2, gt=0, lt=1)
    """The share of the training rows, the latest, that is held out; at most 10,000 rows."""
    teacher_forcing: bool = False
    """Early in training, feed back the targets in place of the outputs (narx)."""
    curriculum: bool = False
    """Early in training, lengthen the sequences from short to full (recurrent networks)."""
    weight_variance: float = Field(0.1, gt=0)
    """For ekf: each weight's variance at the start, relative to that of the errors."""
    weight_drift: float = Field(1e-6, ge=0)
    """For ekf: the variance added to each weight at every row, which keeps it adapting."""
    accelerator: Literal["auto", "cpu", "gpu"] = "auto"
    """With auto it trains on a CUDA device if it sees one; gpu also asks a cluster for one."""

    # The rules that can train it, the default first.
    learning_rules: ClassVar[tuple[LearningRule, ...]] = ("bptt",)
    feeds_outputs_back: ClassVar[bool] = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        for refused, reason in self._refusals():
            if refused:
                raise ValueError(reason)
        return self

    def _refusals(self) -> list[tuple[bool, str]]:
        rule, online, given = self._rule, self.training == "online", self._changed
        live, recurrent = online or self._keeps_learning, self._is_recurrent
        units = getattr(self, "hidden_units", 1) * getattr(self, "layers", 1)
        activations = self._batch_size * (self.lags or 1) * units
        offline_only = {"rounds", "patience", "validation_share", "keep_learning"}
        unused = sorted(given & (offline_only | {"teacher_forcing", "curriculum"}))
        return [
            (
                rule not in self.learning_rules,
                f"learning_rule {rule} needs {_NEEDS.get(rule)}; "
                f"choose from {', '.join(self.learning_rules)}",
            ),
            (
                live and self.learns_from == "states",
                "it cannot learn from states while it predicts, since they are hidden then",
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
                self.teacher_forcing and not self.feeds_outputs_back,
                "teacher_forcing replaces fed-back outputs, and only narx has those",
            ),
            (
                self.curriculum and (not recurrent or rule in ROW_BY_ROW),
                "a curriculum lengthens the sequences of a recurrent network under bptt or "
                "truncated_bptt, and this has none",
            ),
            (
                self.accelerator == "gpu" and rule in ROW_BY_ROW,
                f"{rule} works one row at a time, on the CPU",
            ),
            (
                activations > MOST_ACTIVATIONS,
                "an update would take gigabytes; lower batch_size, lags, hidden_units or layers",
            ),
        ]

    @property
    def _changed(self) -> set[str]:
        return set(self.model_dump(exclude_defaults=True))

    @property
    def _rule(self) -> LearningRule:
        if self.learning_rule:
            return self.learning_rule
        live = self.training == "online" or self.keep_learning
        return "rtrl" if live and self._is_recurrent else self.learning_rules[0]

    @property
    def _keeps_learning(self) -> bool:
        if self.keep_learning is None:
            return self._rule == "rtrl" and self.learns_from == "observations"
        return self.keep_learning

    @property
    def _is_recurrent(self) -> bool:
        return "rtrl" in self.learning_rules

    @property
    def _batch_size(self) -> int:
        unfolds = self._is_recurrent and self._rule not in ROW_BY_ROW
        return self.batch_size or (400 if unfolds else 100)

    @property
    def _weight_decay(self) -> float:
        if self.weight_decay is None:
            return 0.01 if self.training == "offline" else 0.0
        return self.weight_decay

    @property
    def _learning_rate(self) -> float:
        """Steps on single rows are noisy, and Adam's repeated steps on one block overfit it."""
        usual = {"adam": 0.01, "adagrad": 0.1, "ftrl": 0.1, "sgd": 0.05}[self.optimizer]
        overfits = self.optimizer == "adam" and (self.training == "online" or self._keeps_learning)
        return self.learning_rate or (usual / 10 if overfits or self._rule in ROW_BY_ROW else usual)
