# An image with graceinit as its ENTRYPOINT, built from Dockerfile.example. It needs no preStop hook.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: baked-in
spec:
  replicas: 2
  selector:
    matchLabels: {app: baked-in}
  template:
    metadata:
      labels: {app: baked-in}
      annotations:
        # The downward API cannot pass on the grace period itself. Keep the two equal.
        graceinit/grace-period: "60"
    spec:
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: app
          image: graceinit-example
          imagePullPolicy: IfNotPresent
          env:
            - name: GRACEINIT_GRACE_PERIOD
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['graceinit/grace-period']"}
          ports:
            - {name: http, containerPort: 8080}
            - {name: health, containerPort: 8086}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /livez, port: health}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: baked-in
spec:
  selector: {app: baked-in}
  ports:
    - {port: 80, targetPort: http}
