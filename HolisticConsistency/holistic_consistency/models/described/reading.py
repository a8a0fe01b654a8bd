"""Reading model.json, and saying in which field each mistake is."""

import difflib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from holistic_consistency.core.errors import ModelError, StorageError
from holistic_consistency.core.files import FORMAT, check_format, load_json
from holistic_consistency.models.described.schema import Section

_READY = Path(__file__).parent / "ready"
_MISTAKES_LISTED = 5
_UNKNOWN = ("extra_forbidden", "unexpected_keyword_argument")

Whole = TypeVar("Whole", bound=Section)


def mistake(path: Path, field: str, why: str) -> ModelError:
    return ModelError(f"{path}: {field} {why}.")


def read_sections(path: Path, whole: type[Whole]) -> Whole:
    content = _content_of(path)
    if "based_on" in content:
        base, ready = content.pop("based_on"), sorted(file.stem for file in _READY.glob("*.json"))
        if base not in ready:
            raise mistake(path, "based_on", f"must be one of {', '.join(ready)}, not {base!r}")
        content = _merged(_content_of(_READY / f"{base}.json"), content)
    try:
        return whole.model_validate_json(json.dumps(content))
    except ValidationError as error:
        # A mistyped key explains the field that is missing, so it comes first.
        found = sorted(error.errors(), key=lambda item: item["type"] not in _UNKNOWN)
        places = [item["loc"] for item in found]
        # A list whose items are wrong is also reported as too short.
        found = [
            item
            for item in found
            if not any(place[: len(item["loc"])] == item["loc"] != place for place in places)
        ]
        listed = "; ".join(_in_words(item) for item in found[:_MISTAKES_LISTED])
        more = f"; and {len(found) - _MISTAKES_LISTED} more" if found[_MISTAKES_LISTED:] else ""
        raise ModelError(f"{path}: {listed}{more}. Correct the file.") from None


def _content_of(path: Path) -> dict[str, Any]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        keys = [key for key, _ in pairs]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise mistake(path, repeated[0], "is given twice. Remove one")
        return dict(pairs)

    content = load_json(path, ModelError, pairs=without_repeats)
    if not isinstance(content, dict) or type(content.get("format")) is not int:
        raise mistake(path, "format", f'must be a whole number. Write "format": {FORMAT}')
    try:
        check_format(path, content.pop("format"))
    except StorageError as error:
        raise ModelError(str(error)) from error
    return content


def _merged(base: Any, changes: Any) -> Any:
    """Objects are merged field by field, unless they are of another kind. Lists are replaced."""
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    if changes.get("kind", base.get("kind")) != base.get("kind"):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}


def _in_words(item: Mapping[str, Any]) -> str:
    place, kind = list(item["loc"]), item["type"]
    if place[:1] == ["network"]:
        del place[1:2]  # The network's kind, which is no key in the file.
    if kind == "value_error":
        name, _, why = str(item["ctx"]["error"]).partition(": ")
        place.append(name)
    elif kind in _UNKNOWN:
        why = "is not a known field"
        if close := difflib.get_close_matches(place[-1].lower(), _field_names(), 1, 0.7):
            why += " here" if close[0] == place[-1] else f" (did you mean {close[0]}?)"
    elif kind == "missing":
        why = "is missing"
    elif kind == "string_pattern_mismatch":
        why = f"must be one line of text, not {item['input'][:60]!r}"
    elif kind == "union_tag_not_found":
        place, why = [*place, "kind"], "is missing"
    elif kind == "union_tag_invalid":
        place, why = [*place, "kind"], f"must be one of {item['ctx']['expected_tags']}"
    else:
        why = re.sub(r"^\w+ should| after validation, not \d+", "", item["msg"]).strip()
        why = f"must {why}, not {json.dumps(item['input'], ensure_ascii=False)[:60]}"
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place)
    return f"{field[1:]} {why}"


def _field_names() -> list[str]:
    return ["based_on", *(name for part in Section.__subclasses__() for name in part.model_fields)]
