# One large sweep on GPU workers that come and go. It needs KubeRay 1.7, and the objects in docs/deployment.md.
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: distfair-sweep}
spec:
  # Asking for 16 workers is what makes the autoscaler add nodes. The run starts with the first.
  entrypoint: >-
    distfair run /work/sweep.yaml --workers 16 --set runs=/work/runs --set cluster.device=cuda
    --set cluster.gpus_per_worker=1 --set cluster.wait_seconds=1800
  # KubeRay would retry every failure on a new GPU cluster, bad input and a failed gate too. The run itself replaces
  # lost workers. If the head is lost, submit the job again, and it resumes from the volume.
  backoffLimit: 0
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
              image: distfair:0.2.0-cuda
              securityContext: &unprivileged
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              env:
                - {name: MLFLOW_TRACKING_URI, value: "http://mlflow:5000"}
              envFrom:
                - secretRef: {name: mlflow-client}
                - secretRef: &storage {name: object-storage, optional: true}
              resources:
                requests: {cpu: "4", memory: 32Gi}
                limits: {cpu: "4", memory: 32Gi}
              volumeMounts: &mounts
                - {name: work, mountPath: /work}
          volumes: &volumes
            - name: work
              persistentVolumeClaim: {claimName: distfair-sweep}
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
            volumes: *volumes
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: distfair:0.2.0-cuda
                securityContext: *unprivileged
                # Workers read the data and write the results themselves, at the same paths as the driver.
                envFrom:
                  - secretRef: *storage
                volumeMounts: *mounts
                resources:
                  requests: {cpu: "6", memory: 16Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "6", memory: 16Gi, nvidia.com/gpu: "1"}
