# One run on a cluster that KubeRay (1.6 or later) makes for it. Push the image where your nodes
# can pull it, name it below, and then:
#   kubectl create secret generic hubbub-keys --from-env-file=.env          (for a model)
#   kubectl create configmap hubbub-scenario --from-file=my_world.py        (for your own scenario)
#   kubectl apply -f deploy/rayjob.yaml
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: hubbub-runs
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 10Gi
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: hubbub
spec:
  # If the head is lost, the job is tried again on a new cluster, and resumes from the volume.
  # For your own scenario, put /work/my_world.py in the place of town.
  entrypoint: >-
    sh -c 'if [ -e /runs/job/manifest.json ];
    then hubbub resume /runs/job --address auto;
    else hubbub run town --address auto --out /runs/job; fi'
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # Hosts go to the workers, and the head keeps the driver and the journal.
      template:
        spec:
          securityContext:
            fsGroup: 1000
          containers:
            - name: head
              image: &image hubbub:0.1.0
              envFrom:
                - secretRef: {name: hubbub-keys, optional: true}
              resources:
                limits: {cpu: "2", memory: 4Gi}
              volumeMounts:
                - {name: runs, mountPath: /runs}
                - {name: scenario, mountPath: /work}
          volumes:
            - name: runs
              persistentVolumeClaim: {claimName: hubbub-runs}
            - name: scenario
              configMap: {name: hubbub-scenario, optional: true}
    workerGroupSpecs:
      - groupName: hosts
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                resources:
                  limits: {cpu: "2", memory: 4Gi}
