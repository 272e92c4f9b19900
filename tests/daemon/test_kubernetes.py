"""The manifests, against a real API server on loopback. It runs no pods."""

import secrets
import shutil
import subprocess

import pytest
import trustme
import yaml

from rigwatch.daemon.config import load_config
from tests.conftest import ROOT
from tests.manual.page import Page
from tests.servers import Server, free_port, program, wait_for

MANIFESTS = ROOT / "deploy" / "kubernetes"
PAGE = Page("docs/cluster.md")


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder, token = tmp_path_factory.mktemp("kubernetes"), secrets.token_hex()
    etcd, api = Server(folder / "etcd"), Server(folder)
    store, peers = f"http://127.0.0.1:{etcd.port}", f"http://127.0.0.1:{free_port()}"
    etcd.command = [
        program("etcd"), "--listen-client-urls", store, "--advertise-client-urls", store,
        "--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers,
        "--initial-cluster", f"default={peers}",
    ]  # fmt: skip
    trustme.CA(key_type=trustme.KeyType.RSA).private_key_pem.write_to_path(folder / "sa.key")
    (folder / "tokens.csv").write_text(f'{token},admin,1,"system:masters"\n')
    api.command = [
        program("kube-apiserver"), "--etcd-servers", store, "--bind-address", "127.0.0.1",
        "--advertise-address", "127.0.0.1", "--endpoint-reconciler-type", "none",
        "--secure-port", api.port, "--cert-dir", "certs", "--token-auth-file", "tokens.csv",
        "--service-account-key-file", "sa.key", "--service-account-signing-key-file", "sa.key",
        "--service-account-issuer", "local",
    ]  # fmt: skip
    (folder / "kubeconfig").touch()
    client = [
        program("kubectl"), "--kubeconfig", folder / "kubeconfig", "--cache-dir", folder / "cache",
        "-s", f"https://127.0.0.1:{api.port}", "--token", token, "--warnings-as-errors",
        "--certificate-authority", folder / "certs/apiserver.crt",
    ]  # fmt: skip

    def run(*words, cwd=folder):
        return subprocess.run([*client, *words], cwd=cwd, capture_output=True, text=True)

    with etcd:
        api.start()
        try:
            ((_, *namespace),) = PAGE.commands("kubectl", "create")
            wait_for(lambda: run(*namespace).returncode == 0, every=0.3)
            strict = "pod-security.kubernetes.io/warn=restricted"
            run("label", "namespace", "rigwatch", strict).check_returncode()
            yield run
        finally:
            api.kill()


def test_the_manifests_pass_a_server_side_dry_run(kubectl):
    ((_, *apply),) = PAGE.commands("kubectl", "apply")
    result = kubectl(*apply, "--dry-run=server", "-o", "yaml", cwd=ROOT)
    assert result.returncode == 0, result.stderr
    objects = yaml.safe_load(result.stdout)["items"]
    pods = [each["spec"]["template"] for each in objects if each["kind"] == "Deployment"]
    assert len(pods) == 3
    for pod in pods:
        (container,) = pod["spec"]["containers"]
        assert {"livenessProbe", "readinessProbe"} <= container.keys()
        assert container["resources"].keys() == {"requests", "limits"}
    for service in (each["spec"] for each in objects if each["kind"] == "Service"):
        (pod,) = [p for p in pods if service["selector"].items() <= p["metadata"]["labels"].items()]
        ports = {port["name"] for port in pod["spec"]["containers"][0]["ports"]}
        assert {port["targetPort"] for port in service["ports"]} <= ports
    ((*_, name, number),) = PAGE.commands("kubectl", "-n", "rigwatch", "port-forward")
    (page,) = [
        each for each in objects if f"{each['kind'].lower()}/{each['metadata']['name']}" == name
    ]
    assert page["spec"]["ports"][0]["port"] == int(number)


@pytest.mark.parametrize(
    ("file", "right", "wrong", "words"),
    [
        ("daemon.yaml", "livenessProbe", "livenesProbe", "unknown field"),
        ("confinement.yaml", "runAsNonRoot: true", "runAsNonRoot: false", "PodSecurity"),
    ],
)
def test_the_dry_run_catches_mistakes(kubectl, tmp_path, file, right, wrong, words):
    copy = shutil.copytree(MANIFESTS, tmp_path / "copy")
    (copy / file).write_text((copy / file).read_text().replace(right, wrong))
    result = kubectl("apply", "--dry-run=server", "-k", copy)
    assert result.returncode != 0
    assert words in result.stderr


def test_the_configuration_is_valid_with_the_secrets_that_the_manual_names(kubectl, tmp_path):
    ((_, *create),) = PAGE.commands("kubectl", "-n", "rigwatch", "create", "secret")
    for word in create:
        if word.startswith("--from-file="):
            (tmp_path / word.removeprefix("--from-file=")).write_text(secrets.token_hex())
    made = kubectl(*create, "-o", "jsonpath={.metadata.name}", cwd=tmp_path)
    assert f"secretName: {made.stdout}," in (MANIFESTS / "daemon.yaml").read_text(), made.stderr
    text = (MANIFESTS / "rigwatch.toml").read_text().replace("/secrets/", "")
    (tmp_path / "rigwatch.toml").write_text(text)
    assert load_config(tmp_path / "rigwatch.toml").web.token


def test_the_state_volume_is_given_to_the_pods_user_without_fsgroup(kubectl):
    ((*_, path),) = PAGE.commands("kubectl", "-n", "rigwatch", "apply")
    baseline = "pod-security.kubernetes.io/warn=baseline"
    kubectl("label", "namespace", "default", baseline).check_returncode()
    result = kubectl("apply", "--dry-run=server", "-f", ROOT / path, "-o", "yaml")
    assert result.returncode == 0, result.stderr
    pod = yaml.safe_load(result.stdout)["spec"]["template"]["spec"]
    (container,), (volume,) = pod["containers"], pod["volumes"]
    user = yaml.safe_load((MANIFESTS / "confinement.yaml").read_text())[1]["value"]
    owner = f"{user['runAsUser']}:{user['runAsGroup']}"
    assert container["command"] == ["chown", owner, container["volumeMounts"][0]["mountPath"]]
    claim = yaml.safe_load((MANIFESTS / "storage.yaml").read_text())["metadata"]["name"]
    assert volume["persistentVolumeClaim"]["claimName"] == claim
