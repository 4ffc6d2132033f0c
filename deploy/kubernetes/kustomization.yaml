# Needs a Secret named `tiderank`. docs/deploying.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [servers.yaml, trainer.yaml]
images:
  - name: tiderank
    newName: registry.example.com/tiderank
    newTag: 0.2.0
