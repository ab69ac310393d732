// Sums the samples of a work item at the subgrid's nodes:
//
//     image[x, y] = Σ_j factor_j[x, y] · Σ_k (V_k · w_k^j · a_k[x]) · b_k[y]
//
// A warp stages some samples in shared memory, and multiplies eight at a time along k. Each thread
// computes just the phasors that it holds: those of two samples, at nodes group + 8i of both axes.
// With PAIRED_TERMS the small second term rides along in high halves; otherwise each term is a pass.

// Tensor cores truncate their sums, so after this many samples the sums move to ordinary floats.
constexpr u32 STAGED = 256;

struct Staged {
    Offset offsets[STAGED];
    float2 values[STAGED];
};

// Stages samples from `first` on, with zeros after the item's last. Returns this thread's largest.
__device__ inline float stage_samples(const Work& work, u32 first, Staged& staged) {
    constexpr u32 AT_ONCE = 4;
    float largest = 0.0f;
    for (u32 done = 0; done < STAGED && first + done < work.samples; done += 32 * AT_ONCE) {
        u32 sample[AT_ONCE], run[AT_ONCE];
        Offset offsets[AT_ONCE];
        float2 values[AT_ONCE];
#pragma unroll
        for (u32 i = 0; i < AT_ONCE; i++)
            sample[i] = min(first + done + 32 * i + threadIdx.x, work.samples - 1);
        work.find_runs(sample, run);
#pragma unroll
        for (u32 i = 0; i < AT_ONCE; i++)
            values[i] = __ldg(work.locate(sample[i], run[i], offsets[i]));
#pragma unroll
        for (u32 i = 0; i < AT_ONCE; i++) {
            const u32 at = done + 32 * i + threadIdx.x;
            if (work.arguments.w_kernel.taps) values[i] = values[i] * work.plane_weight(offsets[i]);
            offsets[i].phase = -offsets[i].phase;
            staged.offsets[at] = offsets[i];
            staged.values[at] = first + at < work.samples ? values[i] : float2{0.0f, 0.0f};
            largest = largest_part(largest, values[i]);
        }
    }
    return largest;
}

extern "C" __global__ void __launch_bounds__(32, RESIDENT_WARPS)
    gridder(const __grid_constant__ GridderArguments arguments) {
    __shared__ Staged staged;
    const Work work(arguments);
    const u32 group = threadIdx.x / 4, member = threadIdx.x % 4;
    Node xs[TILES], ys[TILES];
#pragma unroll
    for (u32 i = 0; i < TILES; i++) {
        xs[i].load(work, 0, 8 * i + group, -1.0f);
        ys[i].load(work, 1, 8 * i + group, -1.0f);
    }

    for (u32 first = 0; first < work.samples; first += STAGED) {
        const u32 count = min(STAGED, work.samples - first);
        __syncwarp();
        const Scale scale(stage_samples(work, first, staged));
        for (u32 term = 0; term < (PAIRED_TERMS ? 1 : arguments.terms); term++) {
            __syncwarp();
            for (u32 at = threadIdx.x; at < count; at += 32) {
                staged.values[at] =
                    staged.values[at] * (term == 0 ? scale.up : staged.offsets[at].w);
            }
            __syncwarp();

            Sum sums[TILES][TILES] = {}, second_sums[TILES][TILES] = {};
            for (u32 at = 2 * member; at < count + 2 * member; at += 8) {
                const Offset offsets[2] = {staged.offsets[at], staged.offsets[at + 1]};
                const float2 values[2] = {staged.values[at], staged.values[at + 1]};
                const u32 w[2] = {pack_halves(offsets[0].w, offsets[0].w),
                                  pack_halves(offsets[1].w, offsets[1].w)};
                Right b[TILES];
#pragma unroll
                for (u32 j = 0; j < TILES; j++) {
                    for (int k = 0; k < 2; k++) set(b[j], k, ys[j].phasor_of(offsets[k], 1));
                }
#pragma unroll
                for (u32 i = 0; i < TILES; i++) {
                    Left a;
                    for (int k = 0; k < 2; k++)
                        set(a, k, values[k] * xs[i].phasor_of(offsets[k], 0));
                    multiply_add(sums[i], a, b);
                    if (PAIRED_TERMS) {
                        u32 weighted[4];
                        for (int r = 0; r < 4; r++)
                            weighted[r] = multiply_halves(a.high[r], w[r / 2]);
                        for (u32 j = 0; j < TILES; j++)
                            multiply_add(second_sums[i][j], weighted, b[j].high);
                    }
                }
            }

            const float2* factors =
                arguments.term_factors + (PAIRED_TERMS ? 1 : term) * NODE_COUNT + work.first_node;
#pragma unroll
            for (u32 tile = 0; tile < TILES * TILES; tile++) {
                const u32 i = tile / TILES, j = tile % TILES,
                          node = (8 * i + group) * NODES + 8 * j + 2 * member;
                float2 pair[2] = {sums[i][j][0], sums[i][j][1]};
                for (int column = 0; column < 2; column++) {
                    if (PAIRED_TERMS)
                        add_product(pair[column], second_sums[i][j][column],
                                    __ldg(factors + node + column));
                    else if (term > 0)
                        pair[column] = pair[column] * __ldg(factors + node + column);
                }
                float4& target = *reinterpret_cast<float4*>(work.image + node);
                const float4 old = first > 0 || term > 0 ? target : float4{};
                target = {fmaf(pair[0].x, scale.down, old.x), fmaf(pair[0].y, scale.down, old.y),
                          fmaf(pair[1].x, scale.down, old.z), fmaf(pair[1].y, scale.down, old.w)};
            }
        }
    }
}
