"""The files that results are saved in, and the migrations of older ones."""
