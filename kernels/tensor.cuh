// Complex matrix products on tensor cores, to single-precision accuracy.
//
// One 16 x 8 x 16 real product serves as an 8 x 8 x 8 complex one. Along k, real and imaginary parts
// alternate, so each fragment register is one complex number. Rows 0-7 of the left matrix hold
// (re, -im) and give real parts; rows 8-15 hold (im, re) and give imaginary parts. Each value is
// split into a high and a low half, and three of the four products of halves are summed.
//
// Thread (group = lane / 4, member = lane % 4) holds row `group` of the left matrix and column
// `group` of the right one, each at two values of k that belong to `member`. It gets row `group`
// of the result at columns 2·member and 2·member + 1.

// A warp takes a square of BLOCK nodes, which the host chooses. Larger subgrids have several.
constexpr u32 TILES = BLOCK / 8;
constexpr u32 PARTS = NODES / BLOCK;

struct Left {
    u32 high[4];
    u32 low[4];
};
struct Right {
    u32 high[2];
    u32 low[2];
};
struct Sum {
    float re[2];
    float im[2];
    __device__ float2 operator[](int column) const { return {re[column], im[column]}; }
};

__device__ inline u32 pack_halves(float first, float second) {
    u32 packed;
#if __CUDA_ARCH__ >= 800 && !TURING_STEP
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(packed) : "f"(first), "f"(second));
#else
    asm("{ .reg .f16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b}; }"
        : "=r"(packed)
        : "f"(first), "f"(second));
#endif
    return packed;
}

// What is left of `value` after its halves in `packed`.
__device__ inline float2 remainder(float2 value, u32 packed) {
    float2 high;
    asm("{ .reg .f16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b; }"
        : "=f"(high.x), "=f"(high.y)
        : "r"(packed));
    return {value.x - high.x, value.y - high.y};
}

__device__ inline u32 multiply_halves(u32 a, u32 b) {
    u32 product;
    asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(product) : "r"(a), "r"(b));
    return product;
}

__device__ inline void set(Left& left, int k, float2 value) {
    left.high[2 * k] = pack_halves(value.x, -value.y);
    left.high[2 * k + 1] = pack_halves(value.y, value.x);
    const float2 low = remainder({value.y, value.x}, left.high[2 * k + 1]);
    left.low[2 * k] = pack_halves(low.y, -low.x);
    left.low[2 * k + 1] = pack_halves(low.x, low.y);
}

__device__ inline void set(Right& right, int k, float2 value) {
    right.high[k] = pack_halves(value.x, value.y);
    const float2 low = remainder(value, right.high[k]);
    right.low[k] = pack_halves(low.x, low.y);
}

// The one step that differs between generations: compute capability 7.5 has only half the depth.
__device__ inline void multiply_add(Sum& sum, const u32 (&a)[4], const u32 (&b)[2]) {
#if __CUDA_ARCH__ >= 800 && !TURING_STEP
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sum.re[0]), "+f"(sum.re[1]), "+f"(sum.im[0]), "+f"(sum.im[1])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#else
#pragma unroll
    for (int k = 0; k < 2; k++) {
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
            "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
            : "+f"(sum.re[0]), "+f"(sum.re[1]), "+f"(sum.im[0]), "+f"(sum.im[1])
            : "r"(a[2 * k]), "r"(a[2 * k + 1]), "r"(b[k]));
    }
#endif
}

template <u32 COUNT>
__device__ inline void multiply_add(Sum (&sums)[COUNT], const Left& left,
                                    const Right (&right)[COUNT]) {
#pragma unroll
    for (u32 j = 0; j < COUNT; j++) multiply_add(sums[j], left.low, right[j].high);
#pragma unroll
    for (u32 j = 0; j < COUNT; j++) multiply_add(sums[j], left.high, right[j].low);
#pragma unroll
    for (u32 j = 0; j < COUNT; j++) multiply_add(sums[j], left.high, right[j].high);
}

// Halves have little range, so a warp scales its values by a power of two.
struct Scale {
    float up;
    float down;

    // Brings the largest `magnitude` in the warp to between 2^10 and 2^11.
    __device__ explicit Scale(float magnitude) {
#pragma unroll
        for (int step = 16; step > 0; step /= 2) {
            magnitude = fmaxf(magnitude, __shfl_xor_sync(ALL_LANES, magnitude, step));
        }
        const u32 exponent = max(__float_as_uint(magnitude) >> 23, 11u) - 10;
        down = __uint_as_float(exponent << 23);
        up = __uint_as_float((254 - exponent) << 23);
    }
};

__device__ inline float largest_part(float so_far, float2 value) {
    return fmaxf(so_far, fmaxf(fabsf(value.x), fabsf(value.y)));
}
