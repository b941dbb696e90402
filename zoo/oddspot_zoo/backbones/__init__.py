"""Pretrained networks, described as data, and the named features that heads take from them."""
