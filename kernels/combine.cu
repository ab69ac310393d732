// Turns the predicted samples of a chunk that stays on the device into the samples to image:
//
//     sample = keep · data + sign · weight · sample
//
// Each thread owns one sample.

struct CombineArguments {
    const float2* data;
    const float* weights;
    float2* samples;
    u64 count;
    float keep;
    float sign;
};

extern "C" __global__ void combine(const __grid_constant__ CombineArguments arguments) {
    const u64 at = thread_number();
    if (at >= arguments.count) return;
    const float weight = arguments.weights[at];
    const float2 value =
        arguments.data[at] * arguments.keep + arguments.samples[at] * (arguments.sign * weight);
    arguments.samples[at] = weight > 0.0f ? value : float2{};
}
