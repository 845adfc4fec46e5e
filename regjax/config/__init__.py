"""Every option, declared once; the config groups; validated settings; and grids of them."""
