# The `work` step of a cluster export as an Indexed Job. It has not been run on a cluster.
# docs/cluster.md has the `plan` and `commit` commands.
# Set the image, the secret, the volume claim and the user.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: rowfold-work-
spec:
  completionMode: Indexed
  completions: 16 # the N of `--part`, below
  parallelism: 8 # multiplied by `--threads`, the number of database connections
  backoffLimit: 16
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        # The user that runs `plan` and `commit`, which must own the parts to hard-link them.
        runAsUser: 1000
        runAsGroup: 1000
      containers:
        - name: work
          image: rowfold:latest
          command: [rowfold]
          args:
            - work
            - /data/full/@RUN@
            - --part=$(JOB_COMPLETION_INDEX)/16
            - --threads=4
            - --config=/etc/rowfold/rowfold.yaml
            - --log-format=json
          resources:
            requests: {cpu: "2", memory: 512Mi}
          volumeMounts:
            - {name: config, mountPath: /etc/rowfold, readOnly: true}
            - {name: runs, mountPath: /data/full}
      volumes:
        - name: config
          secret: {secretName: rowfold-config}
        - name: runs # ReadWriteMany: the planning host's DATA_DIR/full
          persistentVolumeClaim: {claimName: rowfold-runs}
