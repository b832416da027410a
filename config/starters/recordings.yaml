# Which estimator follows the true position best, in five recorded runs of a rover?
# `signalbench compare --states --model` writes a study like this one for your own logs.
name: starter
plugins: [rover.py]
tasks: [filter]  # an estimate of row t sees the rows up to t

scenarios:
  - data: rover.csv               # or a list or a pattern of files, one run in each
    recording: run
    test_recordings: [run4, run5] # left out, each run is held out in turn
    column: [gps_x, gps_y]        # the readings, which may have blanks
    known_inputs: [speed, compass]
    states: [x, y]                # the truth, named as in the model's state_names

methods:
  # The first filter that learns nothing stays the winner unless another is shown to do better.
  - {label: given, method: extended_kalman, assume: {model: rover}}
  - {label: robust, method: extended_kalman, assume: {model: rover}, robust: true}
  - {label: tuned, method: extended_kalman, assume: {model: rover}, fit_to: states}
  - {label: mended, method: learned_filter, assume: {model: rover}}

  # These are given no model.
  - {label: identified, method: learned_filter, physics: false}
  - {method: lstm, learns_from: states}
