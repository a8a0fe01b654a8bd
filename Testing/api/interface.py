"""The public interface as lines of text, one for each thing that a caller can rely on.

After an addition, `python Testing/api/interface.py` adds its lines to frozen.txt. It never
removes one.
"""

import dataclasses
import inspect
import re
from pathlib import Path

import typer

import holistic_consistency
from holistic_consistency.cli.main import app

FROZEN = Path(__file__).with_name("frozen.txt")
REQUIRED = "is required"


def frozen():
    return FROZEN.read_text(encoding="utf-8").splitlines()


def current():
    lines = []
    for name in holistic_consistency.__all__:
        lines += _of_name(name, getattr(holistic_consistency, name))
    return lines + list(_of_command("holistic-consistency", typer.main.get_command(app)))


def breaks(before, after):
    """What is gone or changed, and what a job that existed before newly requires."""
    gone = [f"gone: {line}" for line in before if line not in after]
    demands = [line for line in after if line.endswith(REQUIRED) and line not in before]
    return gone + [f"new: {line}" for line in demands if line.split(":")[0] in before]


def _of_name(name, thing):
    yield name
    if inspect.isfunction(thing) or name == "Settings":
        for place, own in enumerate(inspect.signature(thing).parameters.values()):
            by_place = "" if own.kind is own.KEYWORD_ONLY else f" (argument {place + 1})"
            default = REQUIRED if own.default is own.empty else f"= {own.default!r}"
            yield f"{name}: {own.name}{by_place} {default}"
    if inspect.isfunction(thing):
        yield f"{name}: returns {_type(inspect.signature(thing).return_annotation)}"
    elif dataclasses.is_dataclass(thing) and name != "Settings":
        yield from (f"{name}: {own.name} is {_type(own.type)}" for own in dataclasses.fields(thing))


def _type(annotation):
    """Without modules, which are free to move."""
    written = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    return re.sub(r"\w+\.", "", written)


def _of_command(name, command):
    yield name
    arguments = [own for own in command.params if own.param_type_name == "argument"]
    for own in command.params:
        if own in arguments:
            words = f"argument {arguments.index(own) + 1}" + "..." * (own.nargs == -1)
        else:
            words = own.opts[0] + " VALUE" * (not own.is_flag)
            yield from (f"{name}: {other}" for other in (*own.opts[1:], *own.secondary_opts))
        yield f"{name}: {words} " + (REQUIRED if own.required else f"= {own.default}")
    for word, inner in getattr(command, "commands", {}).items():
        yield from _of_command(f"{name} {word}", inner)


if __name__ == "__main__":
    now = current()
    kept = [line for line in frozen() if line not in now]
    FROZEN.write_text("\n".join(now + kept) + "\n", encoding="utf-8")
