"""Pictures on the hyperbolic plane, the flat plane and the sphere. Nothing here imports ComfyUI.

A point is a column (x, y, t) with t = cos_k(distance from the origin), which is 1 on the flat plane; x runs
right and y down. A frame is a 3 x 3 isometry whose columns are a window's right, down and centre. Frames are
float64 and stay on the CPU. Distances are in units of the surface's own radius of curvature, and in half
windows on a flat field.

A field is a space (space/), covered by windows (covers/) that a model paints (painting/) and cameras see (viewing/).
"""
