# Actune on KubeRay, with an autoscaler. docs/operations.md says what it needs: an image, a Secret and PostgreSQL.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: actune}
    spec:
      accessModes: [ReadWriteMany]
      resources: {requests: {storage: 100Gi}}

  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: actune}
    data:
      ACTUNE_DATA_DIR: /volume/data
      ACTUNE_STORAGE: /volume/storage
      RAY_AUTH_MODE: token

  - apiVersion: ray.io/v1
    kind: RayCluster
    metadata:
      name: actune
      annotations: {ray.io/overwrite-container-cmd: "true"}
    spec:
      rayVersion: 2.61.0
      enableInTreeAutoscaling: true
      autoscalerOptions:
        envFrom: &settings [{configMapRef: {name: actune}}]
        env:
          - &ray-token {name: RAY_AUTH_TOKEN, valueFrom: {secretKeyRef: {name: actune, key: ray-token}}}
      headGroupSpec:
        rayStartParams: {num-cpus: "0", dashboard-host: 0.0.0.0, object-store-memory: "200000000"}
        template:
          spec:
            securityContext: &user {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001}
            volumes: &volumes [{name: volume, persistentVolumeClaim: {claimName: actune}}]
            containers:
              - name: ray
                image: &image actune:0.1.0
                command: &start [bash, -c, 'ulimit -n 65536; eval "actune $KUBERAY_GEN_RAY_START_CMD"']
                envFrom: *settings
                env:
                  - *ray-token
                  - &database {name: ACTUNE_DATABASE_URL, valueFrom: {secretKeyRef: {name: actune, key: database-url}}}
                volumeMounts: &mounts [{name: volume, mountPath: /volume}]
                resources: {limits: {cpu: "2", memory: 8Gi}}
      workerGroupSpecs:
        - groupName: cpu
          minReplicas: 0
          maxReplicas: 8
          rayStartParams: &small-store {object-store-memory: "200000000"}
          template:
            spec:
              securityContext: *user
              volumes: *volumes
              containers:
                - name: ray
                  image: *image
                  command: *start
                  envFrom: *settings
                  env: [*ray-token]
                  volumeMounts: *mounts
                  resources: {limits: {cpu: "4", memory: 8Gi}}
        - groupName: gpu
          minReplicas: 0
          maxReplicas: 2
          rayStartParams: *small-store
          template:
            spec:
              securityContext: *user
              volumes: *volumes
              containers:
                - name: ray
                  image: *image
                  command: *start
                  envFrom: *settings
                  env: [*ray-token]
                  volumeMounts: *mounts
                  resources: {limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}}

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: actune}
    spec:
      selector: {matchLabels: {app: actune}}
      template:
        metadata: {labels: {app: actune}}
        spec:
          securityContext: *user
          volumes: *volumes
          containers:
            - name: server
              image: *image
              envFrom: *settings
              env:
                - *ray-token
                - *database
                - {name: ACTUNE_TOKEN, valueFrom: {secretKeyRef: {name: actune, key: token}}}
                - {name: ACTUNE_RAY_ADDRESS, value: "http://actune-head-svc:8265"}
                - {name: ACTUNE_WAIT_FOR_GPUS, value: "true"} # remove this with the gpu group
              volumeMounts: *mounts
              readinessProbe: {httpGet: {path: /healthz, port: 8000}}
              resources: {limits: {cpu: "2", memory: 4Gi}}

  # Kubernetes gives each pod variables named after a Service. Those of `actune` would look like Actune's settings.
  - apiVersion: v1
    kind: Service
    metadata: {name: api-actune}
    spec:
      selector: {app: actune}
      ports: [{port: 8000}]
