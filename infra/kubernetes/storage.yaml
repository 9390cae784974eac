# The nightly job's data and run folders. One pod mounts it. An s3:// address can take its place.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: distfair}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 200Gi}}
---
# The sweep's. The driver and every worker read and write it, so it needs a storage class that many nodes can mount.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: distfair-sweep}
spec:
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 1Ti}}
