# Gives the state volume to rigwatch's user. By default, fsGroup skips a ReadWriteMany volume.
# It needs root, so it is applied once, apart from the rest.
apiVersion: batch/v1
kind: Job
metadata: {name: ownership}
spec:
  backoffLimit: 2
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: chown
          image: busybox:1.37
          command: [chown, "10001:10001", /state]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: state, mountPath: /state}
      volumes:
        - {name: state, persistentVolumeClaim: {claimName: state}}
