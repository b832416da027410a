# Every rule of the workflow, in seconds.
name: miniature
steps: {train: 300, test: 300}
replicates: 2

scenarios:
  - {model: noisy_ar1, grid: {phi: [0.9, 1]}}

methods:
  - {method: previous_value}
  - {method: kalman}
  - {method: bootstrap, particles: 500}
  - method: pmmh
    priors:
      noise_variance: {inverse_gamma: {shape: 1, scale: 10}}
  - method: lstm
    training: online
    scaling: none
    optimizer: adagrad
    optimizer_steps: 10
    learning_rate: 0.1
    grid: {lags: [5, 10]}
