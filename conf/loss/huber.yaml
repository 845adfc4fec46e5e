# 1/2 r^2 up to |r| = delta (in the units of y), then delta (|r| - delta/2)
delta: 1.0
