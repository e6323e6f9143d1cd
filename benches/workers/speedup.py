"""How much sooner two one-thread workers finish a sweep than one does, and that their models are the same.

The time runs on the database's clock, from the sweep's submission to the end of its last experiment. PostgreSQL,
the S3 server and the API share the machine with the workers.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests/cluster"))

from cluster import Cluster
from postgres import Postgres
from s3 import S3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--experiments", type=int, default=32)
    parser.add_argument("--generations", type=int, default=2)
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        Postgres() as postgres,
        S3(Path(scratch, "s3")) as s3,
        Cluster(arguments.binary, Path(scratch), postgres.url, s3.url, s3.environment) as cluster,
    ):
        (api,) = cluster.start(apis=1)
        base = {"dataset_id": api.upload_example(), "target": "Class", "generations": arguments.generations}
        base |= {"patience": None, "time_limit_s": None}
        seconds, models = [], []
        for workers in (1, 2):
            cluster.start(workers=1)
            sweep = api.call("POST", "/v1/sweeps", {"base": base, "grid": {"seed": [*range(arguments.experiments)]}})
            api.wait_for_sweeps(patience_s=3600)
            times = "MAX(ended_at) - MIN(created_at), SUM(ended_at - started_at)"
            row = postgres.sql(f"SELECT {times} FROM experiments WHERE sweep_id = '{sweep['id']}'")
            span, busy = (int(milliseconds) / 1000 for milliseconds in row.split("|"))
            each, share = busy / arguments.experiments, busy / span / workers
            print(f"{workers} working: {span:.2f} s, {each:.2f} s an experiment, in one for {share:.1%} of the time")
            seconds.append(span)
            models.append(api.models_by_seed(sweep["id"]))
    assert models[0] == models[1], "the models differ"
    print(f"speed-up {seconds[0] / seconds[1]:.3f}; all {len(models[0])} model files are identical")


if __name__ == "__main__":
    main()
