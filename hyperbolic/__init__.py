"""Pictures on the hyperbolic plane and the sphere. Nothing here imports ComfyUI.

A point is a column (x, y, t) with t = cos_k(distance from the origin); x runs right and y down.
A frame is a 3 x 3 isometry whose columns are a window's right, down and centre. Frames are float64
and stay on the CPU. Distances are in units of the surface's own radius of curvature.
"""
