"""From the camera's frame to the views that a network sees, and from its maps back to the frame.

A `Layout` is what the user asks for. `survey` settles it against the training frames into a `Plan`, which `cut`
and `stitch` turn into graph nodes. Training gets its pixels from those same nodes.
"""
