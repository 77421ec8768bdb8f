"""Shards on a real Ray cluster of two nodes, over a catalog on a real S3 server."""

import io
import json
import re
import socket
import subprocess
import sys
import tempfile

import fsspec
import pandas as pd
import pytest
from project_support import BIN, conda_environment

from layerwatch.files.locations import Location
from layerwatch.storage.journal import Journal

pytestmark = pytest.mark.slow

RUN = """
import sys
from layerwatch.flows.pipelines import run_pipeline
small = {"image": {"data": {"held_out": 400}}}
run_pipeline("image_shift", "mine", small, on_pools=False, ray_address=sys.argv[1] or None)
"""


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def bucket(site, tmp_path_factory):
    folder, weed = tmp_path_factory.mktemp("s3"), conda_environment("s3", ["seaweedfs"]) / "weed"
    keys = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "for-tests-only"}
    ports = {
        f"{part}.port{kind}": site.free_port()
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    }
    options = [f"-{name}={port}" for name, port in ports.items()]
    options += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3"]
    options += [
        f"-dir={folder}",
        "-master.volumeSizeLimitMB=256",
        "-s3.port.iceberg=0",
        "-volume.max=30",
    ]
    variables = keys | {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": site.environment["NO_PROXY"],
    }
    with (
        site.running("s3", weed, "server", *options, **keys) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in variables.items():
            patch.setenv(name, value)
        site.until(lambda: listens(ports["s3.port"]), 90)
        fsspec.filesystem("s3").call_s3("create_bucket", Bucket="watch")
        yield variables
        server.kill()


def test_a_journal_in_a_bucket_refuses_a_second_writer(bucket):
    journal = Journal(Location("s3://watch/journal"))
    first = journal.append(None, by="first")
    with pytest.raises(FileExistsError):
        journal.append(None, by="second")
    assert journal.entries() == [json.loads(json.dumps(first))]


def test_shards_on_two_nodes_over_s3_equal_the_local_run(site, bucket):
    # Ray would swap 127.0.0.1 for the machine's outer address.
    address = f"127.0.0.2:{site.free_port()}"
    node = [BIN / "ray", "start", "--block", "--node-ip-address=127.0.0.2", "--disable-usage-stats"]
    node += ["--num-cpus=1", "--num-gpus=1", "--object-store-memory=500000000"]
    local = site.project / "local"
    with (
        tempfile.TemporaryDirectory() as short,
        site.running("local", sys.executable, "-c", RUN, "", LAYERWATCH_STORE=str(local)) as here,
        site.running(
            "head",
            *node,
            "--head",
            f"--port={address.partition(':')[2]}",
            "--include-dashboard=false",
            f"--temp-dir={short}",
        ) as head,
    ):
        site.await_line(head, "Ray runtime started")
        with site.running("node", *node, f"--address={address}") as second:
            site.await_line(second, "Ray runtime started")
            variables = site.environment | bucket | {"LAYERWATCH_STORE": "s3://watch/store"}
            settings = {"cwd": site.project, "env": variables, "text": True, "timeout": 1200}
            spread = subprocess.run(
                [sys.executable, "-c", RUN, address], capture_output=True, **settings
            )
        assert here.wait(300) == 0, here.log.read_text()
    assert spread.returncode == 0, spread.stderr[-5000:]
    shards = re.findall(r"Shard on node (\w+), with GPUs \[(.+?)\]", spread.stdout + spread.stderr)
    assert len({node for node, _ in shards}) == 2
    runs = "07_model_output/image_shift/mine/runs.csv"
    remote = pd.read_csv(io.BytesIO(Location(f"s3://watch/store/{runs}").read()))
    pd.testing.assert_frame_equal(remote, pd.read_csv(local / runs))
