# Data and run folders. Only the driver mounts it. An s3:// address can take its place.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: distfair}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 200Gi}}
