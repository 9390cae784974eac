# The nightly job, on one pod's cores. Its Job fails when the gate does, so alert on that.
apiVersion: batch/v1
kind: CronJob
metadata: {name: distfair-nightly}
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 14400
  jobTemplate:
    spec:
      backoffLimit: 3
      activeDeadlineSeconds: 72000
      # A failed gate (1) or bad input (2) would only fail again. Anything else is tried again, and resumes.
      podFailurePolicy:
        rules:
          - action: FailJob
            onExitCodes: {containerName: distfair, operator: In, values: [1, 2]}
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: distfair
              image: distfair:0.2.0-cpu
              command: [distfair, run, /work/nightly.yaml, --set, runs=/work/runs]
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              env:
                - {name: MLFLOW_TRACKING_URI, value: "http://mlflow:5000"}
              envFrom:
                - secretRef: {name: mlflow-client}
                - secretRef: {name: object-storage, optional: true}
              resources:
                requests: {cpu: "8", memory: 16Gi}
                limits: {cpu: "8", memory: 16Gi}
              volumeMounts:
                - {name: work, mountPath: /work}
                - {name: shared-memory, mountPath: /dev/shm}
          volumes:
            - name: work
              persistentVolumeClaim: {claimName: distfair}
            - name: shared-memory
              emptyDir: {medium: Memory}
