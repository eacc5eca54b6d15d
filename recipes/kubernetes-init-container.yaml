# A pod that starts only on a GPU where kernels run. The init container asks for the same
# GPUs as the workload, and takes the doctor from the node, so any glibc image will do.
# A fault shows in `kubectl describe pod`, as the init container's message.
# Status 2, no verdict, lets the pod start.
apiVersion: v1
kind: Pod
metadata:
  name: checked-workload
spec:
  restartPolicy: Never
  initContainers:
    - name: cuda-doctor
      image: debian:stable-slim
      command:
        - /bin/sh
        - -c
        - /opt/cuda-doctor check -q --role compute >"$MESSAGE" 2>&1; case $? in 0 | 2) ;; *) exit 1 ;; esac
      env:
        - { name: MESSAGE, value: /dev/termination-log }
        - { name: NVIDIA_DRIVER_CAPABILITIES, value: "compute,utility" }
        - { name: LD_LIBRARY_PATH, value: /usr/local/nvidia/lib64 }
      resources:
        limits: { nvidia.com/gpu: 1 }
      volumeMounts:
        - { name: cuda-doctor, mountPath: /opt/cuda-doctor, readOnly: true }
  containers:
    - name: workload
      image: debian:stable-slim
      command: [nvidia-smi]
      resources:
        limits: { nvidia.com/gpu: 1 }
  volumes:
    - name: cuda-doctor
      hostPath: { path: /usr/bin/cuda-doctor, type: File }
