// The plan's data as the kernels see it, and complex arithmetic. The host appends assertions that
// every struct here has the size and offsets of its Rust twin, which documents the fields.
// No CUDA header is included, since users may have none.

typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

constexpr float TAU = 6.283185307179586f;
constexpr u32 ALL_LANES = 0xffffffffu;
// NODES, the nodes along an axis of a subgrid, comes from the host.
constexpr u32 NODE_COUNT = NODES * NODES;

struct Row {
    double per_hz[3];
    u32 first_sample;
    u16 first_frequency;
    u16 length;
};
struct Run {
    u32 row;
    u16 frequency;
    u16 end;
};
struct Item {
    u32 first_run;
    u32 runs;
    u32 subgrid;
    u32 aterms[2];
    u32 mirrored;
};
struct Subgrid {
    double centre[3];
    u32 first_item;
    u32 items;
    u32 group;
    u32 slab;
    u32 offset[2];
};
struct Member {
    double w;
    u32 tile;
    u32 column;
};
struct Column {
    u32 origin[2];
    u32 target;
    u32 first_member;
    u32 members;
};

// Kernels number a batch's items and subgrids from its first; the lists number them within the chunk.
struct BatchLists {
    const Item* items;
    const Subgrid* subgrids;
    u32 first_item;
    u32 first_subgrid;

    __device__ const Item& item(u32 number) const { return items[first_item + number]; }
    __device__ const Subgrid& subgrid(u32 number) const { return subgrids[first_subgrid + number]; }
};

struct Curvature {
    double centre[2];
    double span[2];
    double tilt[2];
    double n_reference;
    double reference_radius_squared;
    double max_radius_squared;
    double continuation[2];

    __device__ double at(double xi, double eta) const {
        const double dl = xi * span[0], dm = eta * span[1];
        const double l = centre[0] + dl, m = centre[1] + dm;
        const double radius_squared = l * l + m * m;
        const double inside = fmin(radius_squared, max_radius_squared);
        const double beyond = radius_squared - inside;
        return (reference_radius_squared - inside) / (sqrt(1.0 - inside) + n_reference) +
               beyond * (continuation[0] + beyond * continuation[1]) + tilt[0] * dl + tilt[1] * dm;
    }
};

struct WKernel {
    u32 taps;
    float beta;
    float scale;
    float half_width;

    __device__ float weight(float w) const {
        const float z = w / half_width;
        const float quarter_square = beta * beta * (1.0f - z * z) / 4.0f;
        float sum = 1.0f;
#pragma unroll
        for (int k = 21; k > 0; k--) sum = 1.0f + sum * quarter_square * (1.0f / (k * k));
        return sum * scale;
    }

    __device__ float correction(double nu) const {
        const double pi = 3.141592653589793;
        const double frequency = fmin(fabs(2.0 * pi * half_width * nu), pi * taps / 4.0);
        const double root = sqrt(double(beta) * beta - frequency * frequency);
        return root / (double(scale) * taps * sinh(root));
    }
};

__device__ inline float2 operator+(float2 a, float2 b) { return {a.x + b.x, a.y + b.y}; }
__device__ inline float2 operator*(float2 a, float scale) { return {a.x * scale, a.y * scale}; }
__device__ inline float2 operator*(float2 a, float2 b) {
    return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};
}
__device__ inline float2 conj(float2 a) { return {a.x, -a.y}; }

// sum += a·b, in four fused operations.
__device__ inline void add_product(float2& sum, float2 a, float2 b) {
    sum.x = fmaf(a.x, b.x, fmaf(-a.y, b.y, sum.x));
    sum.y = fmaf(a.x, b.y, fmaf(a.y, b.x, sum.y));
}

// exp(i·radians) on the special function unit, for phases of a few turns at most.
__device__ inline float2 phasor(float radians) { return {__cosf(radians), __sinf(radians)}; }

// The vector forms of `red` came with CUDA 12.1.
#define HAS_VECTOR_RED \
    (__CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201)

__device__ inline void add_atomically(float2* target, float2 value) {
#if HAS_VECTOR_RED
    asm volatile("red.global.add.v2.f32 [%0], {%1, %2};" ::"l"(target), "f"(value.x), "f"(value.y));
#else
    atomicAdd(&target->x, value.x);
    atomicAdd(&target->y, value.y);
#endif
}

// `target` must be aligned to the pair.
__device__ inline void add_atomically(float2* target, const float2 (&pair)[2]) {
#if HAS_VECTOR_RED
    asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(target), "f"(pair[0].x),
                 "f"(pair[0].y), "f"(pair[1].x), "f"(pair[1].y));
#else
    for (int half = 0; half < 2; half++) add_atomically(target + half, pair[half]);
#endif
}

// The thread's number in a one-dimensional launch.
__device__ inline u64 thread_number() { return u64(blockIdx.x) * blockDim.x + threadIdx.x; }
