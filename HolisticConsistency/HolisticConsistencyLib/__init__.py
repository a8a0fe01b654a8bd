"""The desktop panel: the only code that imports qt or ctk.

Start at `panel.py`, which lays out the sections. A section draws the `ReviewSession`, puts its
questions to the user, and passes on input. What happens then is decided in the session.
"""
