"""From a model folder to networks with their heads."""
