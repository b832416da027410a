# The atlas: nine kinds of signal, each with a short and a long training series, and every family of
# method with the right model, with a wrong one and with none. docs/atlas.md has the results.
name: atlas
plugins: [atlas_models.py]
seed: 1
steps: {test: 2000}
replicates: 3
tasks: [predict, filter]

scenarios:
  - {name: linear, model: noisy_ar1, phi: 0.9, noise_variance: 2, grid: &rows {train_steps: [300, 5000]}}
  - {name: drifting, model: noisy_ar1, phi: 1, noise_variance: 2, grid: *rows}
  - {name: heavy_tailed, model: heavy_tailed, phi: 0.9, noise_variance: 6, grid: *rows}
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

methods:
  # The right model. A filter is left out, with the reason, where it does not apply.
  - {method: extended_kalman}
  - {method: unscented_kalman}
  - {method: ensemble_kalman}
  - {method: bootstrap, particles: 2000}

  # The right form, with the parameter that is wrong below fitted to the observations.
  - method: unscented_kalman
    label: fitted_kalman
    scenarios:
      linear: {fit: [phi]}
      drifting: {fit: [phi]}
      tracking: {fit: [turn_variance]}
      chaotic: {assume: {order: 2}, fit: [process_variance]}  # noise must absorb the coarse step
  - method: grid_filter
    label: fitted_grid
    points: 128
    scenarios:
      heavy_tailed: {fit: [noise_variance]}
      switching: {fit: [stay_low, stay_high]}
      counting: {fit: [log_r]}
      two_moded: {fit: [process_variance], points: 256}

  # A wrong model, used as it is.
  - method: unscented_kalman
    label: wrong_kalman
    scenarios: &wrong
      linear: {assume: {phi: 0.5}}                    # it forgets too fast
      drifting: {assume: {phi: 0.95}}                 # it returns to zero
      heavy_tailed: {assume: {model: noisy_ar1, phi: 0.9, noise_variance: 2}}  # no wild readings
      switching: {assume: {stay_low: 0.7, stay_high: 0.7}}  # regimes are brief
      counting: {assume: {log_r: 3}}                  # growth is slower
      two_moded: {assume: {process_variance: 1}}      # a tenth of the noise
      tracking: {assume: {turn_variance: 1.75e-8}}    # the turn hardly changes
      chaotic: {assume: {order: 2}}                   # a coarse step
      large: {assume: {forcing: 6}}                   # weaker forcing
  - {method: bootstrap, label: wrong_bootstrap, particles: 2000, scenarios: *wrong}

  # The same wrong model, mended from the training series.
  - method: learned_filter
    label: mended_from_observations
    learns_from: observations
    scenarios: *wrong
  - {method: learned_filter, label: mended_from_states, learns_from: states, scenarios: *wrong}
  - {method: kalman_net, scenarios: *wrong}

  # No model, but the true states of the training series.
  - {method: learned_filter, label: learned_from_states, learns_from: states, physics: false}
  - {method: autoregression, label: regression_from_states, learns_from: states}
  - {method: lstm, label: lstm_from_states, learns_from: states}
  - {method: transformer, label: transformer_from_states, learns_from: states}

  # Observations alone. These predict the next one, and cannot name a hidden state.
  - {method: mean}
  - {method: previous_value}
  - {method: autoregression}
  - {method: lstm}
  - {method: chronos, weights: amazon/chronos-bolt-tiny, context: 128}
