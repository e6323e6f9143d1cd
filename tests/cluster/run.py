"""PostgreSQL, S3, two API replicas and three workers as real processes, with their defaults, through every
disturbance that they are meant to survive. Usage: run.py BINARY"""

import json
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from cluster import EXAMPLES, TOKEN, Cluster, Node, until
from postgres import PASSWORD, Postgres
from s3 import S3

SEEDS = list(range(1, 10))
LEAST_JOB_S = 3
LEASE_S = 10
TAKEOVER_S = 30
# Long enough for a poll on a busy machine, and far less than any cache would last.
PROMPTLY_S = 5
ROWS = json.loads((EXAMPLES / "biopsy.json").read_text())


def predict(api: Node, model: str, token: str = TOKEN) -> tuple[int, str]:
    """The status, and which model answered."""
    with api.open("POST", f"/v1/models/{model}/predict", ROWS, token) as response:
        return response.status, response.headers["x-model-id"]


class Scenario:
    def __init__(self, cluster: Cluster, postgres: Postgres) -> None:
        self.cluster, self.postgres = cluster, postgres
        # They also race to create the tables.
        self.api, self.replica, *self.workers = cluster.start(apis=2, workers=3)
        self.settings: dict[str, Any] = {"dataset_id": self.api.upload_example(), "target": "Class"}
        self.settings |= {"preset": "classic", "learners": ["naive_bayes"], "population_size": 8}
        self.settings |= {"folds": 3, "generations": 2, "patience": None, "time_limit_s": None}

    def experiment(self, name: str) -> Any:
        return self.api.get(f"/v1/experiments/{name}")

    def submit(self, **changes: Any) -> str:
        return str(self.api.call("POST", "/v1/experiments", self.settings | changes)["id"])

    def submit_sweep(self) -> str:
        return str(self.api.call("POST", "/v1/sweeps", {"base": self.settings, "grid": {"seed": SEEDS}})["id"])

    def lengthen_jobs(self) -> None:
        """Finds how many generations make a job long enough to disturb, on this machine and with this build."""
        while True:
            *_, (_, _, last) = self.replica.events(name := self.submit())
            assert last["status"] == "succeeded", last
            self.model = last["model_id"]
            seconds = self.experiment(name)["progress"]["elapsed_s"]
            if seconds >= LEAST_JOB_S:
                return
            self.settings["generations"] = int(self.settings["generations"] * min(8, 1.3 * LEAST_JOB_S / seconds)) + 1

    def a_sweep_spreads_over_the_workers(self) -> None:
        sweep = self.submit_sweep()
        self.api.wait_for_sweeps()
        self.undisturbed = self.replica.models_by_seed(sweep)
        assert len(set(self.undisturbed.values())) == len(SEEDS)
        members = {member["id"] for member in self.api.get(f"/v1/sweeps/{sweep}")["experiments"]}
        shares = [len(members.intersection(worker.logged("succeeded"))) for worker in self.workers]
        assert min(shares) >= 1 and sum(shares) == len(SEEDS), shares

    def pause_in_a_job(self, worker: Node) -> str:
        """Leaves the worker stopped, in an experiment that has a checkpoint and most of its generations to go."""

        def caught() -> str | None:
            worker.process.send_signal(signal.SIGSTOP)
            for job in map(self.experiment, worker.logged("started")[-1:]):
                if job["status"] == "running" and 0 < job["progress"]["fraction"] < 0.6:
                    return str(job["id"])
            worker.process.send_signal(signal.SIGCONT)
            return None

        return until(f"a job on {worker.name}", caught)

    def a_disturbed_sweep_loses_and_doubles_nothing(self) -> None:
        killed, paused, steady = self.workers
        assert predict(self.replica, self.model) == (200, self.model)
        sweep = self.submit_sweep()
        paused_job, killed_job = self.pause_in_a_job(paused), self.pause_in_a_job(killed)
        killed.process.kill()
        killed_at = time.monotonic()
        follower = ThreadPoolExecutor()
        streamed = follower.submit(list, self.replica.events(paused_job))
        follower.shutdown(wait=False)

        until("the killed worker's job", lambda: killed_job in steady.logged("started"), TAKEOVER_S)
        print(f"  the killed worker's job was running elsewhere after {time.monotonic() - killed_at:.1f} s")
        until("the paused worker's job", lambda: paused_job in steady.logged("started"))
        paused.process.send_signal(signal.SIGCONT)
        self.crash_postgres()
        self.api.wait_for_sweeps()
        assert paused_job in paused.logged("stopped")

        assert self.api.models_by_seed(sweep) == self.undisturbed
        makers = [model["experiment_id"] for model in self.replica.items("/v1/models")]
        for name in (member["id"] for member in self.api.get(f"/v1/sweeps/{sweep}")["experiments"]):
            assert makers.count(name) == 1
            assert self.experiment(name)["attempt"] == 1 + (name in (killed_job, paused_job)), self.experiment(name)
            self.check_history(list(self.api.events(name)))
        assert streamed.result(timeout=30) == list(self.api.events(paused_job))

    def crash_postgres(self) -> None:
        """For longer than a lease, with jobs running. A loaded model answers all the while."""
        assert self.api.items("/v1/sweeps")[0]["counts"]["running"] > 0
        self.postgres.stop("immediate")
        for _ in range(LEASE_S + 1):
            time.sleep(1)
            assert predict(self.replica, self.model) == (200, self.model)
        self.postgres.start()

    def check_history(self, events: list[tuple[int, str, Any]]) -> None:
        assert [number for number, _, _ in events] == list(range(1, len(events) + 1))
        generations = [data["generation"] for _, kind, data in events if kind == "generation"]
        assert generations == list(range(self.settings["generations"] + 1)), generations
        statuses = [data["status"] for _, kind, data in events if kind == "status"]
        assert statuses == len(statuses) // 2 * ["queued", "running"] + ["succeeded"], statuses

    def a_replica_sees_what_another_changes(self) -> None:
        old, new = (model["id"] for model in self.api.items("/v1/models")[:2])
        self.api.call("PUT", "/v1/aliases/live", {"model_id": old})
        assert predict(self.replica, "live") == (200, old)
        self.api.call("PUT", "/v1/aliases/live", {"model_id": new})
        until("the alias to move", lambda: predict(self.replica, "live") == (200, new), PROMPTLY_S)

        assert predict(self.replica, old) == (200, old)
        self.api.call("DELETE", f"/v1/models/{old}")
        until("the model to go", lambda: predict(self.replica, old)[0] == 404, PROMPTLY_S)

        issued = self.api.call("POST", "/v1/tokens", {"name": "by-api", "scope": "predict"})
        assert predict(self.replica, new, issued["token"])[0] == 200
        self.api.call("DELETE", f"/v1/tokens/{issued['id']}")
        until("the token to fail", lambda: predict(self.replica, new, issued["token"])[0] == 401, PROMPTLY_S)

        token = self.cluster.command("token", "create", "by-command").stdout.strip()
        assert predict(self.replica, new, token)[0] == 200
        self.cluster.command("token", "revoke", "by-command").check_returncode()
        until("the token to fail", lambda: predict(self.replica, new, token)[0] == 401, PROMPTLY_S)

    def idle_workers_go_first_and_a_stopped_one_hands_back(self) -> None:
        workers = self.workers[1:]
        jobs = {self.submit(generations=100_000) for _ in workers}
        until("both to run", lambda: all(self.experiment(job)["status"] == "running" for job in jobs))
        until("one on each", lambda: all(jobs.intersection(w.logged("started")) for w in workers), PROMPTLY_S)
        leaving, staying = workers
        assert staying.get("/healthz") == staying.get("/readyz") == {"status": "ok"}
        assert b'menagerie_experiments{status="running"} 2\n' in staying.get("/metrics")
        assert staying.open("GET", "/v1/models").status == 404

        leaving.process.terminate()
        assert leaving.process.wait(PROMPTLY_S) == 0
        assert jobs.intersection(leaving.logged("handed back"))
        until("the job that was handed back", lambda: jobs <= set(staying.logged("started")), PROMPTLY_S)
        for job in jobs:
            self.replica.call("POST", f"/v1/experiments/{job}/cancel")
        until("the worker to stop", lambda: jobs <= set(staying.logged("stopped")), PROMPTLY_S)

    def the_password_is_never_shown(self) -> None:
        url = self.postgres.url
        shown = [node.log_file.read_text() for node in self.cluster.nodes]
        shown.append(self.cluster.command("worker", "--help").stdout)
        for wrong in (f"{url}x", f"{url}?pwd={PASSWORD}", url.replace("@", "x@"), url.replace("postgres:", "pg:")):
            refusal = self.cluster.command("worker", "--database-url", wrong)
            assert refusal.returncode == 1, refusal
            shown.append(refusal.stderr)
        assert all(text and PASSWORD not in text for text in shown)


def main(binary: str) -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        # Its recovery from a crash would otherwise sync every file, within the term of grace that leases get.
        Postgres("fsync = off") as postgres,
        S3(Path(scratch, "s3")) as s3,
        Cluster(binary, Path(scratch), postgres.url, s3.url, s3.environment) as cluster,
    ):
        scenario = Scenario(cluster, postgres)
        for step in (
            scenario.lengthen_jobs,
            scenario.a_sweep_spreads_over_the_workers,
            scenario.a_disturbed_sweep_loses_and_doubles_nothing,
            scenario.a_replica_sees_what_another_changes,
            scenario.idle_workers_go_first_and_a_stopped_one_hands_back,
            scenario.the_password_is_never_shown,
        ):
            started = time.monotonic()
            step()
            print(f"ok: {step.__name__.replace('_', ' ')} ({time.monotonic() - started:.0f} s)", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
