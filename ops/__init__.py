"""Flat-picture mathematics: resampling, spiral geometry and the braid. Nothing here imports ComfyUI.

Pictures are (B, C, H, W) float32 in [0, 1]. Pixel centres sit at half-integers, y points down,
angles are radians, and a map takes output positions to the source positions that they show.
"""
