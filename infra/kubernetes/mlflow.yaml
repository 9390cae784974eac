# MLflow on PostgreSQL, reachable only from inside the namespace. Create the mlflow-server secret first.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: postgres}
spec:
  serviceName: postgres
  selector: {matchLabels: {app: postgres}}
  template:
    metadata: {labels: {app: postgres}}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 999, fsGroup: 999, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: postgres
          image: postgres:15-bookworm
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          env:
            - {name: POSTGRES_USER, value: mlflow}
            - {name: PGDATA, value: /data/postgres}
            - name: POSTGRES_PASSWORD
              valueFrom: {secretKeyRef: {name: mlflow-server, key: PGPASSWORD}}
          readinessProbe: {exec: {command: [pg_isready, -U, mlflow]}}
          resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 2Gi}}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 20Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: postgres}
spec: {clusterIP: None, selector: {app: postgres}, ports: [{port: 5432}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: mlflow}
spec:
  serviceName: mlflow
  selector: {matchLabels: {app: mlflow}}
  template:
    metadata: {labels: {app: mlflow}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # They would set MLFLOW_PORT to a URL.
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: mlflow
          image: distfair:0.2.0-mlflow
          command: [serve-mlflow]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          env:
            - {name: PGHOST, value: postgres}
            - {name: PGUSER, value: mlflow}
            - {name: PGDATABASE, value: mlflow}
            - {name: ARTIFACTS, value: /artifacts}
            - {name: LISTEN, value: 0.0.0.0}
            - {name: ALLOWED_HOSTS, value: "mlflow:5000,localhost:*,127.0.0.1:*"}
          envFrom:
            - secretRef: {name: mlflow-server}
          readinessProbe: {httpGet: {path: /health, port: 5000, httpHeaders: [{name: Host, value: "mlflow:5000"}]}}
          resources: {requests: {cpu: "1", memory: 2Gi}, limits: {memory: 4Gi}}
          volumeMounts:
            - {name: artifacts, mountPath: /artifacts}
  volumeClaimTemplates:
    - metadata: {name: artifacts}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 100Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: mlflow}
spec: {type: ClusterIP, selector: {app: mlflow}, ports: [{port: 5000}]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: postgres}
spec:
  podSelector: {matchLabels: {app: postgres}}
  ingress: [{from: [{podSelector: {matchLabels: {app: mlflow}}}], ports: [{port: 5432}]}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: mlflow}
spec:
  podSelector: {matchLabels: {app: mlflow}}
  ingress: [{from: [{podSelector: {}}], ports: [{port: 5000}]}]
