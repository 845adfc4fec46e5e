"""The reference that judges every run. It shares no model, loss or derivative with training."""
