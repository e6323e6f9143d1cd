# One worker for each experiment that is queued or running. This needs KEDA in the cluster.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: menagerie-worker
spec:
  scaleTargetRef:
    name: menagerie-worker
  minReplicaCount: 1
  # Each takes connections to PostgreSQL: see docs/deployment.md before raising this.
  maxReplicaCount: 20
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Kubernetes may remove a busy worker and keep an idle one. That costs a generation, so shrink late and slowly.
        scaleDown:
          stabilizationWindowSeconds: 300
          policies:
            - {type: Percent, value: 25, periodSeconds: 60}
  triggers:
    - type: postgresql
      metadata:
        # Running ones count too, or workers would be removed as soon as they had emptied the queue.
        query: SELECT COUNT(*) FROM experiments WHERE status IN ('queued', 'running')
        targetQueryValue: "1"
      authenticationRef:
        name: menagerie-database
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: menagerie-database
spec:
  secretTargetRef:
    - {parameter: connection, name: menagerie-stores, key: MENAGERIE_DATABASE_URL}
