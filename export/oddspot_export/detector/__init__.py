"""From a network to a model file: calibrate it, guard it, assemble the graph, challenge it, check it and write it."""
