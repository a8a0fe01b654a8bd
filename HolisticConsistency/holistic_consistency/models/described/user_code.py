"""Building a network from the user's own code. Nothing here may run without --allow-code."""

import contextlib
import pkgutil
import sys
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import nn

from holistic_consistency.core.errors import ModelError
from holistic_consistency.models.described.description import mistake
from holistic_consistency.models.described.schema import EntryPoint
from holistic_consistency.models.model import in_one_line

# Projects share names such as `lib` and `models`, so one's modules go before the next's come.
_imported: set[str] = set()


def build_network(entry: EntryPoint, source: Path, path: Path) -> nn.Module:
    """Import and call it from the folder `source`. `path` is the description's, for errors."""
    with _working_in(source, entry, path):
        try:
            module = pkgutil.resolve_name(entry.call)(**entry.arguments)
        except (Exception, SystemExit) as error:
            advice = "Check it and network.arguments; --debug shows where it failed"
            if isinstance(error, ImportError):
                advice = f"Check that source ({source}) holds the code, and install what it imports"
            elif isinstance(error, FileNotFoundError):
                advice = f"Put that file where the code expects it, starting from {source}"
            why = f"{entry.call} failed ({in_one_line(error)}). {advice}"
            raise mistake(path, "network.call", why) from error
    if not isinstance(module, nn.Module):
        why = f"{entry.call} gave a {type(module).__name__}. It must give a torch.nn.Module"
        raise mistake(path, "network.call", why)
    module.eval()
    return module


def imported_files() -> list[Path]:
    """The user's source files behind the last network that was built."""
    files = (getattr(sys.modules.get(name), "__file__", None) for name in sorted(_imported))
    return [Path(file) for file in files if file and Path(file).is_file()]


def load_program(file: Path) -> nn.Module:
    """A .pt2 file can hold pickles, so loading one is running code."""
    try:
        with file.open("rb") as opened:
            program = torch.export.load(opened)
        module = program.module()
    except Exception as error:
        raise ModelError(
            f"{file} can't be loaded as an exported program ({in_one_line(error)}). "
            f"Save it with torch.export.save, under torch {torch.__version__}."
        ) from error
    if any(_is_training(node) for node in program.graph.nodes):
        raise ModelError(
            f"{file} was exported in training mode, with live dropout or batch statistics. "
            "Call eval() on the network, and export it again."
        )
    return module


def _is_training(node: torch.fx.Node) -> bool:
    name = str(node.target)
    if name.startswith("aten.batch_norm."):
        # Without running statistics, a batch norm is the same in both modes.
        return node.args[5] is True and node.args[3] is not None
    if name.startswith("aten.") and "dropout" in name:
        return bool(node.args[2] is True and node.args[1] != 0)
    return False


@contextlib.contextmanager
def _working_in(source: Path, entry: EntryPoint, path: Path) -> Iterator[None]:
    """As if a script had been started there: constructors load files by relative paths."""
    if not source.is_dir():
        raise mistake(path, "source", f"names {source}, which is no folder. Check the path")

    def is_theirs(name: str) -> bool:
        top = name.partition(".")[0]
        return (source / top).is_dir() or (source / f"{top}.py").is_file()

    while _imported:
        sys.modules.pop(_imported.pop(), None)
    top = entry.call.partition(":")[0].partition(".")[0]
    if is_theirs(top) and top in sys.modules:
        file = getattr(sys.modules[top], "__file__", None)
        if not file or not Path(file).resolve().is_relative_to(source.resolve()):
            why = f"starts with {top!r}, a name that another module has taken. Rename yours"
            raise mistake(path, "network.call", why)
    before, wrote_no_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(source))
    sys.path_importer_cache.pop(str(source), None)
    sys.dont_write_bytecode = True
    try:
        with contextlib.chdir(source), contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        _imported.update(name for name in set(sys.modules) - before if is_theirs(name))
        sys.dont_write_bytecode = wrote_no_bytecode
        # The user's code may have taken it out itself.
        with contextlib.suppress(ValueError):
            sys.path.remove(str(source))
