# The workers. They need the Secret `menagerie-stores`. There is no `replicas`, which autoscaling.yaml sets.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: menagerie-worker
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: menagerie, app.kubernetes.io/component: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: menagerie, app.kubernetes.io/component: worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # At SIGTERM a worker hands its experiment back with a checkpoint. It does not wait for it to end.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: menagerie
          # With more, the first workers would share their cores among the experiments that new ones were started for.
          args: [worker, --workers, "1"]
          envFrom:
            - secretRef: {name: menagerie-stores}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          # No traffic depends on this. It halts a rollout whose pods cannot reach the database.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          # Threads and the memory budget follow the limits. Equal requests make a time limit buy the same on any node.
          resources:
            requests: {cpu: "4", memory: 8Gi, ephemeral-storage: 4Gi}
            limits: {cpu: "4", memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /data}
      volumes:
        # Room for a dataset and a test dataset of --max-bytes each.
        - name: scratch
          emptyDir: {sizeLimit: 8Gi}
