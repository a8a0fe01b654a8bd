"""Properties that a look-alike only has to keep."""


def options(**defaults):
    """Give a class `name()` and `setName(value)` for each keyword."""

    def decorate(cls):
        for name, default in defaults.items():
            setattr(cls, name, lambda self, n=name, d=default: vars(self).get(f"_{n}", d))
            setter = f"set{name[0].upper()}{name[1:]}"
            setattr(cls, setter, lambda self, value, n=name: setattr(self, f"_{n}", value))
        return cls

    return decorate
