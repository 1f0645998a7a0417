"""Both commands that spread their work, on one real cluster."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from clusters import dask_cluster, wait_for
from threadpoolctl import threadpool_limits

from emitprint.simulate import Site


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


def test_bench_equals_the_local_one_although_a_worker_is_killed(cli, cluster, tmp_path):
    pytest.importorskip("torch")
    client, workers = cluster
    words = ["bench", "RX6-6_TX3-3", "--simulate", "--packets", 6, "--epochs", 3, "--json"]
    words += ["--recipe", "default", "--recipe", "knn", "--recipe", "medae", "--split", 1, "--split", 2]

    def kill_one_at_work():
        wait_for(lambda: any((tmp_path / "there").glob("models/*.model")))
        busy = wait_for(lambda: [address for address, tasks in client.processing().items() if tasks])
        workers[busy[0]].kill()

    with threadpool_limits(1):  # as on a worker
        local = cli(*words, "--out", tmp_path / "here", "--jobs", 1).records
    with ThreadPoolExecutor() as threads:
        killing = threads.submit(kill_one_at_work)
        spread = cli(*words, "--out", tmp_path / "there", "--cluster", client.scheduler.address).records
        killing.result()
    wait_for(lambda: len(client.nthreads()) == 1)
    assert len(local) == 6
    assert [result | {"cost": None} for result in spread] == [result | {"cost": None} for result in local]
