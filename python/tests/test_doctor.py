"""`kvferry doctor`, and what a node says when it cannot have the fabric that it was asked for."""

import json
import os
import shutil

import pytest

from support import run_cli
from vram import EFA_DOUBLE, ON_EFA


def doctor(*properties, **environment):
    result = run_cli("doctor", "--json", *properties, **environment)
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["ok"] else 1)
    assert all(bool(found["fix"]) == (found["status"] != "ok") for found in report["findings"])
    return [f"{found['status']} {found['check']}: {found['detail']}" for found in report["findings"]]


def add_efa_device(root):
    device = root / "sys/class/infiniband/rdmap1s0/device"
    device.mkdir(parents=True)
    (device / "vendor").write_text("0x1d0f\n")


def test_a_sound_host_passes_in_plain_text():
    result = run_cli("doctor", "--kvferry.fabric.provider=tcp")

    assert result.returncode == 0, result.stdout
    checks = [line.split()[1] for line in result.stdout.splitlines()]
    assert {"libfabric", "provider", "nic", "self-test", "gpu", "kernel", "memlock", "huge-pages"} <= set(checks)


def test_awss_libfabric_is_found_first_and_its_bugs_and_nics_are_listed(tmp_path):
    (prefix := tmp_path / "opt/amazon/efa/lib64").mkdir(parents=True)
    shutil.copy(EFA_DOUBLE, prefix)
    add_efa_device(tmp_path)

    report = "\n".join(doctor(f"--kvferry.host-root={tmp_path}", KVFERRY_FABRIC_LIBRARY=""))

    assert f"ok libfabric: {os.path.realpath(prefix)}/libfabric.so.1 is 2.4, with providers [efa]" in report
    assert "ok provider: efa, chosen by auto" in report
    assert "ok known-bug: a bare GPU address gives EFAULT" in report
    assert "ok nic: efa1: reads over efa-direct, up to 262,144 bytes each and 24 in flight" in report
    assert "ok pairing: host with efa1: a direct read arrived whole" in report
    assert "warn huge-pages: 0 are free" in report


@pytest.mark.parametrize(
    ("properties", "knobs", "finding"),
    [
        (["--kvferry.fabric.library=/missing.so"], "", "fail libfabric: cannot load libfabric: /missing.so"),
        (ON_EFA, "fault=1", "fail self-test: no efa device passed its self-test"),
        (ON_EFA, "rdma_read=0", "warn pairing: host with efa0 has only the packed path"),
    ],
)
def test_each_fault_is_found(properties, knobs, finding):
    assert any(line.startswith(finding) for line in doctor(*properties, EFA_DOUBLE=knobs))


@pytest.mark.parametrize(
    ("provider", "cause"),
    [("verbs", "cannot use verbs: this host has no such device"), ("auto", "can open nothing in /dev/infiniband")],
)
def test_a_missing_or_ungranted_device_stops_the_start_with_one_line(tmp_path, provider, cause):
    add_efa_device(tmp_path)
    properties = [f"--kvferry.host-root={tmp_path}", f"--kvferry.fabric.provider={provider}"]

    # With this, libfabric finds no RDMA device on any host.
    result = run_cli("serve", *properties, FI_PROVIDER="tcp")

    assert result.returncode == 1
    [line] = (result.stdout + result.stderr).splitlines()
    assert cause in line
    assert line.endswith("or set --kvferry.fabric.provider=tcp")
