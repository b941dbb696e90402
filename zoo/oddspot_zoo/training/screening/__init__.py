"""Make a folder as people keep it fit to learn from: one shot a part, no defects, one product.

Every recipe is screened with `fast`, whose fits are quick enough to repeat.
"""
