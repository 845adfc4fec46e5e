# mean |r|
