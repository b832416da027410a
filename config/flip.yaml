# Where the winner flips. A filter with a wrong model needs no data and never improves; a method
# that learns starts badly and ends at the floor. How much training data does it take to switch?
name: flip
steps: {test: 5000}
replicates: 20
tasks: [predict]

scenarios:
  - name: ar1
    model: noisy_ar1
    phi: 0.9
    grid: {train_steps: [30, 100, 300, 1000, 3000, 10000]}

methods:
  - {method: previous_value}
  - {method: kalman, label: kalman_wrong, assume: {phi: 0.8}}
  - {method: kalman, label: kalman_fitted, fit: [phi, process_variance, noise_variance]}
  - {method: lstm}
