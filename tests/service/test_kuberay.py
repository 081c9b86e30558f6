"""The manifest, against Kubernetes' schemas and as Ray's autoscaler reads it. No cluster runs it."""

import importlib.metadata

import kubernetes_validate
import pytest
import yaml
from processes import ROOT
from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr

from service.settings import Settings

ITEMS = {item["kind"]: item for item in yaml.safe_load((ROOT / "examples/kuberay.yaml").read_text())["items"]}
CLUSTER = ITEMS["RayCluster"]
GROUPS = [CLUSTER["spec"]["headGroupSpec"], *CLUSTER["spec"]["workerGroupSpecs"]]
PODS = [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "ray"}, **group["template"]} for group in GROUPS]


@pytest.mark.parametrize("resource", [*(item for item in ITEMS.values() if item is not CLUSTER), *PODS])
def test_each_resource_fits_its_schema(resource):
    assert kubernetes_validate.validate(resource, kubernetes_validate.latest_version(), strict=True)


def test_the_autoscaler_finds_the_groups_resources():
    placed = CLUSTER | {"metadata": CLUSTER["metadata"] | {"namespace": "default"}}
    kinds = _derive_autoscaling_config_from_ray_cr(placed)["available_node_types"]
    found = {name: (kind["resources"]["CPU"], kind["resources"].get("GPU")) for name, kind in kinds.items()}
    assert found == {"headgroup": (0, None), "cpu": (4, None), "gpu": (8, 1)}
    assert CLUSTER["spec"]["rayVersion"] == importlib.metadata.version("ray")


def test_the_server_reads_each_of_its_variables():
    (container,) = ITEMS["Deployment"]["spec"]["template"]["spec"]["containers"]
    names = {variable["name"] for variable in container["env"] if variable["name"].startswith("ACTUNE_")}
    assert names <= {f"ACTUNE_{name.upper()}" for name in Settings.model_fields}
