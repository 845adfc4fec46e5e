# 1/2 mean r^2
