"""Lays out results as terminal text, figures and pages. It decides nothing.

Every status, rank and best run comes from a record. The modules named `*_text` turn a record into
blocks, which `layout` sets for a terminal or a page.
"""
