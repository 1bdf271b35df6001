failure_class: shm_too_small

rules:
  - id: shm-too-small
    name: /dev/shm is too small
    layer: 3
    output:
      phrases: [while creating shared memory segment, failed to extend /dev/shm, Insufficient space in]
      beside: [/dev/shm, shm-size, nccl]
      numbers: ['(?P<required_mib>\d+) MiB required, (?P<free_mib>\d+) MiB free']
    corrections:
      - {text: "One allocation alone needs {required_mib} MiB of /dev/shm, and {free_mib} MiB are free.", needs_person: true}
      - {text: "Give the container more: --shm-size or --ipc=host, or in a pod an emptyDir with `medium: Memory` at /dev/shm.", needs_person: true}
    action: CHECK_APPLICATION
    drain: false
    blame: environment
    confidence: 0.9
    reason: The workers talk through shared memory, and a container gets only 64 MB of it by default.
    source: NCCL, misc/shmutils.cc; vLLM, shm_broadcast.py
    examples:
      - given:
          - "RuntimeError: NCCL error: unhandled system error (run with NCCL_DEBUG=INFO for details)"
          - "pod:9:9 [0] misc/shmutils.cc:72 NCCL WARN Error while creating shared memory segment /dev/shm/nccl-a (size 9637888)"
