# The default study: the six scenarios of Finsveen's thesis (NTNU, 2018) as its text defines them,
# and two on which the families differ. It is sized for about five minutes on two cores.
name: default
seed: 1
steps: {train: 5000, test: 5000}
replicates: 3
tasks: [predict, filter, smooth]
horizons: [1]

scenarios:  # sn is the signal-to-noise ratio, 1 / noise_variance
  - {name: sn0p2_phi0p1, model: noisy_ar1, phi: 0.1, noise_variance: 5}
  - {name: sn0p5_phi0p1, model: noisy_ar1, phi: 0.1, noise_variance: 2}
  - {name: sn1_phi0p1, model: noisy_ar1, phi: 0.1, noise_variance: 1}
  - {name: sn0p2_phi1, model: noisy_ar1, phi: 1, noise_variance: 5}
  - {name: sn0p5_phi1, model: noisy_ar1, phi: 1, noise_variance: 2}
  - {name: sn1_phi1, model: noisy_ar1, phi: 1, noise_variance: 1}
  - {name: two_moded, model: nonlinear_growth, train_steps: 2000, test_steps: 2000}  # no sign is seen
  - {name: chaotic, model: lorenz, test_steps: 2000}

methods:
  # Given the true model.
  - {method: kalman}
  - {method: extended_kalman, scenarios: &nonlinear [two_moded, chaotic]}
  - method: sis
    particles: 1000
    scenarios: &thesis [sn0p2_phi0p1, sn0p5_phi0p1, sn1_phi0p1, sn0p2_phi1, sn0p5_phi1, sn1_phi1]
  - {method: bootstrap, label: bootstrap_optimal, particles: 1000}
  - {method: pmmh, label: pmmh_optimal, scenarios: *thesis}

  # Given its form and other parameters, but not the two variances.
  - {method: kalman, label: kalman_fitted, fit: [process_variance, noise_variance]}
  - method: grid_filter
    label: grid_fitted
    fit: [process_variance, noise_variance]
    scenarios: [two_moded]
  - method: extended_kalman
    label: extended_kalman_fitted
    fit: [process_variance, noise_variance]
    scenarios: [chaotic]
  - method: bootstrap
    label: bootstrap_semi_optimal
    scenarios: *thesis
    particles: 1000
    priors: &priors
      process_variance: {inverse_gamma: {shape: 1, scale: 10}}
      noise_variance: {inverse_gamma: {shape: 1, scale: 10}}
  - {method: pmmh, label: pmmh_semi_optimal, priors: *priors, scenarios: *thesis}

  # Given no model, but the true states of the training series.
  - {method: learned_filter, physics: false, scenarios: *nonlinear}
  - {method: lstm, label: lstm_from_states, learns_from: states, scenarios: *nonlinear}

  # Given observations alone.
  - {method: mean}
  - {method: previous_value}
  - {method: autoregression}
  - {method: lstm}
  - {method: lstm, label: lstm_tuned, tune: {trials: 5}, scenarios: *thesis}
  - method: lstm  # the thesis's protocol
    label: lstm_online
    scenarios: *thesis
    training: online
    scaling: none
    hidden_units: 16
    optimizer: adagrad
    optimizer_steps: 10
    learning_rate: 0.1
    grid: {lags: [5, 10], layers: [1, 2]}
