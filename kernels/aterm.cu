// Between the lanes of work items and the planes of their subgrids: multiplies by the two antennas'
// A-terms and by the cross-term's screen of the slab. Each thread owns one node of one image.

struct ATermArguments {
    const Item* items;
    const Subgrid* subgrids;
    const MixTerm* terms;
    const float2* aterms;
    const float2* slab_screens;
    float2* item_images;
    float2* subgrid_images;
    // Of the side that is written.
    u64 values;
    u32 term_count;
    u32 lanes;
    u32 planes;
    u32 jones_elements;
};

// What a prediction multiplies a plane by, on its way to a lane.
__device__ inline float2 gain(const ATermArguments& arguments, const Item& item, const MixTerm& term, u32 node) {
    const auto element = [&](int antenna, u32 index) {
        return __ldg(arguments.aterms + (u64(item.aterms[antenna]) * arguments.jones_elements + index) * NODE_COUNT + node);
    };
    const float2 product = term.coefficient * element(0, term.p_element) * conj(element(1, term.q_element));
    return item.mirrored ? conj(product) : product;
}

extern "C" __global__ void aterm_image(const __grid_constant__ ATermArguments arguments) {
    const u64 at = thread_number();
    if (at >= arguments.values) return;
    const u32 node = at % NODE_COUNT, image = at / NODE_COUNT, plane = image % arguments.planes;
    const Subgrid& subgrid = arguments.subgrids[image / arguments.planes];
    float2 sum = {};
    for (u32 index = subgrid.first_item; index < subgrid.first_item + subgrid.items; index++) {
        const float2* lanes = arguments.item_images + u64(index) * arguments.lanes * NODE_COUNT + node;
        if (arguments.jones_elements == 0) {
            sum = sum + lanes[plane * NODE_COUNT];
            continue;
        }
        const Item item = arguments.items[index];
        const u32 per_plane = arguments.term_count / arguments.planes;
        for (u32 t = plane * per_plane; t < (plane + 1) * per_plane; t++) {
            const MixTerm term = arguments.terms[t];
            add_product(sum, conj(gain(arguments, item, term, node)), lanes[term.lane * NODE_COUNT]);
        }
    }
    arguments.subgrid_images[at] = sum * arguments.slab_screens[subgrid.slab * NODE_COUNT + node];
}

extern "C" __global__ void aterm_predict(const __grid_constant__ ATermArguments arguments) {
    const u64 at = thread_number();
    if (at >= arguments.values) return;
    const u32 node = at % NODE_COUNT, image = at / NODE_COUNT, lane = image % arguments.lanes;
    const Item item = arguments.items[image / arguments.lanes];
    const float2* planes = arguments.subgrid_images + u64(item.subgrid) * arguments.planes * NODE_COUNT + node;
    float2 sum = {};
    if (arguments.jones_elements == 0) {
        sum = planes[lane * NODE_COUNT];
    } else {
        for (u32 t = 0; t < arguments.term_count; t++) {
            const MixTerm term = arguments.terms[t];
            if (term.lane == lane) add_product(sum, gain(arguments, item, term, node), planes[term.plane * NODE_COUNT]);
        }
    }
    const u32 slab = arguments.subgrids[item.subgrid].slab;
    arguments.item_images[at] = sum * conj(arguments.slab_screens[slab * NODE_COUNT + node]);
}
