# Every temporal network, and each learning rule, on a noisy linear signal, a drifting one, a
# nonlinear one and a real series. docs/networks.md says when to use which.
name: temporal_networks
seed: 1
steps: {train: 3000, test: 3000}
replicates: 3
tasks: [predict]

scenarios:
  - {name: persistent, model: noisy_ar1, phi: 0.9}
  - {name: random_walk, model: noisy_ar1, phi: 1, noise_variance: 2}
  - {name: growth, model: nonlinear_growth}
  - {name: sunspots, data: ../examples/sunspots.csv, column: sunspots, time: year}

methods:
  - {method: previous_value}
  - {method: autoregression}

  # The architectures, with no settings.
  - {method: neuronal_filter}
  - {method: tlfn}
  - {method: distributed_tlfn}
  - {method: elman}
  - {method: recurrent_mlp}
  - {method: second_order}
  - {method: narx}
  - {method: gru}
  - {method: lstm}
  - {method: transformer}

  # The gamma memory: as deep as 8 delays, on 4 taps.
  - {method: tlfn, label: tlfn_gamma, lags: 4, gamma: 0.5}

  # The other learning rules.
  - {method: distributed_tlfn, label: distributed_temporal, learning_rule: temporal_backpropagation}
  - {method: elman, label: elman_epochwise, learning_rule: bptt, curriculum: true}
  - {method: elman, label: elman_rtrl, learning_rule: rtrl}
  - {method: elman, label: elman_ekf, learning_rule: ekf, hidden_units: 10}
  - {method: narx, label: narx_forced, teacher_forcing: true}
