# The API, with no workers. It needs the Secrets `menagerie-stores` and `menagerie-api`: see docs/deployment.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: menagerie-api
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: menagerie, app.kubernetes.io/component: api}
  template:
    metadata:
      labels: {app.kubernetes.io/name: menagerie, app.kubernetes.io/component: api}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: menagerie, app.kubernetes.io/component: api}
      containers:
        - name: api
          image: menagerie
          args: [serve, --workers, "0"]
          envFrom:
            - secretRef: {name: menagerie-stores}
            - secretRef: {name: menagerie-api}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          # Not /readyz: a restart does not mend a database that is down.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          lifecycle:
            # The server stops listening at SIGTERM, so the Service must have dropped the pod by then.
            preStop:
              sleep: {seconds: 10}
          resources:
            requests: {cpu: 500m, memory: 2Gi, ephemeral-storage: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /data}
      volumes:
        # Room for --body-disk-mb, and for uploads under way.
        - name: scratch
          emptyDir: {sizeLimit: 32Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: menagerie
spec:
  selector: {app.kubernetes.io/name: menagerie, app.kubernetes.io/component: api}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: menagerie-api
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: menagerie, app.kubernetes.io/component: api}
