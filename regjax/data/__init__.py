"""Files, frames and arrays -> named float64 columns."""
