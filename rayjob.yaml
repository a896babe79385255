# A study on Kubernetes, for KubeRay 1.6 or later. It has never been applied. See docs/guides/clusters.md.
# Fill in the image and the volume claim, which are marked REPLACE.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: dlqa
spec:
  # This runs on the head, which alone needs the study, its data and its results.
  entrypoint: dlqa run /study/study.yaml --out /study/results --address auto
  shutdownAfterJobFinishes: true
  # Each retry gets a new cluster, and resumes from the volume. A cell that fails also brings a retry.
  backoffLimit: 3
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          securityContext:
            fsGroup: 1000
          containers:
            - name: ray-head
              image: &image REPLACE/dlqa:latest
              resources:
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts:
                - {name: study, mountPath: /study}
          volumes:
            - name: study
              persistentVolumeClaim:
                claimName: REPLACE
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-worker
                image: *image
                resources:
                  limits: {cpu: "4", memory: 12Gi, nvidia.com/gpu: "1"}
