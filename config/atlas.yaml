# The atlas: twelve kinds of signal, most with a short and a long training series, and each side's
# methods for each thing that one may know. docs/atlas.md has the results.
name: atlas
plugins: [atlas_models.py]
seed: 1
steps: {test: 2000}
replicates: 1    # each further one takes as long again, and sharpens the verdicts
network_fits: 1
tasks: [predict, filter]

scenarios:
  - {name: linear, model: noisy_ar1, phi: 0.9, noise_variance: 2, grid: &rows {train_steps: [300, 5000]}}
  - {name: drifting, model: noisy_ar1, phi: 1, noise_variance: 2, grid: *rows}
  - {name: heavy_tailed, model: heavy_tailed, phi: 0.9, noise_variance: 6, grid: *rows}
  - {name: jumping, model: jumping, phi: 0.9, noise_variance: 16, grid: *rows}
  - {name: saturating, model: saturating, phi: 0.9, noise_variance: 0.25, grid: *rows}
  - {name: switching, model: regime_switching, noise_variance: 16, grid: *rows}
  - {name: counting, model: ricker, grid: *rows}
  - {name: two_moded, model: nonlinear_growth, grid: *rows}
  - name: tracking
    model: coordinated_turn
    scored_states: [0, 2]  # the position
    train_steps: 100
    test_steps: 100
    test_sequences: 20
    grid: {train_sequences: [3, 50]}
  - {name: chaotic, model: lorenz, noise_variance: 0.01, process_variance: 0.0001, grid: *rows}
  - {name: large, model: lorenz96, process_variance: 0.01, test_steps: 500, grid: *rows}
  - {name: half_seen, model: half_seen, sites: 20, process_variance: 0.01, train_steps: 5000, test_steps: 500}

methods:
  # The true model. A filter is left out, with the reason, where it does not apply.
  - {method: extended_kalman}
  - {method: unscented_kalman}
  - {method: iterated_kalman}
  - {method: ensemble_kalman}
  - {method: grid_filter}
  - {method: bootstrap, particles: 2000}
  - {method: guided_particles}
  - method: lstm  # it reads no training rows, so it is entered once for each signal
    label: lstm_on_simulator
    learns_from: simulator
    scenarios:
      - linear train_steps=5000
      - drifting train_steps=5000
      - heavy_tailed train_steps=5000
      - jumping train_steps=5000
      - saturating train_steps=5000
      - switching train_steps=5000
      - counting train_steps=5000
      - two_moded train_steps=5000
      - tracking train_sequences=50
      - chaotic train_steps=5000
      - large train_steps=5000
      - half_seen

  # A flawed model, and nobody to say what is wrong with it.
  - method: unscented_kalman
    label: flawed_kalman
    scenarios: &flawed
      linear: &linear {assume: {phi: 0.5}}  # it forgets too fast
      drifting: &drifting {assume: {phi: 0.95}}  # it returns to zero
      heavy_tailed: &heavy_tailed {assume: {model: noisy_ar1, phi: 0.9, noise_variance: 2}}  # no outliers
      jumping: &jumping {assume: {model: noisy_ar1, phi: 0.9, noise_variance: 16}}  # no jumps
      saturating: &saturating {assume: {model: noisy_ar1, phi: 0.9, noise_variance: 0.25}}  # a linear sensor
      switching: &switching {assume: {stay_low: 0.7, stay_high: 0.7}}  # regimes are brief
      counting: &counting {assume: {log_r: 3}}  # growth is slower
      two_moded: &two_moded {assume: {process_variance: 1}}  # a tenth of the noise
      tracking: &tracking {assume: {turn_variance: 1.75e-8}}  # the turn hardly changes
      chaotic: &chaotic {assume: {order: 2}}  # a coarse step
      large: &large {assume: {forcing: 6}}  # weaker forcing
      half_seen: &half_seen {assume: {model: diffusing, sites: 20, process_variance: 0.01}}  # a term too many
  - {method: unscented_kalman, label: flawed_robust, robust: true, scenarios: *flawed}
  - {method: bootstrap, label: flawed_bootstrap, particles: 2000, scenarios: *flawed}
  - method: unscented_kalman  # the usual remedy: fit its numbers to the observations
    label: fitted_kalman
    scenarios:
      linear: {fit: &three [phi, process_variance, noise_variance]}
      drifting: {fit: *three}
      heavy_tailed: {assume: {model: noisy_ar1}, fit: *three}
      jumping: {assume: {model: noisy_ar1}, fit: *three}
      saturating: {assume: {model: noisy_ar1}, fit: *three}
      chaotic: {assume: {order: 2}, fit: &noise [process_variance, noise_variance]}
      large: {fit: [forcing, process_variance]}
      half_seen: {assume: {model: diffusing, sites: 20}, fit: *noise}
  - method: iterated_kalman
    label: fitted_iterated
    scenarios:
      tracking: {fit: [acceleration_variance, turn_variance]}
  - method: grid_filter
    label: fitted_grid
    points: 128
    scenarios:
      switching: {fit: [stay_low, stay_high]}
      counting: {fit: [log_r, sigma]}
      two_moded: {fit: *noise, points: 256}
  - {method: learned_filter, label: mended, learns_from: observations, scenarios: *flawed}
  - method: lstm  # a short training is enough to learn a model that is this far off
    label: lstm_on_flawed
    learns_from: simulator
    updates: 2000
    scenarios:
      linear train_steps=5000: *linear
      drifting train_steps=5000: *drifting
      heavy_tailed train_steps=5000: *heavy_tailed
      jumping train_steps=5000: *jumping
      saturating train_steps=5000: *saturating
      switching train_steps=5000: *switching
      counting train_steps=5000: *counting
      two_moded train_steps=5000: *two_moded
      tracking train_sequences=50: *tracking
      chaotic train_steps=5000: *chaotic
      large train_steps=5000: *large
      half_seen: *half_seen

  # The same model, and the true states of the training series.
  - {method: unscented_kalman, label: tuned_kalman, fit_to: states, scenarios: *flawed}
  - {method: learned_filter, label: mended_by_states, learns_from: states, scenarios: *flawed}
  - {method: kalman_net, scenarios: *flawed}

  # Those states, and no model.
  - {method: autoregression, label: regression_on_states, learns_from: states}
  - {method: learned_filter, label: identified, learns_from: states, physics: false}
  - {method: lstm, label: lstm_on_states, learns_from: states}

  # Observations alone. These predict the next one, and cannot name a hidden state.
  - {method: mean}
  - {method: previous_value}
  - {method: autoregression}
  - {method: lstm}
  - {method: chronos, weights: amazon/chronos-bolt-tiny, context: 128}
