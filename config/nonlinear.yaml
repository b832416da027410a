# Filters against networks where the Kalman filter no longer applies, and where the filter's model
# is wrong. docs/models.md gives the equations.
name: nonlinear
seed: 1
steps: {train: 10000, test: 5000}
replicates: 3
tasks: [predict, filter, smooth]

scenarios:
  - {name: growth, model: nonlinear_growth}
  - {name: volatility, model: stochastic_volatility}
  - {name: lorenz_noisy, model: lorenz, noise_variance: 1, process_variance: 0.01}
  - {name: lorenz_sharp, model: lorenz, noise_variance: 0.01, process_variance: 0.0001}
  - {name: lorenz_rotated, model: lorenz, noise_variance: 0.01, process_variance: 0.0001, rotation: 1}

methods:
  # Given the true model. Each is left out, with the reason, where it does not apply.
  - {method: extended_kalman}
  - {method: unscented_kalman}
  - {method: grid_filter}
  - {method: bootstrap, particles: 10000}

  # Given dynamics that are cut off at the second order, or a sensor thought to be straight: once
  # as they are, and once with the noise refitted to absorb the mistake.
  - {method: extended_kalman, label: ekf_order_2, scenarios: [lorenz_sharp], assume: {order: 2}}
  - method: extended_kalman
    label: ekf_order_2_fitted
    scenarios: [lorenz_sharp]
    assume: {order: 2}
    fit: [process_variance, noise_variance]
  - {method: extended_kalman, label: ekf_unrotated, scenarios: [lorenz_rotated], assume: {rotation: 0}}
  - method: extended_kalman
    label: ekf_unrotated_fitted
    scenarios: [lorenz_rotated]
    assume: {rotation: 0}
    fit: [process_variance, noise_variance]
  # Given everything but the sensor's angle.
  - {method: extended_kalman, label: ekf_rotation_fitted, scenarios: [lorenz_rotated], fit: [rotation]}

  # Given a training series with its true states. The windows and rounds are cut to keep the study
  # short: on Lorenz the defaults take several times as long, and do better.
  - method: lstm
    label: lstm_supervised
    scenarios: [growth, lorenz_noisy, lorenz_sharp, lorenz_rotated]
    learns_from: states
    lags: 12
    rounds: 40
  - method: lstm
    label: lstm_supervised_long
    scenarios: [volatility]
    learns_from: states
    lags: 48
    hidden_units: 8
    rounds: 40

  # Given observations alone.
  - {method: previous_value}
  - {method: autoregression}
  - {method: lstm, scenarios: [growth, lorenz_noisy], lags: 12, rounds: 40}
