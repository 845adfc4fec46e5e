# y = 1 - 2x + 0.5x^2 + 0.8x^3 + Gaussian noise, for x drawn evenly from -3 to 3
_target_: regjax.data.builtin.synthetic
rows: 200
noise: 1.0
seed: 0
