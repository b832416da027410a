# A study: every method below, on every scenario. `signalbench list` shows all of them, with
# their settings. Edit this file and run it again: only what is new is computed.
name: starter
seed: 1
steps: {train: 2000, test: 2000}
replicates: 3                     # independent repeats, which the intervals come from
tasks: [predict, filter, smooth]  # an estimate of row t sees rows before t, up to t, or all
horizons: [1]                     # how far ahead to predict

scenarios:
  # A grid takes every combination: here, a stationary signal and a random walk.
  - {model: noisy_ar1, noise_variance: 2, grid: {phi: [0.9, 1]}}
  # - {data: sensor.csv, column: level, time: date}

methods:
  - {method: previous_value}
  - {method: autoregression}

  # These are given the true model.
  - {method: kalman}
  - {method: bootstrap, particles: 1000}

  # This one is given its form, and fits two parameters to the training series.
  - {method: kalman, label: kalman_fitted, fit: [process_variance, noise_variance]}

  # A network is given the training observations and nothing else.
  - {method: lstm}
  # - {method: lstm, label: lstm_supervised, learns_from: states}
  # - {method: lstm, label: lstm_tuned, tune: {trials: 20}}

# plugins: [my_models.py]         # your own models and methods
