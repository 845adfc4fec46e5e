"""Array types and numerical helpers that several packages share. None knows what a fit is."""
