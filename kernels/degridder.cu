// Evaluates a subgrid at the samples of a work item. It is the gridder's adjoint:
//
//     V_k = Σ_j w_k^j · Σ_x conj(a_k[x]) · Σ_y conj(b_k[y]) · conj(factor_j[x, y]) · image[x, y]
//
// The image stays in registers as the right matrix. A warp takes 32 samples in four steps of eight;
// the four threads of a group share one sample, each with nodes 8i + 2·member and the next.
// With PAIRED_TERMS the small second term rides along in high halves; otherwise each term is a pass.

// A sample that one thread has found, and will write.
struct Found {
    Offset offset;
    float2* address;

    __device__ Found(const Work& work, u32 wanted) {
        const u32 sample[1] = {min(wanted, work.samples - 1)};
        u32 run[1];
        work.find_runs(sample, run);
        address = work.locate(sample[0], run[0], offset);
    }
};

__device__ inline float2 exchange(float2 value, int with) {
    return {__shfl_xor_sync(ALL_LANES, value.x, with), __shfl_xor_sync(ALL_LANES, value.y, with)};
}

// Sums each of four values over a group, and gives the sum of value i to member i.
__device__ inline float2 sum_over_group(const float2 (&values)[4], u32 member) {
    const bool odd = member & 1, upper = member & 2;
    const float2 low = (odd ? values[1] : values[0]) + exchange(odd ? values[0] : values[1], 1);
    const float2 high = (odd ? values[3] : values[2]) + exchange(odd ? values[2] : values[3], 1);
    return (upper ? high : low) + exchange(upper ? low : high, 2);
}

extern "C" __global__ void __launch_bounds__(32, RESIDENT_WARPS)
    degridder(const __grid_constant__ GridderArguments arguments) {
    const Work work(arguments);
    const u32 group = threadIdx.x / 4, member = threadIdx.x % 4, own = 8 * member + group;
    Node xs[TILES][2], ys[TILES][2];
#pragma unroll
    for (u32 i = 0; i < 2 * TILES; i++) {
        xs[i / 2][i % 2].load(work, 0, 8 * (i / 2) + 2 * member + i % 2, 1.0f);
        ys[i / 2][i % 2].load(work, 1, 8 * (i / 2) + 2 * member + i % 2, 1.0f);
    }
    // Value k of the thread's share of the image, at y in tile i and x in tile j.
    const auto node = [&](u32 i, u32 j, int k) {
        return (8 * j + group) * NODES + 8 * i + 2 * member + k;
    };

    for (u32 term = 0; term < (PAIRED_TERMS ? 1 : arguments.terms); term++) {
        const float2* factors =
            arguments.term_factors + (PAIRED_TERMS ? 1 : term) * NODE_COUNT + work.first_node;
        float2 values[TILES][TILES][2];
        float largest = 0.0f;
#pragma unroll
        for (u32 at = 0; at < 2 * TILES * TILES; at++) {
            const u32 i = at / 2 / TILES, j = at / 2 % TILES, k = at % 2;
            values[i][j][k] = __ldg(work.image + node(i, j, k));
            if (term > 0) values[i][j][k] = values[i][j][k] * conj(__ldg(factors + node(i, j, k)));
            largest = largest_part(largest, values[i][j][k]);
        }
        Found next(work, own);
        const Scale scale(largest);
        Right image[TILES][TILES];
        u32 second_image[TILES][TILES][2];
#pragma unroll
        for (u32 at = 0; at < 2 * TILES * TILES; at++) {
            const u32 i = at / 2 / TILES, j = at / 2 % TILES, k = at % 2;
            const float2 value = values[i][j][k] * scale.up;
            set(image[i][j], k, value);
            if (PAIRED_TERMS) {
                const float2 second = value * conj(__ldg(factors + node(i, j, k)));
                second_image[i][j][k] = pack_halves(second.x, second.y);
            }
        }

        for (u32 first = 0; first < work.samples; first += 32) {
            const Found found = next;
            // Fetched a turn early, so that the loads hide behind the products.
            if (first + 32 < work.samples) next = Found(work, first + 32 + own);
            float2 shares[4] = {};
#pragma unroll
            for (u32 step = 0; step < 4; step++) {
                if (first + 8 * step >= work.samples) break;
                const auto shared = [&](float value) {
                    return __shfl_sync(ALL_LANES, value, step, 4);
                };
                const Offset& mine = found.offset;
                const Offset offset = {{shared(mine.cells[0]), shared(mine.cells[1])},
                                       shared(mine.w),
                                       shared(mine.phase)};
                const u32 w = pack_halves(offset.w, offset.w);
                Sum sums[TILES] = {};
#pragma unroll
                for (u32 i = 0; i < TILES; i++) {
                    Left b;
                    for (int k = 0; k < 2; k++) set(b, k, ys[i][k].phasor_of(offset, 1));
                    if (PAIRED_TERMS) {
                        u32 weighted[4];
                        for (int r = 0; r < 4; r++) weighted[r] = multiply_halves(b.high[r], w);
                        for (u32 j = 0; j < TILES; j++)
                            multiply_add(sums[j], weighted, second_image[i][j]);
                    }
                    multiply_add(sums, b, image[i]);
                }
#pragma unroll
                for (u32 j = 0; j < TILES; j++) {
                    for (int k = 0; k < 2; k++)
                        add_product(shares[step], sums[j][k], xs[j][k].phasor_of(offset, 0));
                }
            }
            float weight = scale.down;
            for (u32 power = 0; power < term; power++) weight *= found.offset.w;
            if (arguments.w_kernel.taps) weight *= work.plane_weight(found.offset);
            const float2 value = sum_over_group(shares, member) * weight;
            if (first + own < work.samples) {
                if (arguments.accumulate)
                    add_atomically(found.address, value);
                else
                    *found.address = value;
            }
        }
    }
}
