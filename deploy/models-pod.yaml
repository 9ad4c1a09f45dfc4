# Mounts the models claim of the Helm release `labwatt` for writing. See docs/operations.md.
apiVersion: v1
kind: Pod
metadata:
  name: labwatt-models
spec:
  automountServiceAccountToken: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    fsGroup: 10001
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: copy
      image: debian:bookworm-slim
      command: [sleep, "3600"]
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: models, mountPath: /models}
  volumes:
    - name: models
      persistentVolumeClaim: {claimName: labwatt-models}
