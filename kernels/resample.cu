// Between the channels of a chunk that stays on the device and its compressed samples:
//
//     data:      samples = compress(data)
//     residual:  samples = compress(keep · data + sign · weight · expand(samples))
//     predict:   expanded = expand(samples)
//
// A warp owns one lane of one row, and has its channels in shared memory.

constexpr u32 PANEL_OUTPUTS = 16;

struct Grade {
    u32 length;
    u32 panels[2][2];
};
struct Panel {
    u32 first_input;
    u32 inputs;
    u32 first_output;
    u32 first_coefficients;
};

struct ResampleArguments {
    const Row* rows;
    const Grade* grades;
    const Panel* panels;
    const float* coefficients;
    const float2* data;
    const float* weights;
    float2* samples;
    // Null unless predicting.
    float2* expanded;
    u32 warps;
    u32 grade_count;
    u32 channels;
    u32 lanes;
    // Both zero for the data alone.
    float keep;
    float sign;
};

// Calls `take(float, sum)` for each panel's outputs. Each half of the warp takes every other input,
// and ends up with one part of the sums.
template <typename Take>
__device__ inline void apply_panels(const ResampleArguments& arguments, const u32 (&range)[2],
                                    const float2* input, u32 outputs, Take take) {
    const u32 half = threadIdx.x / PANEL_OUTPUTS, end = range[1];
    const uint4* panels = reinterpret_cast<const uint4*>(arguments.panels);
    uint4 next = __ldg(panels + range[0]);
    for (u32 index = range[0]; index < end; index++) {
        const Panel panel = {next.x, next.y, next.z, next.w};
        next = __ldg(panels + min(index + 1, end - 1));
        const float* coefficients =
            arguments.coefficients + panel.first_coefficients * PANEL_OUTPUTS + threadIdx.x;
        const float2* values = input + panel.first_input + half;
        float2 sum = {};
        // Most panels take one turn, in which all the loads overlap.
        constexpr u32 TURN = 16;
        for (u32 first = 0; first < panel.inputs; first += TURN) {
            float column[TURN / 2];
#pragma unroll
            for (u32 k = 0; k < TURN; k += 2) {
                if (first + k < panel.inputs)
                    column[k / 2] = __ldg(coefficients + (first + k) * PANEL_OUTPUTS);
            }
#pragma unroll
            for (u32 k = 0; k < TURN; k += 2) {
                if (first + k < panel.inputs) sum = sum + values[first + k] * column[k / 2];
            }
        }
        const float other = __shfl_xor_sync(ALL_LANES, half ? sum.x : sum.y, PANEL_OUTPUTS);
        const u32 output = panel.first_output + threadIdx.x % PANEL_OUTPUTS;
        if (output < outputs) take(2 * output + half, (half ? sum.y : sum.x) + other);
    }
}

extern "C" __global__ void resample(const __grid_constant__ ResampleArguments arguments) {
    extern __shared__ float2 all_channels[];
    const u32 warp = blockIdx.x * blockDim.y + threadIdx.y, count = arguments.channels;
    if (warp >= arguments.warps) return;
    float2* channels = all_channels + threadIdx.y * count;
    const Row& row = arguments.rows[warp / arguments.lanes];
    const u32 length = row.length;
    float2* samples = arguments.samples + u64(row.first_sample) * arguments.lanes +
                      warp % arguments.lanes * length;
    const bool own_grade =
        threadIdx.x < arguments.grade_count && arguments.grades[threadIdx.x].length == length;
    const Grade& grade = arguments.grades[__ffs(__ballot_sync(ALL_LANES, own_grade)) - 1];
    const bool has_knots = length < count, mixes = arguments.sign != 0.0f;

    if (has_knots && (mixes || arguments.expanded)) {
        apply_panels(arguments, grade.panels[1], samples, count,
                     [&](u32 at, float sum) { reinterpret_cast<float*>(channels)[at] = sum; });
        __syncwarp();
    }
    const float2* predicted = has_knots ? channels : samples;
    const u64 first = u64(warp) * count;
    float2* target = arguments.expanded ? arguments.expanded + first
                     : has_knots        ? channels
                                        : samples;
    // The stores may alias the loads, so these go first to overlap.
    constexpr u32 AT_ONCE = 4;
    for (u32 start = threadIdx.x; start < count; start += 32 * AT_ONCE) {
        float2 values[AT_ONCE];
#pragma unroll
        for (u32 i = 0; i < AT_ONCE; i++) {
            const u32 at = start + 32 * i;
            if (at >= count) continue;
            values[i] = arguments.expanded ? predicted[at] : __ldcs(arguments.data + first + at);
            if (!mixes) continue;
            const float weight = __ldcs(arguments.weights + first + at);
            const float2 sum =
                values[i] * arguments.keep + predicted[at] * (arguments.sign * weight);
            values[i] = weight > 0.0f ? sum : float2{};
        }
#pragma unroll
        for (u32 i = 0; i < AT_ONCE; i++) {
            if (start + 32 * i < count) target[start + 32 * i] = values[i];
        }
    }
    if (has_knots && !arguments.expanded) {
        for (u32 at = threadIdx.x; at < length; at += 32) samples[at] = {};
        __syncwarp();
        apply_panels(arguments, grade.panels[0], channels, length, [&](u32 at, float sum) {
            atomicAdd(reinterpret_cast<float*>(samples) + at, sum);
        });
    }
}
