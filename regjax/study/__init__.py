"""Plans runs into batches, trains them, judges them and ranks them."""
