"""What the chart and the image are, short of running them."""

import json

import pytest
import yaml

from cluster import BUILD, IMAGE, create_namespace, run
from release import CHART


def render(*settings, **options):
    flags = [f"--set={setting}" for setting in (f"image={IMAGE}", *settings)]
    return run("helm", "template", "cordon", CHART, "--namespace", "agents", *flags, **options)


@pytest.mark.parametrize(
    "setting, complaint",
    [
        ("image=", "make image"),
        ("sandboxes.namespace=agents", "mount the broker's credentials"),
        ("sandboxes.runner.namespace=agents", "namespace"),
        ("sandboxes.runner.isolation=namespace", "podSecurity: privileged"),
        ("broker.credentialSecret=providers", "credentialSecret"),
    ],
)
def test_bad_values_are_refused(setting, complaint):
    assert complaint in render(setting, "server.tlsSecret=own", status=1)


def test_a_namespace_of_the_operators_must_enforce_the_level():
    def install(namespace, **options):
        settings = f"image={IMAGE},sandboxes.createNamespace=false,sandboxes.namespace={namespace}"
        return run("helm", "install", "cordon", CHART, "--dry-run=server", "--set", settings,
                   "--set", "server.tlsSecret=own", **options)

    assert "enforce=restricted" in install("kube-public", status=1)
    create_namespace("own")
    assert "kind: Namespace" not in install("own")


def test_with_secrets_of_the_operators_nothing_is_random():
    text = render("server.tlsSecret=own", "broker.keysSecret=own-keys",
                  "sandboxes.runner.isolation=namespace", "sandboxes.podSecurity=privileged")
    kinds = {document["kind"] for document in yaml.safe_load_all(text)}
    assert "StatefulSet" in kinds and "Secret" not in kinds


def test_a_variables_value_is_kept_from_expansion():
    assert 'value: "a$$$$b$$(HOME)"' in render("server.tlsSecret=own", "server.env.A=a$$b$(HOME)")


def test_the_versions_agree():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert IMAGE == f"localhost/cordon:{chart['appVersion']}"


def test_skopeo_reads_the_image():
    found = json.loads(run("skopeo", "inspect", "--config", f"docker-archive:{BUILD}/image.tar"))
    assert found["config"]["User"] == "1000:1000"
