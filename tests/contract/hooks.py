"""Points most generated requests at things that exist, so that they pass the first checks and reach the handlers."""

import json
import random
from pathlib import Path
from typing import Any

import schemathesis

FACTS = json.loads(Path("facts.json").read_text())
TABLE = Path(FACTS["table"])
ROWS = json.loads(TABLE.with_name("biopsy.json").read_text())["rows"]
FIRST_LINES = b"".join(TABLE.read_bytes().splitlines(keepends=True)[:30])
COLUMNS = list(ROWS[0])


def with_real_names(fields: dict[str, Any], chance: random.Random) -> dict[str, Any]:
    real = {
        "dataset_id": FACTS["settings"]["dataset_id"],
        "model_id": FACTS["ids"]["models"][0],
        "target": "Class",
        "base": FACTS["settings"],
        "column": chance.choice(COLUMNS),
    }
    return {name: real.get(name, value) for name, value in fields.items()}


def realistic_body(case: Any, chance: random.Random) -> Any:
    body = case.body
    if isinstance(body, dict) and case.media_type == "application/json":
        body = with_real_names(body, chance)
        if case.path == "/v1/experiments":
            # A few settings at a time, since many at random are never valid together.
            return FACTS["settings"] | dict(chance.sample(list(body.items()), min(len(body), 2)))
        if case.path == "/v1/sweeps" and chance.random() < 0.5:
            return body | {"grid": {"cxpb": [0.1, chance.random()]}}
        if case.path.endswith("/invocations") and chance.random() < 0.7:
            frame = {"columns": COLUMNS, "data": [list(row.values()) for row in ROWS]}
            return chance.choice([{"dataframe_split": frame}, {"dataframe_records": ROWS}])
        if case.path.endswith("/infer") and isinstance(body.get("inputs"), list):
            real = [{"name": name, "datatype": "BYTES", "shape": [1], "data": [str(ROWS[0][name])]} for name in COLUMNS]
            return body | {"inputs": real + body["inputs"][: chance.randrange(2)]}
        if isinstance(body.get("rows"), list):
            return body | {"rows": ROWS + [ROWS[0] | {chance.choice(COLUMNS): cell} for cell in body["rows"]]}
    elif case.media_type == "application/octet-stream" and chance.random() < 0.7:
        return Path("model").read_bytes() if case.path == "/v1/models" else FIRST_LINES
    return body


@schemathesis.hook
def before_call(context: Any, case: Any, kwargs: dict[str, Any]) -> None:
    # Seeded by the request, so that one which is tried again is changed in the same way.
    chance = random.Random(repr((case.path, case.path_parameters, case.query, case.headers, case.body)))
    # The stream of an experiment that is only queued would never end.
    if chance.random() < 0.15 and not case.path.endswith("/events"):
        return
    if "id" in (case.path_parameters or {}):
        case.path_parameters["id"] = chance.choice(FACTS["ids"][case.path.split("/")[2]])
    if case.path.startswith("/v1/aliases/") and case.method.upper() != "DELETE":
        case.path_parameters = {"name": "live"}
    case.path_parameters = with_real_names(case.path_parameters or {}, chance)
    case.query = with_real_names(case.query or {}, chance)
    if chance.random() < 0.5:
        # Most generated options are refused, and the body would seldom be read.
        case.query = {name: value for name, value in case.query.items() if name == "column"}
    case.body = realistic_body(case, chance)
