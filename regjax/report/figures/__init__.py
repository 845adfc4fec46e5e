"""Figures, in one style. Each module offers its figures by name, and draws one only when it is asked for."""
