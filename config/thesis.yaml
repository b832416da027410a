# Table 4.2 of Finsveen's thesis (NTNU, 2018), as it was evidently run: 72 LSTM settings and four
# particle methods on six scenarios. docs/evidence.md has the results, and says why the noise
# variances here are the squares of those in the thesis's text.
name: thesis
seed: 1
steps: {train: 10000, test: 10000}
replicates: 1
network_fits: 1  # as in the thesis
warm_up: 0  # the thesis's CMSE counts every block, the untrained first one included
tasks: [predict, filter, smooth]

scenarios:
  - {name: sn0p2_phi0p1, model: noisy_ar1, phi: 0.1, noise_variance: 25}
  - {name: sn0p5_phi0p1, model: noisy_ar1, phi: 0.1, noise_variance: 4}
  - {name: sn1_phi0p1, model: noisy_ar1, phi: 0.1, noise_variance: 1}
  - {name: sn0p2_phi1, model: noisy_ar1, phi: 1, noise_variance: 25}
  - {name: sn0p5_phi1, model: noisy_ar1, phi: 1, noise_variance: 4}
  - {name: sn1_phi1, model: noisy_ar1, phi: 1, noise_variance: 1}

methods:
  - {method: previous_value}

  # Optimal: every parameter is known.
  - {method: bootstrap, label: bootstrap_optimal, particles: 1000}
  - {method: pmmh, label: pmmh_optimal}

  # Semi-optimal: phi is known, and both variances have priors.
  - method: bootstrap
    label: bootstrap_semi_optimal
    particles: 1000
    priors: &priors
      process_variance: {inverse_gamma: {shape: 1, scale: 10}}
      noise_variance: {inverse_gamma: {shape: 1, scale: 10}}
  - {method: pmmh, label: pmmh_semi_optimal, priors: *priors}

  - method: lstm
    label: lstm_online
    training: online
    scaling: none
    hidden_units: 16  # the thesis gives no width
    grid:
      optimizer: [adagrad, ftrl]
      optimizer_steps: [10, 100]
      learning_rate: [0.1, 0.5]
      lags: [5, 10, 20]
      layers: [1, 2, 3]
