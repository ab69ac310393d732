// What the gridder and the degridder share: finding the samples of a work item.

// Warps that share a multiprocessor: as many as its 64K registers hold without spilling.
constexpr u32 RESIDENT_WARPS = BLOCK < 32 ? 16 : 8;

struct GridderArguments {
    const Row* rows;
    const Run* runs;
    const double* frequencies;
    BatchLists batch;
    const float* positions;
    const float* curvatures;
    const float2* term_factors;
    float2* samples;
    float2* images;
    double per_slab;
    double phase_slopes[3];
    WKernel w_kernel;
    u32 lanes;
    u32 terms;
    u32 accumulate;
};

// A sample's place relative to the centre of its box.
struct alignas(16) Offset {
    float cells[2];
    // In slab thicknesses.
    float w;
    // Radians at the image's centre.
    float phase;
};

// One lane of one item, and one square of its nodes: the work of one warp, which is one block.
struct Work {
    const GridderArguments& arguments;
    const Run* runs;
    const Subgrid* subgrid;
    u32 run_count, samples, lane;
    // The first node of the square along each axis.
    u32 corner[2];
    // The square's first value, in the item's image and in a table of all nodes.
    float2* image;
    u32 first_node;

    __device__ explicit Work(const GridderArguments& arguments) : arguments(arguments) {
        const u32 part = blockIdx.x % (PARTS * PARTS), image_number = blockIdx.x / (PARTS * PARTS);
        const Item& item = arguments.batch.item(image_number / arguments.lanes);
        runs = arguments.runs + item.first_run;
        subgrid = arguments.batch.subgrids + item.subgrid;
        run_count = item.runs;
        samples = runs[run_count - 1].end;
        lane = image_number % arguments.lanes;
        corner[0] = part / PARTS * BLOCK;
        corner[1] = part % PARTS * BLOCK;
        first_node = corner[0] * NODES + corner[1];
        image = arguments.images + u64(image_number) * NODE_COUNT + first_node;
    }

    // Finds the runs of COUNT samples by bisection, all at once so that the loads overlap.
    template <u32 COUNT>
    __device__ void find_runs(const u32 (&sample)[COUNT], u32 (&run)[COUNT]) const {
#pragma unroll
        for (u32 i = 0; i < COUNT; i++) run[i] = 0;
        for (u32 step = 1u << (31 - __clz(run_count)); step > 0; step /= 2) {
#pragma unroll
            for (u32 i = 0; i < COUNT; i++) {
                if (__ldg(&runs[min(run[i] + step, run_count) - 1].end) <= sample[i])
                    run[i] += step;
            }
        }
    }

    // Gives a sample's offset and its address in the chunk.
    __device__ float2* locate(u32 sample, u32 run, Offset& offset) const {
        const u32 row_number = __ldg(&runs[run].row);
        const u32 before = run > 0 ? __ldg(&runs[run - 1].end) : 0;
        const u32 frequency = __ldg(&runs[run].frequency) + sample - before;
        // Two wide loads fetch the whole row.
        const double2* halves = reinterpret_cast<const double2*>(arguments.rows + row_number);
        const double2 uv = __ldg(halves), rest = __ldg(halves + 1);
        const u32 first_sample = __double2loint(rest.y), sizes = __double2hiint(rest.y);
        const u32 first_frequency = sizes & 0xffff, length = sizes >> 16;
        const double hz = __ldg(arguments.frequencies + frequency);
        const double u = uv.x * hz, v = uv.y * hz, w = rest.x * hz;
        offset.cells[0] = u - __ldg(&subgrid->centre[0]);
        offset.cells[1] = v - __ldg(&subgrid->centre[1]);
        offset.w = (w - __ldg(&subgrid->centre[2])) * arguments.per_slab;
        const double* slopes = arguments.phase_slopes;
        const double turns = u * slopes[0] + v * slopes[1] + w * slopes[2];
        offset.phase = TAU * float(turns - rint(turns));
        return arguments.samples + u64(first_sample) * arguments.lanes +
               (lane * length + frequency - first_frequency);
    }

    // On the whole sky: the sample's weight on this item's w plane.
    __device__ float plane_weight(const Offset& offset) const {
        const WKernel& kernel = arguments.w_kernel;
        return kernel.weight(offset.w * (2.0f * kernel.half_width / kernel.taps));
    }
};

// One node along one axis, in radians.
struct Node {
    float position, curvature;

    __device__ void load(const Work& work, int axis, u32 node, float sign) {
        position = sign * TAU * work.arguments.positions[axis * NODES + work.corner[axis] + node];
        curvature = sign * TAU * work.arguments.curvatures[axis * NODES + work.corner[axis] + node];
    }

    // The phase of the image's centre goes with axis 0.
    __device__ float2 phasor_of(const Offset& offset, int axis) const {
        const float curved =
            axis == 0 ? fmaf(offset.w, curvature, offset.phase) : offset.w * curvature;
        return phasor(fmaf(offset.cells[axis], position, curved));
    }
};
