# Adds graceinit to an image that cannot be rebuilt. The "graceinit" image is
# built from the top-level Dockerfile; busybox stands for yours.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: injected
spec:
  replicas: 2
  selector:
    matchLabels: {app: injected}
  template:
    metadata:
      labels: {app: injected}
      annotations:
        # The downward API cannot pass on the grace period itself. Keep the two equal.
        graceinit/grace-period: "30"
    spec:
      terminationGracePeriodSeconds: 30
      # Optional: graceinit is then not PID 1, and touches only its own descendants.
      shareProcessNamespace: true
      securityContext:
        runAsUser: 10001
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: graceinit, emptyDir: {}}
      initContainers:
        - name: graceinit
          image: graceinit
          imagePullPolicy: IfNotPresent
          args: [--install, /opt/graceinit/]
          volumeMounts:
            - {name: graceinit, mountPath: /opt/graceinit}
          securityContext: &restricted
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      containers:
        - name: app
          image: busybox
          imagePullPolicy: IfNotPresent
          # command replaces the image's ENTRYPOINT, so args repeats that and its CMD.
          command: [/opt/graceinit/graceinit, --]
          args: [sh, -c, "echo starting; httpd -f -p 8080; echo done"]
          env:
            - name: GRACEINIT_GRACE_PERIOD
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['graceinit/grace-period']"}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
          volumeMounts:
            - {name: graceinit, mountPath: /opt/graceinit, readOnly: true}
          securityContext: *restricted
---
apiVersion: v1
kind: Service
metadata:
  name: injected
spec:
  selector: {app: injected}
  ports:
    - {port: 80, targetPort: http}
