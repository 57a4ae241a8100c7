# A pool of two followers. A leader in the same namespace reaches them with
#   --followers mvx-follower-0.mvx,mvx-follower-1.mvx
# docs/deployment.md says how to make the secret.

apiVersion: v1
kind: Service
metadata:
  name: mvx
spec:
  # No load balancing: a leader names each follower, and checks the name against its certificate.
  clusterIP: None
  selector:
    app.kubernetes.io/name: mvx-follower
  ports:
    - {name: mvx, port: 7410}
    - {name: metrics, port: 9411}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: mvx-follower
spec:
  serviceName: mvx
  replicas: 2
  podManagementPolicy: Parallel
  # A follower that is replaced does not rejoin its runs, so an operator chooses the moment.
  updateStrategy:
    type: OnDelete
  selector:
    matchLabels:
      app.kubernetes.io/name: mvx-follower
  template:
    metadata:
      labels:
        app.kubernetes.io/name: mvx-follower
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 90
      nodeSelector:
        kubernetes.io/arch: amd64
        kubernetes.io/os: linux
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: mvx-follower
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        # The runtime's filter may forbid the namespaces that variants run in, and slows the
        # monitor. mvx puts each variant under a stricter one.
        seccompProfile:
          type: Unconfined
      containers:
        - name: follower
          image: localhost/mvx-follower:0.1.0
          args:
            - --credentials=/etc/mvx/$(POD_NAME)
            - --cache-size=4GiB
            - --metrics-listen=:9411
            - --log-format=json
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          ports:
            - {name: mvx, containerPort: 7410}
            - {name: metrics, containerPort: 9411}
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
          # A variant needs as much as the program does on its leader.
          resources:
            requests: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: credentials, mountPath: /etc/mvx, readOnly: true}
            - {name: cache, mountPath: /var/cache/mvx}
      volumes:
        - name: cache
          emptyDir: {sizeLimit: 5Gi}
        - name: credentials
          secret:
            secretName: mvx-followers
            defaultMode: 0440
            items:
              - {key: ca.pem, path: mvx-follower-0/ca.pem}
              - {key: cert-0.pem, path: mvx-follower-0/cert.pem}
              - {key: key-0.pem, path: mvx-follower-0/key.pem}
              - {key: ca.pem, path: mvx-follower-1/ca.pem}
              - {key: cert-1.pem, path: mvx-follower-1/cert.pem}
              - {key: key-1.pem, path: mvx-follower-1/key.pem}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: mvx-follower
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: mvx-follower
