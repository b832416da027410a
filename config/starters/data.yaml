# A study of a data file. Put your own file and columns in place of the Nile's yearly flow, which is
# from G. W. Cobb, Biometrika 65 (1978). `signalbench inspect FILE --column NAME` shows what is read.
name: starter
replicates: 3  # the most stretches of rows that are held out in turn
tasks: [predict]
horizons: [1]  # how far ahead to predict

scenarios:
  - {data: nile.csv, column: flow, time: year}
  # - {data: sales.csv, column: units, time: month, id: shop}  # many series in one file

methods:
  - {method: mean}
  - {method: previous_value}
  - {method: ets}
  - {method: arima}
  - {method: theta}
  - {method: ensemble}  # combines the other forecasters
  # - {method: lstm}

  # A model fitted to the file. Its parameters and hidden states are in the report.
  - method: kalman
    label: random_walk_in_noise
    assume: {model: noisy_ar1, phi: 1}
    fit: [process_variance, noise_variance]
