// Shifts tiles in w. With cuFFT between the kernels, imaging runs
//
//     load_tiles -> FFT -> sum_screened -> inverse FFT -> add_patches
//
// and predicting runs read_patches, spread_screened and store_tiles. Each thread owns one cell of one
// window; blockIdx.y is the member or the column. clear_tiles zeroes tiles that are new.

struct ShiftArguments {
    const Member* members;
    const Column* columns;
    float2* tiles;
    // The branches, or the grid.
    float2* targets;
    float2* member_windows;
    float2* column_windows;
    Curvature curvature;
    WKernel w_kernel;
    u32 size[2];
    u32 padding[2];
    u32 extent[2];
    u32 tile_size[2];
    u32 target_period[2];
    // Fewer than the period in the grid, whose other rows are mirror images.
    u32 target_rows;
};

struct ClearArguments {
    const u32* slots;
    float2* tiles;
    u64 slot_values;
};

// The thread's cell in an array of this size. Each row has a whole number of warps.
struct Cell {
    u32 u, v;
    bool inside;
    u64 index, pixels;

    __device__ explicit Cell(const u32 (&size)[2]) {
        const u32 warp = thread_number() / 32, per_row = (size[1] + 31) / 32;
        u = warp / per_row;
        v = warp % per_row * 32 + threadIdx.x % 32;
        inside = u < size[0] && v < size[1];
        index = u64(u) * size[1] + v;
        pixels = u64(size[0]) * size[1];
    }
};

// `index` modulo `period`; the division is rarely needed.
__device__ inline u32 wrap(u32 index, u32 period) { return index < period ? index : index % period; }

__device__ inline float2* tile_of(const ShiftArguments& arguments, u32 member) {
    return arguments.tiles + u64(arguments.members[member].tile) * arguments.tile_size[0] * arguments.tile_size[1];
}

// The target's cell under a cell of a column's window, or null outside the patch.
__device__ inline float2* target_of(const ShiftArguments& arguments, const Cell& cell, bool& mirrored) {
    const Column& column = arguments.columns[blockIdx.y];
    const u32 in_window[2] = {cell.u, cell.v};
    u32 at[2];
    for (int axis = 0; axis < 2; axis++) {
        u32 in_patch = in_window[axis] + arguments.padding[axis];
        if (in_patch >= arguments.size[axis]) in_patch -= arguments.size[axis];
        if (in_patch >= arguments.extent[axis]) return nullptr;
        at[axis] = wrap(column.origin[axis] + in_patch, arguments.target_period[axis]);
    }
    mirrored = at[0] >= arguments.target_rows;
    for (int axis = 0; axis < 2; axis++) {
        if (mirrored && at[axis] > 0) at[axis] = arguments.target_period[axis] - at[axis];
    }
    return arguments.targets + (u64(column.target) * arguments.target_rows + at[0]) * arguments.target_period[1] + at[1];
}

// The screens at one pixel of a window's image.
struct Screen {
    double nu;
    float gain;

    __device__ Screen(const ShiftArguments& arguments, const Cell& cell) {
        const auto position = [](u32 index, u32 size) {
            return double(2 * index < size ? int(index) : int(index - size)) / size;
        };
        nu = arguments.curvature.at(position(cell.u, arguments.size[0]), position(cell.v, arguments.size[1]));
        gain = 1.0f / cell.pixels;
        if (arguments.w_kernel.taps) gain *= arguments.w_kernel.correction(nu);
    }

    // exp(2πi·w·ν), times the scale of a pair of transforms.
    __device__ float2 of(double w) const {
        const double turns = w * nu;
        return phasor(TAU * float(turns - rint(turns))) * gain;
    }
};

extern "C" __global__ void clear_tiles(const __grid_constant__ ClearArguments arguments) {
    const u64 at = thread_number();
    if (at < arguments.slot_values) arguments.tiles[arguments.slots[blockIdx.y] * arguments.slot_values + at] = {};
}

extern "C" __global__ void load_tiles(const __grid_constant__ ShiftArguments arguments) {
    const Cell cell(arguments.size);
    if (!cell.inside) return;
    const float2* tile = tile_of(arguments, blockIdx.y);
    float2 sum = {};
    for (u32 u = cell.u; u < arguments.tile_size[0]; u += arguments.size[0]) {
        for (u32 v = cell.v; v < arguments.tile_size[1]; v += arguments.size[1]) {
            sum = sum + tile[u64(u) * arguments.tile_size[1] + v];
        }
    }
    arguments.member_windows[blockIdx.y * cell.pixels + cell.index] = sum;
}

extern "C" __global__ void store_tiles(const __grid_constant__ ShiftArguments arguments) {
    const Cell cell(arguments.tile_size);
    if (!cell.inside) return;
    const u64 row = u64(blockIdx.y) * arguments.size[0] + wrap(cell.u, arguments.size[0]);
    tile_of(arguments, blockIdx.y)[cell.index] = arguments.member_windows[row * arguments.size[1] + wrap(cell.v, arguments.size[1])];
}

extern "C" __global__ void sum_screened(const __grid_constant__ ShiftArguments arguments) {
    const Cell cell(arguments.size);
    if (!cell.inside) return;
    const Column column = arguments.columns[blockIdx.y];
    const Screen screen(arguments, cell);
    float2 sum = {};
    for (u32 member = column.first_member; member < column.first_member + column.members; member++) {
        add_product(sum, arguments.member_windows[member * cell.pixels + cell.index], screen.of(-arguments.members[member].w));
    }
    arguments.column_windows[blockIdx.y * cell.pixels + cell.index] = sum;
}

extern "C" __global__ void spread_screened(const __grid_constant__ ShiftArguments arguments) {
    const Cell cell(arguments.size);
    if (!cell.inside) return;
    const Column column = arguments.columns[blockIdx.y];
    const float2 value = arguments.column_windows[blockIdx.y * cell.pixels + cell.index];
    const Screen screen(arguments, cell);
    for (u32 member = column.first_member; member < column.first_member + column.members; member++) {
        arguments.member_windows[member * cell.pixels + cell.index] = value * screen.of(arguments.members[member].w);
    }
}

extern "C" __global__ void add_patches(const __grid_constant__ ShiftArguments arguments) {
    const Cell cell(arguments.size);
    bool mirrored;
    float2* target = cell.inside ? target_of(arguments, cell, mirrored) : nullptr;
    if (!target) return;
    const float2 value = arguments.column_windows[blockIdx.y * cell.pixels + cell.index];
    add_atomically(target, mirrored ? conj(value) : value);
}

extern "C" __global__ void read_patches(const __grid_constant__ ShiftArguments arguments) {
    const Cell cell(arguments.size);
    if (!cell.inside) return;
    bool mirrored = false;
    const float2* target = target_of(arguments, cell, mirrored);
    const float2 value = target ? *target : float2{};
    arguments.column_windows[blockIdx.y * cell.pixels + cell.index] = mirrored ? conj(value) : value;
}
