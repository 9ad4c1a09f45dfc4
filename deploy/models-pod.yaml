# Mounts the models claim of the Helm release `labwatt` for writing. See docs/operations.md.
apiVersion: v1
kind: Pod
metadata:
  name: labwatt-models
  labels:
    app.kubernetes.io/name: labwatt
    app.kubernetes.io/instance: labwatt
    app.kubernetes.io/component: models
spec:
  # Only the node that has a ReadWriteOnce claim can mount it, so this pod joins the others there.
  affinity:
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels: {app.kubernetes.io/name: labwatt, app.kubernetes.io/instance: labwatt}
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: In, values: [gateway, models, neural, trees, vision]}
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
