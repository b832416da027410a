# The full-size comparison: every task with entries from both families on equal information, ten
# replicates, and networks that are tuned. It takes over an hour of CPU, so it suits a cluster.
name: fair
seed: 1
steps: {train: 10000, test: 10000}
replicates: 10
tasks: [predict, filter, smooth]
horizons: [1, 5]

scenarios:  # sn is the signal-to-noise ratio, 1 / noise_variance
  - {name: sn0p2_phi0p1, model: noisy_ar1, phi: 0.1, noise_variance: 5}
  - {name: sn0p5_phi0p1, model: noisy_ar1, phi: 0.1, noise_variance: 2}
  - {name: sn1_phi0p1, model: noisy_ar1, phi: 0.1, noise_variance: 1}
  - {name: sn1_phi0p9, model: noisy_ar1, phi: 0.9, noise_variance: 1}
  - {name: sn0p2_phi1, model: noisy_ar1, phi: 1, noise_variance: 5}
  - {name: sn0p5_phi1, model: noisy_ar1, phi: 1, noise_variance: 2}
  - {name: sn1_phi1, model: noisy_ar1, phi: 1, noise_variance: 1}

methods:
  # Given the true model.
  - {method: kalman}
  - {method: bootstrap, label: bootstrap_optimal, particles: 1000}
  - {method: pmmh, label: pmmh_optimal}

  # Given its form and phi, but not the two variances.
  - {method: kalman, label: kalman_fitted, fit: [process_variance, noise_variance]}
  - method: bootstrap
    label: bootstrap_semi_optimal
    particles: 1000
    priors: &priors
      process_variance: {inverse_gamma: {shape: 1, scale: 10}}
      noise_variance: {inverse_gamma: {shape: 1, scale: 10}}
  - {method: pmmh, label: pmmh_semi_optimal, priors: *priors}

  # Given a training series with its true states.
  - {method: lstm, label: lstm_supervised, learns_from: states}

  # Given observations alone.
  - {method: previous_value}
  - {method: autoregression}
  - {method: lstm}
  - {method: lstm, label: lstm_tuned, tune: {trials: 20}}
