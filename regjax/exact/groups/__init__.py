"""The reference for many small fits at once: `solve` finds and confirms each one's optimum."""
