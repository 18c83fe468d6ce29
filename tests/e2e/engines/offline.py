"""Settings that keep the engines on the CPU, and from reporting usage or fetching anything."""

SETTINGS = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this keeps Ray on loopback
    "RAY_USAGE_STATS_ENABLED": "0",
    "SGLANG_HOST_IP": "127.0.0.1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",  # or each rank wants a NUMA node
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_TARGET_DEVICE": "cpu",
    "VLLM_WORKER_MULTIPROC_METHOD": "fork",
}
