# One large sweep on GPU workers that come and go. It needs KubeRay 1.7, and the objects in docs/nightly.md.
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: distfair-sweep}
spec:
  # Asking for 16 workers is what makes the autoscaler add nodes. The run starts with the first.
  entrypoint: >-
    distfair run /work/sweep.yaml --workers 16 --set runs=/work/runs --set cluster.device=cuda
    --set cluster.gpus_per_worker=1 --set cluster.wait_seconds=1800
  backoffLimit: 2  # Each try is a new cluster, and resumes from the volume.
  activeDeadlineSeconds: 86400
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 60
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {idleTimeoutSeconds: 60}
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          securityContext: &user
            runAsNonRoot: true
            runAsUser: 10001
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: head
              image: distfair:0.1.0-cuda
              securityContext: &unprivileged
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              env:
                - {name: MLFLOW_TRACKING_URI, value: "http://mlflow:5000"}
              envFrom:
                - secretRef: {name: mlflow-client}
              resources:
                requests: {cpu: "4", memory: 32Gi}
                limits: {cpu: "4", memory: 32Gi}
              volumeMounts:
                - {name: work, mountPath: /work}
          volumes:
            - name: work
              persistentVolumeClaim: {claimName: distfair}
    workerGroupSpecs:
      - groupName: gpus
        replicas: 1
        minReplicas: 0
        maxReplicas: 16
        rayStartParams: {}
        template:
          spec:
            securityContext: *user
            automountServiceAccountToken: false
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: distfair:0.1.0-cuda
                securityContext: *unprivileged
                resources:
                  requests: {cpu: "6", memory: 16Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "6", memory: 16Gi, nvidia.com/gpu: "1"}
