# mean r^2
