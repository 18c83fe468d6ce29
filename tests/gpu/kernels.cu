// Kernels that take as many nanoseconds as they are told to, as the stand-in driver's do.

static __device__ unsigned long long now_ns() {
    unsigned long long ns;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
    return ns;
}

static __device__ void spin(unsigned long long ns) {
    for (unsigned long long start = now_ns(); now_ns() - start < ns;)
        continue;
}

__global__ void attention(unsigned long long ns) {
    spin(ns);
}
__global__ void feed_forward(unsigned long long ns) {
    spin(ns);
}
__global__ void sample(unsigned long long ns) {
    spin(ns);
}
