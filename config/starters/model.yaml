# A study of the model in my_model.py. Edit either file and run it again: only what has changed is
# computed. `signalbench list` shows every method, with its settings.
name: starter
plugins: [my_model.py]
steps: {train: 2000, test: 2000}
replicates: 3             # independent repeats, which the intervals come from
tasks: [predict, filter]  # an estimate of row t sees the rows before t, or up to t

scenarios:
  - {model: my_model, noise_variance: 0.5}

methods:
  # These are given the true model.
  - {method: extended_kalman}
  - {method: bootstrap, particles: 1000}

  # One is given a wrong value, and one fits that value to the training series.
  - {method: unscented_kalman, label: wrong_pull, assume: {pull: 0.1}}
  - {method: unscented_kalman, label: fitted_pull, fit: [pull]}

  # These are given no model. The last also sees the true states of the training series.
  - {method: mean}
  - {method: autoregression}
  - {method: lstm, learns_from: states}
