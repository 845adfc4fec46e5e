# Constant for a smooth loss on all rows, restarts for a kinked one, cosine for mini-batches
