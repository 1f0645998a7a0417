"""Both commands that spread their work, on one real cluster."""

from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pytest
from clusters import dask_cluster, wait_for
from threadpoolctl import threadpool_limits

from emitprint.simulate import Site
from emitprint.workers import Workers


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with dask_cluster(tmp_path_factory.mktemp("dask")) as started:
        yield started


def test_scan_equals_the_local_one(cli, cluster, tmp_path, monkeypatch):
    parquet = pytest.importorskip("pyarrow.parquet")
    monkeypatch.chdir(tmp_path)  # which is not where the workers run
    for take in range(3):
        Site("fsk").recording(3, 4, take=take).write(f"archive/{take}")
    cli("enroll", "site.db", "archive/0.sigmf-meta", "--device-from", "annotation")
    cli("scan", "site.db", "archive", "--out", "here", "--jobs", 2)
    cli("scan", "site.db", "archive", "--out", "there", "--cluster", cluster[0].scheduler.address)
    assert len(parquet.read_table("here")) == 36
    assert parquet.read_table("there").equals(parquet.read_table("here"))


def test_a_result_that_is_lost_as_it_arrives_is_worked_out_again(cluster, monkeypatch):
    """A worker that dies at that moment leaves Dask's executor with a result and the status "lost"."""
    future = pytest.importorskip("distributed").Future
    fetched, fetch = [], future._result

    async def fetch_and_lose_the_first(own, **options):
        fetched.append(await fetch(own, **options))
        if len(fetched) == 1:
            own._state.lose()
        return fetched[-1]

    monkeypatch.setattr(future, "_result", fetch_and_lose_the_first)
    with Workers(cluster=cluster[0].scheduler.address) as workers:
        assert [outcome.result for _, outcome in workers.spread(abs, [-3])] == [3]
    assert len(fetched) == 2


def test_bench_equals_the_local_one_although_a_worker_is_killed(cli, cluster, tmp_path):
    pytest.importorskip("torch")
    client, workers = cluster
    words = ["bench", "RX6-6_TX3-3", "--simulate", "--packets", 6, "--epochs", 3, "--json"]
    words += ["--recipe", "default", "--recipe", "knn", "--recipe", "medae", "--split", 1, "--split", 2]

    def kill_one_at_work():
        wait_for(lambda: any((tmp_path / "there").glob("models/*.model")))
        busy = wait_for(lambda: [address for address, tasks in client.processing().items() if tasks])
        workers[busy[0]].kill()

    import_module("sklearn.cluster")  # the limit reaches only the libraries that are loaded
    with threadpool_limits(1):  # as on a worker
        local = cli(*words, "--out", tmp_path / "here", "--jobs", 1).records
    with ThreadPoolExecutor() as threads:
        killing = threads.submit(kill_one_at_work)
        spread = cli(*words, "--out", tmp_path / "there", "--cluster", client.scheduler.address).records
        killing.result()
    wait_for(lambda: len(client.nthreads()) == 1)
    assert len(local) == 6
    assert [result | {"cost": None} for result in spread] == [result | {"cost": None} for result in local]
