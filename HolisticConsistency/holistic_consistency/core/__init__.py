"""What every other package may use: errors, safe files, child processes and a run's settings.

Nothing here knows of images or results, and nothing imports numpy.
"""
