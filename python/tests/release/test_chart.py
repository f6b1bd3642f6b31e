"""The chart, on the API server that KUBECONFIG names. No pod starts there."""

import json
import subprocess
import uuid
from pathlib import Path

import pytest

from kvferry._handover.settings import Settings

CHART = Path(__file__).resolve().parents[3] / "chart"
INSTALLS = [
    "",
    "vllm nvidia tcp monitoring",
    "vllm nvidia efa-p5",
    "vllm nvidia efa-p5en",
    "vllm amd verbs",
    "vllm nvidia-device-plugin efa-device-plugin",
]


def run(*command, text=None):
    result = subprocess.run(command, input=text, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.fixture(scope="module", autouse=True)
def prometheus_operator():
    """Stand-ins for its definitions, which admit any spec."""
    for kind in ("PodMonitor", "PrometheusRule"):
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        spec = {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        }
        definition = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}
        metadata = {"name": f"{kind.lower()}s.monitoring.coreos.com"}
        run("kubectl", "apply", "-f", "-", text=json.dumps(definition | {"metadata": metadata}))
    run("kubectl", "wait", "--for=condition=Established", "crd", "--all")


class Release:
    def __init__(self, name="kvferry"):
        self.name = name
        self.namespace = uuid.uuid4().hex
        run("kubectl", "create", "namespace", self.namespace)
        self.kubectl("create", "serviceaccount", "default")

    def kubectl(self, *arguments, text=None):
        return run("kubectl", "--namespace", self.namespace, *arguments, text=text)

    def helm(self, *arguments, text=None):
        return run("helm", "--namespace", self.namespace, *arguments, text=text)

    def deploy(self, profiles="", **values):
        files = [f"--values={CHART}/profiles/{name}.yaml" for name in profiles.split()]
        self.helm("upgrade", "--install", self.name, CHART, *files, "--values=-", text=json.dumps(values))

    def get(self, kind):
        return json.loads(self.kubectl("get", kind, "--output=json"))["items"]

    def pods(self):
        """Decode's, then prefill's."""
        return [deployment["spec"]["template"]["spec"] for deployment in self.get("deployments")]

    def token(self):
        (token,) = (secret["data"]["token"] for secret in self.get("secrets") if secret["type"] == "Opaque")
        return token


def test_every_profile_is_tried():
    assert {path.stem for path in (CHART / "profiles").iterdir()} == set(" ".join(INSTALLS).split())


@pytest.mark.parametrize("profiles", INSTALLS)
def test_it_installs_upgrades_and_rolls_back_with_one_token(profiles):
    release = Release()
    release.deploy(profiles)
    pods, token = release.pods(), release.token()
    # Some rules hold only for a pod, and not for a template of one.
    for spec in pods:
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "tried"}, "spec": spec}
        release.kubectl("create", "--dry-run=server", "-f", "-", text=json.dumps(pod))
    release.kubectl("create", "--dry-run=server", "-f", "-", text=release.helm("get", "hooks", release.name))

    more_gpus = {"requests": {"gpu": {"deviceClassName": "other.example.com", "count": 2}}}
    release.deploy(profiles, image={"tag": "next"}, devices=more_gpus)
    assert all("kvferry:next" in json.dumps(pod) for pod in release.pods())
    assert release.token() == token

    release.helm("rollback", release.name)
    assert (release.pods(), release.token()) == (pods, token)
    claimed = [claim["resourceClaimTemplateName"] for pod in pods for claim in pod.get("resourceClaims", [])]
    assert claimed == [template["metadata"]["name"] for template in release.get("resourceclaimtemplates")]


def test_an_engine_shares_its_devices_and_sockets_with_a_native_sidecar():
    release = Release()
    own_mount = {"name": "models", "mountPath": "/models"}
    release.deploy(
        "vllm nvidia efa-p5",
        engine={"container": {"volumeMounts": [own_mount]}, "env": {"TEXT": 'a: "b" #c', "COUNT": 20_000_000}},
        pod={"volumes": [{"name": "models", "emptyDir": {}}]},
        prefill={"engine": {"kvTransferConfig": {"kv_connector_extra_config": {"stream_layers": True}}}},
        decode={"sidecar": {"port": 9000, "lockMemory": False}},
    )

    wanted = [
        ("kv_consumer", Settings(url="http://127.0.0.1:9000"), None),
        ("kv_producer", Settings(stream_layers=True), ["IPC_LOCK"]),
    ]
    for pod, (role, settings, capabilities) in zip(release.pods(), wanted, strict=True):
        (engine,), (sidecar,) = pod["containers"], pod["initContainers"]
        env = {variable["name"]: variable["value"] for variable in engine["env"]}
        connector = json.loads(env["KV_TRANSFER_CONFIG"])
        assert (connector["kv_role"], Settings.of(connector["kv_connector_extra_config"])) == (role, settings)
        assert (env["TEXT"], env["COUNT"]) == ('a: "b" #c', "20000000")
        assert sidecar["restartPolicy"] == "Always"
        assert engine["securityContext"]["runAsUser"] == sidecar["securityContext"]["runAsUser"]
        assert sidecar["securityContext"]["capabilities"].get("add") == capabilities
        assert engine["resources"]["claims"] == sidecar["resources"]["claims"] == [{"name": "devices"}]
        assert engine["volumeMounts"] == [*sidecar["volumeMounts"], own_mount]


def test_a_scraper_of_ones_own_replaces_the_default():
    release = Release()
    scraper = {"podSelector": {"matchLabels": {"app": "vmagent"}}}

    release.deploy("monitoring", monitoring={"prometheus": [scraper]})

    assert [policy["spec"]["ingress"][-1]["from"] for policy in release.get("networkpolicies")] == [[scraper]] * 2


def test_bare_sidecars_meet_the_restricted_standard_under_the_longest_name():
    release = Release("x" * 53)
    release.kubectl("label", "namespace", release.namespace, "pod-security.kubernetes.io/warn=restricted")

    release.deploy(token={"existingSecret": "mine"}, prefill={"replicas": 0})

    assert [deployment["spec"]["replicas"] for deployment in release.get("deployments")] == [1, 0]
    assert all(pod["volumes"][0]["secret"]["secretName"] == "mine" for pod in release.pods())
    assert all(secret["type"] != "Opaque" for secret in release.get("secrets"))


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("sidecar.prot=1", "'prot' not allowed"),
        ("decode.sidecar.provider=rdma", "/decode/sidecar/provider"),
        ("sidecar.properties.server\\.port=1", "server.port"),
        ("sidecar.user=null", "missing property 'user'"),
        ("decode.replicas=null", "missing property 'replicas'"),
        ("networkPolicy.enabled=null", "missing property 'enabled'"),
        ("pod=null", "missing property 'pod'"),
        ("engine.container.args={a}", "set engine.container.image"),
        ("engine.container.image=x,engine.port=8080", "must differ"),
    ],
)
def test_a_mistake_in_the_values_is_named(setting, complaint):
    result = subprocess.run(["helm", "template", CHART, "--set", setting], capture_output=True, text=True)

    assert result.returncode == 1
    assert complaint in result.stderr
