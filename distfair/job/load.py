"""From a file, a mapping and `--set` values to a checked job, or to one line that says what is wrong."""

import difflib
import os
import typing
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from distfair.cells import Cell
from distfair.errors import InputError
from distfair.job import limits
from distfair.job.cells import CellPattern
from distfair.job.gate import Gate
from distfair.job.schema import Job
from distfair.job.source import MOVIELENS
from distfair.storage.redaction import redact

JobLike = Job | Mapping[str, Any] | str | os.PathLike[str]
JOB_SUFFIXES = (".yaml", ".yml")
# A data file with one of these stems takes the name of its folder.
NAMELESS = ("", "interactions", "ratings", "u")


def load_job(job: JobLike, overrides: Mapping[str, Any] | None = None) -> Job:
    """`job` is a job file, a data file or a mapping; `overrides` maps dotted keys to values."""
    if isinstance(job, Job):
        if not overrides:
            return job
        job = {key: getattr(job, key) for key in job.model_fields_set}
    if isinstance(job, Mapping):
        content, origin, base = dict(job), "job", Path()
    elif not isinstance(job, str | os.PathLike):
        content, origin, base = {"data": {"interactions": job}}, "job", Path()
    elif (path := Path(job)).suffix.lower() in JOB_SUFFIXES:
        content, origin, base = {"name": path.stem} | read_yaml(path), str(path), path.parent
    else:
        stem = path.name.split(".")[0].strip("*?")
        name = (stem if stem not in NAMELESS else path.absolute().parent.name) or "distfair"
        content, origin, base = {"name": name, "data": {"interactions": os.fspath(job)}}, "job", Path()
    for key, value in (overrides or {}).items():
        content = _with_value(content, key.split("."), value, key)
    typed = all(isinstance(value, str | float | int | os.PathLike | None) for value in (overrides or {}).values())
    return validate(Job, content, origin, base, from_file=origin != "job" and typed)


def overrides_of(
    providers: Any = None, workers: Any = None, track: bool | None = None, set: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The options of a command, as keys of the job. A path given there is relative to the working folder."""
    if isinstance(providers, str | os.PathLike) and os.fspath(providers) not in MOVIELENS:
        providers = providers if "://" in os.fspath(providers) else Path(providers).expanduser().absolute()
    options = {"data.providers": providers, "cluster.workers": workers, "tracking.enabled": track}
    return {key: value for key, value in options.items() if value is not None} | dict(set or {})


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` texts, with each value read as YAML."""
    values = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise InputError(redact(f"--set {assignment}: write KEY=VALUE, as in evaluate.k=20"))
        values[key.strip()] = _parse_yaml(text.encode(), f"--set {key}")
    return values


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = _parse_yaml(file.read(limits.JOB_FILE_BYTES + 1), str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: holds no `key: value` lines. `distfair init DATA` writes a job to start from.")
    return content


def validate[Schema: BaseModel](
    schema: type[Schema], content: Mapping[str, Any], origin: str, base: Path, from_file: bool = False
) -> Schema:
    """In a file, a mapping is always settings. In Python it may also be a table."""
    try:
        return schema.model_validate(content, context={"base": base, "from_file": from_file})
    except ValidationError as error:
        raise InputError(redact(f"{origin}: {_explain(error, schema, content)}")) from None


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


# A folder or a name such as 2027-01-02 stays text.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.yaml_constructors["tag:yaml.org,2002:str"])


def _parse_yaml(content: bytes, origin: str) -> Any:
    if len(content) > limits.JOB_FILE_BYTES:
        raise InputError(f"{origin}: is above the limit of {limits.JOB_FILE_BYTES:,} bytes. Is it a job file?")
    try:
        _check_size(content, origin)
        return yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(redact(f"{origin}: {line}{error.problem}. Mend the YAML there.")) from None
    except yaml.YAMLError:
        raise InputError(f"{origin}: is not text in UTF-8 or UTF-16. Save it as UTF-8.") from None


def _check_size(content: bytes, origin: str) -> None:
    """Count values as they will be once aliases are expanded, without expanding them."""
    values, anchored, opened = 0, dict[str | None, int](), list[tuple[str | None, int]]()
    for event in yaml.parse(content, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            anchored[event.anchor] = limits.JOB_VALUES  # An alias inside its own anchor never ends.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            anchored[anchor] = values - before
        values += anchored.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > limits.JOB_NESTING:
            raise InputError(f"{origin}: nests deeper than the limit of {limits.JOB_NESTING} levels. Flatten it.")
        if values > limits.JOB_VALUES:
            raise InputError(f"{origin}: holds more than the limit of {limits.JOB_VALUES:,} values. Shorten it.")


def _with_value(node: Any, keys: list[str], value: Any, whole_key: str) -> Any:
    if not keys:
        return value
    key, rest = keys[0], keys[1:]
    if isinstance(node, BaseModel):
        node = node.model_dump(exclude_unset=True)
    if isinstance(node, list):
        if not key.isdigit() or int(key) >= len(node):
            raise InputError(f"--set {whole_key}: {key} is no place in a list of {len(node)}; count from 0.")
        return [_with_value(item, rest, value, whole_key) if at == int(key) else item for at, item in enumerate(node)]
    if not isinstance(node, Mapping):
        # `providers: FILE` is short for `providers: {path: FILE}`.
        node = {} if node is None else {"path": node}
    return {**node, key: _with_value(node.get(key), rest, value, whole_key)}


def _explain(error: ValidationError, schema: type[BaseModel], content: Any) -> str:
    problems = error.errors(include_url=False)
    # A misspelt key also shows as a missing one, and the misspelling is the cause.
    problem = next((each for each in problems if each["type"] == "extra_forbidden"), problems[0])
    keys = _typed_keys(problem["loc"], content)
    if problem["type"] == "extra_forbidden":
        known = _keys_at(schema, problem["loc"][:-1])
        close = difflib.get_close_matches(str(problem["loc"][-1]).lower(), known, n=1)
        message = "is not a known key; " + (f"did you mean {close[0]}?" if close else f"use {', '.join(known)}")
    elif problem["type"] == "missing":
        keys, message = [*keys, str(problem["loc"][-1])], "is missing; add it"
    elif problem["type"] == "value_error":
        message = problem["msg"].removeprefix("Value error, ")
    elif problem["type"] == "model_type":
        message = f"should hold `key: value` pairs, not {problem['input']!r:.60}"
    else:
        choices = [each["msg"] for each in problems if _typed_keys(each["loc"], content) == keys]
        wanted = " or ".join(dict.fromkeys(choice.removeprefix("Input should be ") for choice in choices))
        message = f"{'should be ' if choices[0].startswith('Input should be') else ''}{wanted}"
        message += f"; found {problem['input']!r:.60}"
    return f"{'.'.join(keys)}: {message}" if keys else message


def _typed_keys(location: tuple[int | str, ...], node: Any) -> list[str]:
    """The steps of Pydantic's location that the user wrote, without its names for union members."""
    keys = []
    for key in location:
        if (isinstance(node, Mapping) and key in node) or (isinstance(node, list) and key in range(len(node))):
            keys.append(str(key))
            node = node[key]  # type: ignore[index]
    return keys


def sections_in(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [section for argument in typing.get_args(annotation) for section in sections_in(argument)]


def _keys_at(schema: type[BaseModel], location: tuple[int | str, ...]) -> list[str]:
    sections = [schema]
    for key in location:
        fields = [section.model_fields[key] for section in sections if key in section.model_fields]
        sections = [inner for field in fields for inner in sections_in(field.annotation)] or sections
    return list(dict.fromkeys(field.alias or key for each in sections for key, field in each.model_fields.items()))


def load_gate(gate: Gate | Mapping[str, Any] | str | os.PathLike[str]) -> Gate:
    """From a file that holds `rules:`, or a job file that holds `gate:`."""
    if isinstance(gate, Gate):
        return gate
    content, origin = (gate, "gate") if isinstance(gate, Mapping) else (read_yaml(Path(gate)), os.fspath(gate))
    return validate(Gate, content.get("gate", content), origin, Path(origin).parent)


def load_cell(text: str | Cell) -> Cell:
    if isinstance(text, Cell):
        return text
    pattern = validate(CellPattern, text, f"cell {text!r}", Path())  # type: ignore[arg-type]
    cell = Cell(*vars(pattern).values())
    if cell.noise != "none" and cell.scale is None:
        cell = cell._replace(scale=1.0)
    if (cell.noise == "none") != (cell.scale is None) or (cell.reranker == "none") != (cell.strength is None):
        raise InputError(f"cell {text!r}: each kind but none needs a value, as in far:0.2 or gaussian:0.5,far:0.2.")
    return cell
