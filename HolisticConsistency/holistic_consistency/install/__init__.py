"""Setting up the engine, the packages that the worker needs, and checking it. Never imports torch.

Start at installer.py, which is all that a front end needs. It makes a plan (plan.py, builds.py),
carries that out with pip (installation.py, pip_run.py), checks the outcome (probing.py), and
records which engine is current (store.py).
"""

__all__ = ["builds", "installer", "plan", "probing", "requirements", "store"]
