"""Checks Kubernetes manifests against the published schemas, and that they refer to each other rightly.

Usage: manifests.py FILE...
An unknown field or kind is an error. KEDA's kinds are checked by models generated from its resource definitions.
"""

import sys
from typing import Any

from cloudcoil.models.keda import v1alpha1 as keda
from kubernetes_validate import utils as kubernetes

# The oldest that has the `sleep` hook, and the newest that has a schema here.
VERSIONS = ["1.30", kubernetes.latest_version()]

Resource = dict[str, Any]


def check_schema(resource: Resource) -> None:
    if resource["apiVersion"] == "keda.sh/v1alpha1":
        getattr(keda, resource["kind"]).model_validate(resource, extra="forbid", by_alias=True, by_name=False)
    else:
        for version in VERSIONS:
            kubernetes.validate(resource, version, strict=True)


def check_references(resource: Resource, named: dict[tuple[str, str], Resource]) -> None:
    kind, spec = resource["kind"], resource["spec"]
    if kind == "ScaledObject":
        assert ("Deployment", spec["scaleTargetRef"]["name"]) in named, "it scales no Deployment"
        for trigger in spec["triggers"]:
            assert ("TriggerAuthentication", trigger["authenticationRef"]["name"]) in named, "it cannot sign in"
    elif "selector" in spec:
        wanted = spec["selector"].get("matchLabels", spec["selector"])
        owners = [resource] if kind == "Deployment" else [r for r in named.values() if r["kind"] == "Deployment"]
        labels = [owner["spec"]["template"]["metadata"]["labels"] for owner in owners]
        assert sum(wanted.items() <= each.items() for each in labels) == 1, "it must select one Deployment's pods"


def main(paths: list[str]) -> None:
    resources = [resource for path in paths for resource in kubernetes.resources_from_file(path)]
    assert resources, "there is nothing to check"
    named = {(resource["kind"], resource["metadata"]["name"]): resource for resource in resources}
    for resource in resources:
        print(resource["kind"], resource["metadata"]["name"], flush=True)
        check_schema(resource)
        check_references(resource, named)


if __name__ == "__main__":
    main(sys.argv[1:])
