"""Errors whose message is written for the user: the file, the cause and the next step."""


class HolisticConsistencyError(Exception):
    """Base of every error that is shown as it is, without a traceback."""


class InputError(HolisticConsistencyError):
    """A scan, a mask or an option can't be used."""


class ModelError(HolisticConsistencyError):
    """A model can't be loaded or run."""


class StorageError(HolisticConsistencyError):
    """A result folder can't be read or written."""
