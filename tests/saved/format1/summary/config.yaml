data:
  path: null
  x: null
  y: null
  sheet: null
  key: null
  log: null
  categorical: null
  missing: null
  decimal: null
  encoding: null
  separator: null
  header: null
  dayfirst: null
  name: house
ddof: 1
out: summary
plots: false
percentiles:
- 10
rank_of: null
