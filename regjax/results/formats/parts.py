"""Turns the finished batches of a sweep into JSON and back, so that the sweep can resume.

A resumed sweep must equal one that never stopped. These files are private, so unlike a result's
they keep every field as it is: infinities stay apart from NaN, and arrays keep their types.
"""

from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from regjax.records.runs import RunResult
from regjax.results.formats.json_file import Json


def _without_function(result: RunResult) -> RunResult:
    """Return the result without its model's function, which JSON cannot hold."""
    if result.trained is None or result.trained.record is None:
        return result
    record = result.trained.record
    model = replace(record.model, curve=record.model.curve.with_function(None))
    return replace(result, trained=replace(result.trained, record=replace(record, model=model)))


def _encode_numpy(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return {"dtype": value.dtype.name, "shape": value.shape, "values": value.ravel().tolist()}
    raise TypeError(f"A part cannot hold a {type(value).__name__}.")


def _decode_numpy(kind: object, saved: Any) -> object:
    if kind is object or saved is None:  # an option's value, or the function that was left out
        return saved
    return np.array(saved["values"], saved["dtype"]).reshape(saved["shape"])


def run_results_to_json(results: list[RunResult]) -> list[Json]:
    """Return the results as JSON with NaN and infinities, which Python's json module accepts."""
    return msgspec.to_builtins(list(map(_without_function, results)), enc_hook=_encode_numpy)


def run_results_from_json(saved: list[Json]) -> list[RunResult]:
    try:
        return msgspec.convert(saved, list[RunResult], strict=False, dec_hook=_decode_numpy)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None
