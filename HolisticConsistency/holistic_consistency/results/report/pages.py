"""Filling an HTML template. Every value is escaped, and the page is one file."""

import functools
from pathlib import Path

import jinja2

from holistic_consistency.core.files import atomic_write
from holistic_consistency.core.version import VERSION
from holistic_consistency.results.wording import counted, format_score


def write_page(path: Path, template: str, **values: object) -> None:
    """`template` names a file in templates/. A value that it uses and isn't given raises."""
    page = _environment().get_template(template).generate(version=VERSION, **values)
    with atomic_write(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.writelines(page)


@functools.cache
def _environment() -> jinja2.Environment:
    """Kept, as compiling a template takes longer than filling it."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"score": format_score, "counted": counted}
    return environment
