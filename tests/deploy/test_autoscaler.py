"""Ray's real autoscaler, whose fake provider starts each new node as processes on the head's own host."""

import json

from tests.deploy.hosts import HEAD, until
from tests.studies import assert_same_rows, work_log

HEAD_ID = "f" * 51 + "00000"
CONFIG = {
    "cluster_name": "fake",
    "max_workers": 2,
    "idle_timeout_minutes": 0.2,
    "provider": {"type": "fake_multinode", "gcs_address": HEAD, "head_node_id": HEAD_ID, "launch_multiple": True}
    | {"use_node_id_as_ip": True, "disable_node_updaters": True, "disable_launch_config_check": True},
    "head_node_type": "ray.head.default",
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "worker": {"resources": {"CPU": 1, "object_store_memory": 200_000_000}, "node_config": {}}
        | {"min_workers": 0, "max_workers": 2},
    },
    "upscaling_speed": 1.0,
    "auth": {},
    "docker": {},
    "file_mounts": {},
    "file_mounts_sync_continuously": False,
} | {
    key: []
    for key in ["cluster_synced_files", "initialization_commands", "setup_commands", "rsync_exclude", "rsync_filter"]
    + [f"{role}_{step}_commands" for role in ("head", "worker") for step in ("setup", "start_ray")]
}


def test_the_cluster_grows_from_no_workers_and_shrinks_again(hosts, reference, tmp_path):
    head, _ = hosts
    (tmp_path / "fake.json").write_text(json.dumps(CONFIG))
    head.start_ray(
        f"--autoscaling-config={tmp_path / 'fake.json'}",
        "--include-dashboard=false",
        cpus=0,
        RAY_FAKE_CLUSTER="1",
        AUTOSCALER_UPDATE_INTERVAL_S="1",
        RAY_CLOUD_INSTANCE_ID=HEAD_ID,
        RAY_OVERRIDE_NODE_ID_FOR_TESTING=HEAD_ID,
    )
    assert len(head.processes("raylet")) == 1
    driver = head.dlqa_run(reference.study, tmp_path / "out")
    _, errors = driver.communicate(timeout=400)
    print(errors)
    assert driver.returncode == 0
    assert "Autoscaler: Adding 1 node(s) of type worker" in errors
    assert len({each["node"] for each in work_log(tmp_path / "out")}) == 2
    assert_same_rows(tmp_path / "out", reference.out)
    until(lambda: len(head.processes("raylet")) == 1)
