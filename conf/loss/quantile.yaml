# q r above the fit and (q - 1) r below it, for r = y - prediction
q: 0.5
