# An intercept and the powers of each x
degree: 3
interactions: false
