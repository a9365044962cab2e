# What a failed rank's last words mean. The first entry that matches wins.
#
#   pattern    a Python regular expression, matched without regard to case against an error's message
#   signals    or these signals, if clusterdash did not send them
#   needs      evidence from the host that has to be there too: oom_kill, shm_full, xid, gpu_lost, gpu_ecc,
#              refused, gpus_taken, broken_off
#   symptom    the trouble is another rank's. "gone": it has left; "silent": it has stopped answering;
#              "told": this rank did not time out itself, but heard that another did; "mismatch": they made different calls
#   names      a pattern whose group is the rank that the message points at
#   vague      any other rank's own error says more, so the exit is held back like a victim's
#   hopeless   no restart can fix it
#   hardware   the host should be left out
#   unsure     the words fit, but prove little

- cause: not one job
  pattern: .
  needs: refused
  hopeless: true
  advice: See "Commands with a launcher inside" in docs/moving.md.

- cause: GPUs taken
  pattern: .
  needs: gpus_taken
  hopeless: true
  advice: To see who has which, run clusterdash top.

- cause: launcher broken off
  pattern: .
  needs: broken_off
  advice: Look for a `timeout` or a signal in the command's own log.

- cause: garbled collective
  pattern: Tried to allocate more than 1EB
  symptom: gone
  advice: The size is garbage from a failed or mismatched collective. Look for the rank that failed first.

- cause: GPU memory
  pattern: (CUDA|HIP|MPS backend) (error. )?out of memory|torch\.(cuda\.)?OutOfMemoryError|CommandBufferCallbackErrorOutOfMemory|\[metal::malloc\]|CU(BLAS|DNN)_STATUS_ALLOC_FAILED|Cuda failure (\d+ )?'out of memory'|cudaErrorMemoryAllocation|CUDA_ERROR_OUT_OF_MEMORY|Failed to CUDA [cm]alloc|RESOURCE_EXHAUSTED. Out of memory|OOM when allocating tensor
  advice: >-
    Use a smaller batch, and see whether another process holds the GPU (clusterdash doctor). If much is reserved
    but unused, set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.

- cause: GPU hardware
  pattern: uncorrectable (ECC|NVLink) error|ECC_UNCORRECTABLE|NVRM. Xid|fallen off the bus|GPU is lost|cudaError(ECC|Nvlink)Uncorrectable|GPU requires reset|over nvlink or a hardware error
  hardware: true
  advice: &hardware Restarting on this GPU tends to fail again. Reboot the host, or leave it out with --exclude.

- cause: device-side assert
  pattern: device-side assert(?!ions)|cudaErrorAssert|^Assertion `.*` failed
  advice: Most often a label or token id is out of range. CUDA_LAUNCH_BLOCKING=1 makes the traceback show the call.

- cause: GPU hardware
  pattern: &cuda CUDA (driver |unknown )?(error|failure|initialization)|cuda(Error|Stream)|CU(BLAS|DNN)_STATUS|No CUDA GPUs
  needs: xid
  hardware: true
  advice: *hardware

- cause: GPU hardware
  pattern: *cuda
  needs: gpu_lost
  hardware: true
  advice: NVML cannot reach one of this host's GPUs. Reboot the host, or leave it out with --exclude.

- cause: GPU hardware
  pattern: *cuda
  needs: gpu_ecc
  hardware: true
  unsure: true
  advice: NVML counts uncorrected ECC errors on its GPU. Reboot the host, or leave it out with --exclude.

- cause: GPU fault
  pattern: unspecified launch failure|illegal (memory access|instruction) was|CUDA (error. unknown|unknown) error|misaligned address|launch timed out and was terminated
  unsure: true
  advice: A kernel's bug, or a failing GPU. If it is always this host, leave it out with --exclude.

- cause: host memory
  signals: [SIGKILL]
  pattern: killed by signal. Killed|exited unexpectedly
  needs: oom_kill
  advice: >-
    The kernel's OOM killer ended it: this is the host's RAM, not the GPU's. Use fewer data-loader workers or
    less CPU offload, or raise the job's memory limit.

- cause: host memory
  pattern: DefaultCPUAllocator. (can't allocate|not enough) memory|^[\w.]*(Array|^)MemoryError|std::bad_alloc|Errno 12. Cannot allocate memory
  advice: The host's RAM ran out, not the GPU's. Load less at once, or raise the job's memory limit.

- cause: shared memory
  pattern: insufficient shared memory|unable to write to file </torch_|unable to allocate shared memory|killed by signal. Bus error|No space left on device.*/dev/shm|shared memory segment /dev/shm|workers are out of shared memory
  advice: &shm /dev/shm is full or too small. Enlarge it (docker run --shm-size), or clear what killed jobs left there.

- cause: shared memory
  signals: [SIGBUS]
  pattern: No space left on device
  needs: shm_full
  advice: *shm

- cause: full disk
  pattern: No space left on device|Disk quota exceeded|PytorchStreamWriter failed writing file|unexpected pos \d+ vs \d+
  advice: Free some space on the disk that the job writes to, or keep fewer checkpoints.

- cause: read-only disk
  pattern: Read-only file system
  advice: >-
    Write to another place, or take :ro off its --mount. Under Docker and Podman, ranks can write only to the working
    directory, their home, /tmp and what --mount adds.

- cause: bus error
  signals: [SIGBUS]
  unsure: true
  advice: Most often /dev/shm is too small, or a mapped file was cut short.

- cause: missing module
  pattern: ^ModuleNotFoundError|python[\d.]*. No module named|Ninja is required to load
  hopeless: true
  advice: Check that --python is the interpreter you mean, then install it on that host. clusterdash doctor compares the hosts.

- cause: other Python
  pattern: "^clusterdash: the function comes from Python"
  hopeless: true
  advice: A function needs the caller's minor version of Python on each host.

- cause: wrong backend
  pattern: "^clusterdash: this is .* each rank would train alone"
  hopeless: true
  advice: The default backend gives the ranks only torch's variables. See docs/backends.md.

- cause: missing library
  pattern: cannot open shared object file
  advice: Install that library on the host, or name its directory with --env LD_LIBRARY_PATH=...

- cause: syntax error
  pattern: ^(SyntaxError|IndentationError|TabError)
  hopeless: true
  advice: Fix the script. If it runs elsewhere, this host's Python is older.

- cause: wrong arguments
  pattern: '(?<!Error): error: (unrecognized arguments|the following arguments are required|argument )|are not used by the HfArgumentParser'
  hopeless: true
  advice: Check the script's arguments. Under deepspeed it must accept --local_rank, or be given --no-local-rank.

- cause: missing code
  pattern: python[\w.]*. can't open file|^clusterdash. cannot run
  hopeless: true
  advice: Put the code at the same path on every host, or send it with --sync.

- cause: port in use
  pattern: Address already in use|EADDRINUSE|server socket has failed to listen|Couldn't bind socket
  advice: Another process has the port. Leave out --master-port to get a free one, or look for leftovers with clusterdash doctor.

- cause: more ranks than GPUs
  pattern: invalid device ordinal|Duplicate GPU detected|both on CUDA device|Multiple Ranks are using the same GPU
  hopeless: true
  advice: Start no more ranks on a host than it has visible GPUs.

- cause: no GPU
  pattern: No CUDA GPUs are available|no CUDA-capable device|Found no NVIDIA driver|CUDA driver initialization failed|no GPUs found
  advice: Check nvidia-smi and CUDA_VISIBLE_DEVICES on that host.

- cause: wrong interface
  pattern: connect \[127\.0\.1\.1\]|remote=\[127\.0\.1\.1|Unable to find (address|interface) for|no socket interface found
  advice: Unset GLOO_SOCKET_IFNAME and NCCL_SOCKET_IFNAME, so that each host gets the interface that was tested.

- cause: locked memory
  pattern: ibv_(reg_mr|create_cq|create_qp)\w* failed
  advice: Raise the limit on locked memory (ulimit -l) for logins on that host.

- cause: mismatched collectives
  pattern: 'message truncated ?:|Mismatched collective detected|Detected mismatch between collectives|op\.preamble\.length <= op\.nbytes'
  names: but Rank (\d{1,9}) is running
  symptom: mismatch
  unsure: true
  advice: The ranks make different calls, or differ in their NCCL settings or versions.

- cause: Thunderbolt RDMA
  pattern: Changing queue pair to RTR failed|Couldn't allocate protection domain|No IPv4-mapped GID
  advice: Turn off Thunderbolt Bridge. If no protection domain can be allocated, reboot that Mac.

- cause: RDMA fabric
  pattern: NET/IB.*Got completion.*(error |status=)12\b|IBV_WC_RETRY_EXC_ERR
  symptom: gone
  advice: At the start, check NCCL_IB_GID_INDEX. In mid-run it usually means that a peer has died.

- cause: collective timeout
  pattern: collective operation timeout|Timed out waiting \d+ms for|(wait|barrier) timeout after|(?-i:Socket Timeout)|Barrier timed out|DEADLINE_EXCEEDED.*(barrier|GetKeyValue|RegisterTask)|Work\w*.*ran for \d+ milliseconds before timing out|failed to pass monitoredBarrier|timed out in monitoredBarrier|Caused GPU Timeout Error|CommandBufferCallbackErrorTimeout
  symptom: silent
  names: Ranks? (\d{1,9})[\d, ]* failed to pass monitoredBarrier
  advice: &timeout Some rank never made the call, or the network stalled. A --hang-timeout shorter than the framework's timeout records every rank's stack.

- cause: collective timeout
  pattern: watchdog got stuck for|Received a (global )?dump signal|Observed flight recorder dump signal
  symptom: told
  advice: *timeout

- cause: peer gone
  pattern: ^(?=.*(gloo|nccl|c10d|Dist\w+Error|TCPStore|socket\w+.|NET/)).*(Connection (closed|reset) by|Broken pipe)|^(RuntimeError. )?(Connection (closed|reset) by peer|Broken pipe)(?! \w)|Connection closed by (remote peer|peer \[)|remote process exited|successfully reached monitoredBarrier|Connection closed by localRank|ncclRemoteError|failed to recv, got 0 bytes|TCPStore server has shut down|Horovod has been shut down|HorovodInternalError|gloo::IoException|gloo/transport.*(Broken pipe|error)|\[ring\] (Too many|connection to a peer|Receiving from|Sending to)|MPI_ERR_PROC_FAILED|NCCL communicator was aborted|another task died|JAX distributed service detected fatal|Polled an error from coordination service|Collective ops is aborted|timeout caused pair closure
  symptom: gone
  advice: Its peer exited without an error message. Look at the last lines of the other ranks.

- cause: cannot connect
  pattern: client socket has (failed to connect|timed out)|socket(Start|Poll)Connect|connectFullMesh failed|Timed out initializing process group|waiting for clients|\[(ring|jaccl)\] Couldn't connect
  symptom: silent
  advice: Either the rank that it connects to never started, or a firewall blocks it. Try clusterdash doctor.

- cause: NCCL error
  pattern: unhandled system error|ncclSystemError|ncclInternalError|internal error - please report|ncclUnhandledCudaError|Dist(Backend|Network|Store)Error
  unsure: true
  vague: true
  advice: This only wraps the real error. Run again with NCCL_DEBUG=WARN, and read the WARN line.

- cause: missing program
  pattern: '^\S+: (line )?\d+: \S+: (command )?not found$'
  unsure: true
  advice: Install it on that host or in the image, or put it on PATH with --setup.

- cause: abort at exit
  pattern: terminate called without an active exception
  unsure: true
  vague: true
  advice: >-
    A native thread was still running when Python exited, so the training itself may be complete. With torch, end the
    script with dist.barrier() and dist.destroy_process_group().

- cause: segmentation fault
  signals: [SIGSEGV, SIGILL, SIGFPE]
  advice: Native code crashed in the call at the end of the stack. Check that compiled extensions match the framework's version.

- cause: killed from outside
  signals: [SIGKILL, SIGTERM, SIGHUP, SIGINT]
  advice: clusterdash did not send this signal, and the host shows no out-of-memory kill. It may have come from a scheduler, a memory watchdog or a person.
