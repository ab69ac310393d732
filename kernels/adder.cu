// Between a subgrid's nodes and the cells of its leaf. The adder computes
//
//     cells += E_u · image · E_vᵀ
//
// and the splitter is its adjoint. Both are two products on tensor cores. A warp owns eight rows of
// the result. The sums of its first product are already laid out as the left matrix of the second.

struct AdderArguments {
    BatchLists batch;
    const u32* leaf_slots;
    // For u and v: the matrix of each slab, as [output, input], times MATRIX_SCALE, in split halves.
    const uint4* matrices[2];
    float2* images;
    float2* leaves;
    u32 first_group;
    u32 warps;
    u32 planes;
    u32 leaf_size;
};

// A sum of products in which the tensor cores' truncation does not build up. Rounding errors in cells
// are magnified when the taper is divided out, so the large parts are added as ordinary floats.
struct Total {
    float2 large[2] = {};
    Sum small = {};

    __device__ void add(const Left& left, const Right& right) {
        Sum product = {};
        multiply_add(product, left.high, right.high);
        multiply_add(small, left.low, right.high);
        multiply_add(small, left.high, right.low);
        for (int half = 0; half < 2; half++) large[half] = large[half] + product[half];
    }

    __device__ float2 operator[](int half) const { return large[half] + small[half]; }
};

// The rows of one subgrid plane that a warp owns.
template <u32 INPUTS, u32 OUTPUTS>
struct Strip {
    u32 group, member, first_row;
    const uint4* matrices[2];
    float2* image;
    float2* cells;

    __device__ explicit Strip(const AdderArguments& arguments)
        : group(threadIdx.x % 32 / 4), member(threadIdx.x % 4) {
        const u32 warp = thread_number() / 32, image_number = warp / (OUTPUTS / 8);
        const Subgrid& subgrid = arguments.batch.subgrid(image_number / arguments.planes);
        first_row = warp % (OUTPUTS / 8) * 8;
        for (int axis = 0; axis < 2; axis++)
            matrices[axis] = arguments.matrices[axis] + subgrid.slab * (INPUTS * OUTPUTS / 2);
        image = arguments.images + u64(image_number) * NODE_COUNT;
        const u64 leaf =
            u64(arguments.leaf_slots[subgrid.group - arguments.first_group]) * arguments.planes +
            image_number % arguments.planes;
        cells = arguments.leaves +
                (leaf * arguments.leaf_size + subgrid.offset[0]) * arguments.leaf_size +
                subgrid.offset[1];
    }

    // The thread's two entries in the square of a matrix that begins at `output` and `input`.
    // Outside the matrix they are zero.
    __device__ Right entries(int axis, u32 output, u32 input) const {
        const u32 row = output + group;
        const uint4 halves =
            row < OUTPUTS ? __ldg(matrices[axis] + (row * INPUTS + input) / 2 + member) : uint4{};
        return {{halves.x, halves.z}, {halves.y, halves.w}};
    }

    // Calls `write(row, column, pair)` for the thread's share of the result, in squares that begin
    // `lead` columns before it does.
    template <typename Write>
    __device__ void transform(const float2* input, u32 stride, int lead, Write write) const {
        constexpr u32 DEPTH = INPUTS / 8;
        // Rows of E_u as a left matrix: (re, -im) and (im, re) from (re, im).
        Left along_u[DEPTH];
#pragma unroll
        for (u32 k = 0; k < DEPTH; k++) {
            const Right row = entries(0, first_row, 8 * k);
            for (int half = 0; half < 2; half++) {
                along_u[k].high[2 * half] = row.high[half] ^ 0x80000000u;
                along_u[k].low[2 * half] = row.low[half] ^ 0x80000000u;
                along_u[k].high[2 * half + 1] = __byte_perm(row.high[half], 0, 0x1032);
                along_u[k].low[2 * half + 1] = __byte_perm(row.low[half], 0, 0x1032);
            }
        }
        float2 half_way[DEPTH][2];
        float largest = 0.0f;
#pragma unroll
        for (u32 j = 0; j < DEPTH; j++) {
            float2 values[DEPTH][2];
            float largest_input = 0.0f;
#pragma unroll
            for (u32 at = 0; at < 2 * DEPTH; at++) {
                values[at / 2][at % 2] =
                    __ldg(input + (at / 2 * 8 + 2 * member + at % 2) * stride + 8 * j + group);
                largest_input = largest_part(largest_input, values[at / 2][at % 2]);
            }
            const Scale scale(largest_input);
            Total total;
#pragma unroll
            for (u32 k = 0; k < DEPTH; k++) {
                Right right;
                for (int half = 0; half < 2; half++) set(right, half, values[k][half] * scale.up);
                total.add(along_u[k], right);
            }
            for (int half = 0; half < 2; half++) {
                half_way[j][half] = total[half] * (1.0f / MATRIX_SCALE) * scale.down;
                largest = largest_part(largest, half_way[j][half]);
            }
        }

        const Scale scale(largest);
        Left rows[DEPTH];
#pragma unroll
        for (u32 at = 0; at < 2 * DEPTH; at++)
            set(rows[at / 2], at % 2, half_way[at / 2][at % 2] * scale.up);
#pragma unroll 2
        for (int column = -lead; column < int(OUTPUTS); column += 8) {
            Total total;
#pragma unroll
            for (u32 k = 0; k < DEPTH; k++) total.add(rows[k], entries(1, column, 8 * k));
            const float2 pair[2] = {total[0] * (1.0f / MATRIX_SCALE) * scale.down,
                                    total[1] * (1.0f / MATRIX_SCALE) * scale.down};
            const int first = column + 2 * member;
            if (first >= -1 && first < int(OUTPUTS)) write(first_row + group, first, pair);
        }
    }
};

extern "C" __global__ void __launch_bounds__(128)
    adder(const __grid_constant__ AdderArguments arguments) {
    if (thread_number() / 32 >= arguments.warps) return;
    const Strip<NODES, CELLS> strip(arguments);
    // Atomic additions are the limit here, and aligned ones touch half as many sectors.
    const int lead = u64(strip.cells) / sizeof(float2) % 4;
    strip.transform(strip.image, NODES, lead, [&](u32 row, int column, const float2(&pair)[2]) {
        add_atomically(strip.cells + row * arguments.leaf_size + column, pair);
    });
}

extern "C" __global__ void __launch_bounds__(128)
    splitter(const __grid_constant__ AdderArguments arguments) {
    if (thread_number() / 32 >= arguments.warps) return;
    const Strip<CELLS, NODES> strip(arguments);
    strip.transform(strip.cells, arguments.leaf_size, 0,
                    [&](u32 row, int column, const float2(&pair)[2]) {
                        *reinterpret_cast<float4*>(strip.image + row * NODES + column) = {
                            pair[0].x, pair[0].y, pair[1].x, pair[1].y};
                    });
}
