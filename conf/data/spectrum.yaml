# Least squares with the condition number that you ask for; shape is log, linear or spiked
_target_: regjax.data.builtin.spectrum
rows: 200
features: 6
condition: 100.0
shape: log
noise: 1.0
seed: 0
