// The steps around cuFFT between the grid, transformed along v, and a band of image rows. Two real
// image rows travel along u as one complex line. Imaging runs
//
//     entangle -> FFT -> extract_rows
//
// and predicting runs insert_rows and disentangle. The first and last of these turn the grid's
// columns into lines, through a square of shared memory for each block.

struct GridFftArguments {
    // One plane.
    float2* grid;
    float2* lines;
    // The band's rows.
    float* pixels;
    const float* corrections[2];
    const uint2* visible;
    // Raised to the number of rows from the first that has a pixel that is not finite.
    u32* faulty_rows;
    u32 grid_size[2];
    u32 image_size[2];
    u32 first_row;
    u32 rows;
    float scale;
};

// A block of SQUARE x SQUARE_STEP threads turns SQUARE grid rows by SQUARE image rows.
constexpr u32 SQUARE = 32;
constexpr u32 SQUARE_STEP = 8;

// Where a pixel lies in its periodic line.
__device__ inline u32 place_of(const GridFftArguments& arguments, int axis, u32 pixel) {
    const u32 centre = arguments.image_size[axis] / 2;
    return pixel >= centre ? pixel - centre : pixel + arguments.grid_size[axis] - centre;
}

// Calls `visit(square's entry, grid's cell)` for the thread's share of the block's square.
template <typename Visit>
__device__ inline void visit_square(const GridFftArguments& arguments,
                                    float2 (&square)[SQUARE][SQUARE + 1], Visit visit) {
    const u32 row = blockIdx.x * SQUARE + threadIdx.x;
    for (u32 i = threadIdx.y; i < SQUARE; i += SQUARE_STEP) {
        const u32 u = blockIdx.y * SQUARE + i;
        if (row >= arguments.rows || u > arguments.grid_size[0] / 2) continue;
        visit(square[i][threadIdx.x],
              arguments.grid[u64(u) * arguments.grid_size[1] +
                             place_of(arguments, 1, arguments.first_row + row)]);
    }
}

// Calls `visit(pair in the square, line at u, line at -u)` for the thread's share.
template <typename Visit>
__device__ inline void visit_lines(const GridFftArguments& arguments, Visit visit) {
    const u32 u = blockIdx.y * SQUARE + threadIdx.x, length = arguments.grid_size[0];
    for (u32 pair = threadIdx.y; pair < SQUARE / 2; pair += SQUARE_STEP) {
        const u32 row = blockIdx.x * SQUARE + 2 * pair;
        if (row >= arguments.rows || u > length / 2) continue;
        float2* line = arguments.lines + u64(row / 2) * length;
        visit(2 * pair, row + 1 < arguments.rows, line[u], line[u == 0 ? 0 : length - u]);
    }
}

extern "C" __global__ void entangle(const __grid_constant__ GridFftArguments arguments) {
    __shared__ float2 square[SQUARE][SQUARE + 1];
    visit_square(arguments, square, [](float2& entry, const float2& cell) { entry = cell; });
    __syncthreads();
    visit_lines(arguments, [&](u32 first, bool has_second, float2& ahead, float2& behind) {
        const float2 a = square[threadIdx.x][first],
                     b = has_second ? square[threadIdx.x][first + 1] : float2{};
        if (&ahead == &behind) {
            ahead = {2.0f * a.x, 2.0f * b.x};
        } else {
            ahead = {a.x - b.y, a.y + b.x};
            behind = {a.x + b.y, b.x - a.y};
        }
    });
}

extern "C" __global__ void disentangle(const __grid_constant__ GridFftArguments arguments) {
    __shared__ float2 square[SQUARE][SQUARE + 1];
    visit_lines(arguments, [&](u32 first, bool, float2 ahead, float2 behind) {
        square[threadIdx.x][first] = {ahead.x + behind.x, ahead.y - behind.y};
        square[threadIdx.x][first + 1] = {ahead.y + behind.y, behind.x - ahead.x};
    });
    __syncthreads();
    visit_square(arguments, square, [](const float2& entry, float2& cell) { cell = entry; });
}

// `value` without the taper, or zero if the pixel is below the horizon.
__device__ inline float corrected(const GridFftArguments& arguments, u32 x, u32 row, float value) {
    const u32 y = arguments.first_row + row;
    const uint2 visible = arguments.visible[y];
    const float factor =
        arguments.corrections[0][x] * (0.5f * arguments.scale * arguments.corrections[1][y]);
    const float pixel = visible.x <= x && x < visible.y ? value * factor : 0.0f;
    if (!isfinite(pixel)) atomicMax(arguments.faulty_rows, arguments.image_size[1] - y);
    return pixel;
}

// Each thread owns one x of the pair of rows blockIdx.y.
extern "C" __global__ void extract_rows(const __grid_constant__ GridFftArguments arguments) {
    const u32 x = thread_number(), row = 2 * blockIdx.y, width = arguments.image_size[0];
    if (x >= width) return;
    const float2 value =
        arguments.lines[u64(blockIdx.y) * arguments.grid_size[0] + place_of(arguments, 0, x)];
    float* pixel = arguments.pixels + u64(row) * width + x;
    pixel[0] = corrected(arguments, x, row, value.x);
    if (row + 1 < arguments.rows) pixel[width] = corrected(arguments, x, row + 1, value.y);
}

// Each thread owns one value of the line blockIdx.y; those past the image's width are padding.
extern "C" __global__ void insert_rows(const __grid_constant__ GridFftArguments arguments) {
    const u32 x = thread_number(), row = 2 * blockIdx.y, width = arguments.image_size[0];
    if (x >= arguments.grid_size[0]) return;
    float2 value = {};
    if (x < width) {
        const float* pixel = arguments.pixels + u64(row) * width + x;
        value.x = corrected(arguments, x, row, pixel[0]);
        if (row + 1 < arguments.rows) value.y = corrected(arguments, x, row + 1, pixel[width]);
    }
    arguments.lines[u64(blockIdx.y) * arguments.grid_size[0] + place_of(arguments, 0, x)] = value;
}
