// Between the lanes of work items and the planes of their subgrids: multiplies by the two antennas'
// A-terms and by the cross-term's screen of the slab. Each thread owns one node of one
// subgrid or item, in all its planes or lanes.

struct ATermArguments {
    BatchLists batch;
    // Each plane's brightness matrix, row by row.
    float2 brightness[4][4];
    // The lane of each entry of a visibility matrix, or -1. Scalar A-terms do not use it.
    int lane_of[4];
    const float2* aterms;
    const float2* slab_screens;
    float2* item_images;
    float2* subgrid_images;
    // Nodes in all the subgrids, or in all the items: whichever are written.
    u64 nodes;
    u32 lanes;
    u32 planes;
    u32 jones_elements;
};

// A 2 x 2 matrix, row by row.
struct Matrix {
    float2 at[4];

    __device__ Matrix adjoint() const {
        return {{conj(at[0]), conj(at[2]), conj(at[1]), conj(at[3])}};
    }

    __device__ Matrix operator*(const Matrix& other) const {
        Matrix product = {};
#pragma unroll
        for (int e = 0; e < 8; e++)
            add_product(product.at[e % 4], at[(e & 2) + e / 4], other.at[e / 4 * 2 + (e & 1)]);
        return product;
    }
};

// Mirroring a row conjugates its samples.
__device__ inline float2 unmirrored(const Item& item, float2 value) {
    return item.mirrored ? conj(value) : value;
}

__device__ inline float2 element(const ATermArguments& arguments, u32 term, u32 index, u32 node) {
    return __ldg(arguments.aterms + (u64(term) * arguments.jones_elements + index) * NODE_COUNT +
                 node);
}

// What a prediction multiplies each plane by, if the A-terms are scalar or absent.
__device__ inline float2 scalar_gain(const ATermArguments& arguments, const Item& item, u32 node) {
    if (arguments.jones_elements == 0) return {1.0f, 0.0f};
    return unmirrored(item, element(arguments, item.aterms[0], 0, node) *
                                conj(element(arguments, item.aterms[1], 0, node)));
}

__device__ inline Matrix jones(const ATermArguments& arguments, u32 term, u32 node) {
    const auto at = [&](u32 index) { return element(arguments, term, index, node); };
    if (arguments.jones_elements == 2) return {{at(0), {}, {}, at(1)}};
    return {{at(0), at(1), at(2), at(3)}};
}

extern "C" __global__ void aterm_image(const __grid_constant__ ATermArguments arguments) {
    const u64 at = thread_number();
    if (at >= arguments.nodes) return;
    const u32 node = at % NODE_COUNT, number = at / NODE_COUNT;
    const Subgrid& subgrid = arguments.batch.subgrid(number);
    const u32 first = subgrid.first_item - arguments.batch.first_item;
    float2 sums[4] = {};
    for (u32 index = first; index < first + subgrid.items; index++) {
        const float2* lanes =
            arguments.item_images + u64(index) * arguments.lanes * NODE_COUNT + node;
        const Item& item = arguments.batch.item(index);
        if (arguments.jones_elements <= 1) {
            const float2 gain = conj(scalar_gain(arguments, item, node));
#pragma unroll
            for (u32 plane = 0; plane < 4; plane++) {
                if (plane < arguments.planes)
                    add_product(sums[plane], gain, __ldg(lanes + plane * NODE_COUNT));
            }
            continue;
        }
        Matrix seen = {};
#pragma unroll
        for (int e = 0; e < 4; e++) {
            if (arguments.lane_of[e] >= 0)
                seen.at[e] = unmirrored(item, __ldg(lanes + arguments.lane_of[e] * NODE_COUNT));
        }
        const Matrix sky = jones(arguments, item.aterms[0], node).adjoint() * seen *
                           jones(arguments, item.aterms[1], node);
#pragma unroll
        for (u32 plane = 0; plane < 4; plane++) {
            if (plane >= arguments.planes) break;
            float2 value = {};
            for (int e = 0; e < 4; e++)
                add_product(value, conj(arguments.brightness[plane][e]), sky.at[e]);
            sums[plane] = sums[plane] + unmirrored(item, value);
        }
    }
    const float2 screen = arguments.slab_screens[subgrid.slab * NODE_COUNT + node];
#pragma unroll
    for (u32 plane = 0; plane < 4; plane++) {
        if (plane < arguments.planes)
            arguments.subgrid_images[(u64(number) * arguments.planes + plane) * NODE_COUNT + node] =
                sums[plane] * screen;
    }
}

extern "C" __global__ void aterm_predict(const __grid_constant__ ATermArguments arguments) {
    const u64 at = thread_number();
    if (at >= arguments.nodes) return;
    const u32 node = at % NODE_COUNT, index = at / NODE_COUNT;
    const Item item = arguments.batch.item(index);
    const u64 number = item.subgrid - arguments.batch.first_subgrid;
    const float2 screen = conj(
        arguments.slab_screens[arguments.batch.subgrids[item.subgrid].slab * NODE_COUNT + node]);
    float2 planes[4] = {};
#pragma unroll
    for (u32 plane = 0; plane < 4; plane++) {
        if (plane < arguments.planes)
            planes[plane] =
                arguments.subgrid_images[(number * arguments.planes + plane) * NODE_COUNT + node] *
                screen;
    }
    float2* lanes = arguments.item_images + u64(index) * arguments.lanes * NODE_COUNT + node;
    if (arguments.jones_elements <= 1) {
        const float2 gain = scalar_gain(arguments, item, node);
#pragma unroll
        for (u32 plane = 0; plane < 4; plane++) {
            if (plane < arguments.planes) lanes[plane * NODE_COUNT] = planes[plane] * gain;
        }
        return;
    }
    Matrix sky = {};
#pragma unroll
    for (u32 plane = 0; plane < 4; plane++) {
        if (plane >= arguments.planes) break;
        for (int e = 0; e < 4; e++)
            add_product(sky.at[e], arguments.brightness[plane][e], unmirrored(item, planes[plane]));
    }
    const Matrix seen = jones(arguments, item.aterms[0], node) * sky *
                        jones(arguments, item.aterms[1], node).adjoint();
#pragma unroll
    for (int e = 0; e < 4; e++) {
        if (arguments.lane_of[e] >= 0)
            lanes[arguments.lane_of[e] * NODE_COUNT] = unmirrored(item, seen.at[e]);
    }
}
