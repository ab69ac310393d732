// Shifts tiles in w. With cuFFT between the kernels, imaging runs
//
//     load_tiles -> FFT -> sum_screened -> inverse FFT -> add_patches
//
// and predicting runs read_patches, spread_screened and store_tiles. Each thread owns a few cells of
// one window; blockIdx.y is the member or the column. clear_tiles zeroes tiles that are new.

struct ShiftArguments {
    const Member* members;
    const Column* columns;
    float2* tiles;
    // The branches, or the grid.
    float2* targets;
    float2* member_windows;
    float2* column_windows;
    // The reciprocals of the size.
    double steps[2];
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
    // Of all the planes of a slot together.
    u32 size[2];
};

// One load for each thread does not keep the memory busy, so a thread takes a cell in each of ROWS rows.
constexpr u32 ROWS = 4;

struct Cell {
    u32 u, v;
    u64 index;
};

// The thread's cells in an array of this size. A warp lies along v.
struct Cells {
    const u32 (&size)[2];
    u32 first_u, v;

    __device__ explicit Cells(const u32 (&size)[2]) : size(size) {
        const u32 warp = thread_number() / 32, per_row = (size[1] + 31) / 32;
        first_u = warp / per_row * ROWS;
        v = warp % per_row * 32 + threadIdx.x % 32;
    }

    // Calls `visit(i, cell)` for each that is inside the array.
    template <typename Visit>
    __device__ void each(Visit visit) const {
#pragma unroll
        for (u32 i = 0; i < ROWS; i++) {
            if (first_u + i < size[0] && v < size[1])
                visit(i, Cell{first_u + i, v, u64(first_u + i) * size[1] + v});
        }
    }

    // Reads all of them before it writes any, so that the loads overlap.
    template <typename Read, typename Write>
    __device__ void copy(Read read, Write write) const {
        float2 values[ROWS];
        each([&](u32 i, Cell cell) { values[i] = read(cell); });
        each([&](u32 i, Cell cell) { write(cell, values[i]); });
    }
};

// `index` modulo `period`; the division is rarely needed.
__device__ inline u32 wrap(u32 index, u32 period) {
    return index < period ? index : index % period;
}

__device__ inline float2* tile_of(const ShiftArguments& arguments) {
    return arguments.tiles + u64(arguments.members[blockIdx.y].tile) * arguments.tile_size[0] *
                                 arguments.tile_size[1];
}

__device__ inline float2* window(const ShiftArguments& arguments, float2* windows, u32 number) {
    return windows + u64(number) * arguments.size[0] * arguments.size[1];
}

// The target's cell under a cell of a column's window.
struct Target {
    // Null outside the patch.
    float2* address = nullptr;
    bool mirrored = false;

    __device__ Target(const ShiftArguments& arguments, const Column& column, Cell cell) {
        u32 at[2] = {cell.u, cell.v};
        for (int axis = 0; axis < 2; axis++) {
            u32 in_patch = at[axis] + arguments.padding[axis];
            if (in_patch >= arguments.size[axis]) in_patch -= arguments.size[axis];
            if (in_patch >= arguments.extent[axis]) return;
            at[axis] = wrap(column.origin[axis] + in_patch, arguments.target_period[axis]);
        }
        mirrored = at[0] >= arguments.target_rows;
        for (int axis = 0; axis < 2; axis++) {
            if (mirrored && at[axis] > 0) at[axis] = arguments.target_period[axis] - at[axis];
        }
        address =
            arguments.targets +
            (u64(column.target) * arguments.target_rows + at[0]) * arguments.target_period[1] +
            at[1];
    }

    __device__ float2 seen(float2 value) const { return mirrored ? conj(value) : value; }
};

// The screens at one pixel of a window's image.
struct Screen {
    double nu;
    float gain;

    __device__ void place(const ShiftArguments& arguments, Cell cell) {
        const auto position = [&](int axis, u32 index) {
            return int(2 * index < arguments.size[axis] ? index : index - arguments.size[axis]) *
                   arguments.steps[axis];
        };
        nu = arguments.curvature.at(position(0, cell.u), position(1, cell.v));
        gain = arguments.steps[0] * arguments.steps[1];
        if (arguments.w_kernel.taps) gain *= arguments.w_kernel.correction(nu);
    }

    // exp(2πi·w·ν), times the scale of a pair of transforms.
    __device__ float2 of(double w) const {
        const double turns = w * nu;
        return phasor(TAU * float(turns - rint(turns))) * gain;
    }
};

extern "C" __global__ void clear_tiles(const __grid_constant__ ClearArguments arguments) {
    float2* tiles =
        arguments.tiles + u64(arguments.slots[blockIdx.y]) * arguments.size[0] * arguments.size[1];
    Cells(arguments.size).each([&](u32, Cell cell) { tiles[cell.index] = {}; });
}

extern "C" __global__ void load_tiles(const __grid_constant__ ShiftArguments arguments) {
    const float2* tile = tile_of(arguments);
    const u32 rows = arguments.tile_size[0], length = arguments.tile_size[1];
    const auto plain = [&](Cell cell) {
        return cell.u < rows && cell.v < length ? tile[u64(cell.u) * length + cell.v] : float2{};
    };
    const auto wrapped = [&](Cell cell) {
        float2 sum = {};
        for (u32 u = cell.u; u < rows; u += arguments.size[0]) {
            for (u32 v = cell.v; v < length; v += arguments.size[1])
                sum = sum + tile[u64(u) * length + v];
        }
        return sum;
    };
    const auto write = [&](Cell cell, float2 value) {
        window(arguments, arguments.member_windows, blockIdx.y)[cell.index] = value;
    };
    if (rows <= arguments.size[0] && length <= arguments.size[1])
        Cells(arguments.size).copy(plain, write);
    else
        Cells(arguments.size).copy(wrapped, write);
}

extern "C" __global__ void store_tiles(const __grid_constant__ ShiftArguments arguments) {
    const float2* values = window(arguments, arguments.member_windows, blockIdx.y);
    float2* tile = tile_of(arguments);
    Cells(arguments.tile_size)
        .copy(
            [&](Cell cell) {
                return values[u64(wrap(cell.u, arguments.size[0])) * arguments.size[1] +
                              wrap(cell.v, arguments.size[1])];
            },
            [&](Cell cell, float2 value) { tile[cell.index] = value; });
}

extern "C" __global__ void sum_screened(const __grid_constant__ ShiftArguments arguments) {
    const Cells cells(arguments.size);
    const Column column = arguments.columns[blockIdx.y];
    Screen screens[ROWS];
    float2 sums[ROWS] = {}, values[ROWS];
    cells.each([&](u32 i, Cell cell) { screens[i].place(arguments, cell); });
    for (u32 member = column.first_member; member < column.first_member + column.members;
         member++) {
        const double w = arguments.members[member].w;
        cells.each([&](u32 i, Cell cell) {
            values[i] = window(arguments, arguments.member_windows, member)[cell.index];
        });
        cells.each([&](u32 i, Cell) { add_product(sums[i], values[i], screens[i].of(-w)); });
    }
    cells.each([&](u32 i, Cell cell) {
        window(arguments, arguments.column_windows, blockIdx.y)[cell.index] = sums[i];
    });
}

extern "C" __global__ void spread_screened(const __grid_constant__ ShiftArguments arguments) {
    const Cells cells(arguments.size);
    const Column column = arguments.columns[blockIdx.y];
    Screen screens[ROWS];
    float2 values[ROWS];
    cells.each([&](u32 i, Cell cell) {
        values[i] = window(arguments, arguments.column_windows, blockIdx.y)[cell.index];
    });
    cells.each([&](u32 i, Cell cell) { screens[i].place(arguments, cell); });
    for (u32 member = column.first_member; member < column.first_member + column.members;
         member++) {
        const double w = arguments.members[member].w;
        cells.each([&](u32 i, Cell cell) {
            window(arguments, arguments.member_windows, member)[cell.index] =
                values[i] * screens[i].of(w);
        });
    }
}

extern "C" __global__ void add_patches(const __grid_constant__ ShiftArguments arguments) {
    const Column column = arguments.columns[blockIdx.y];
    Cells(arguments.size)
        .copy(
            [&](Cell cell) {
                return window(arguments, arguments.column_windows, blockIdx.y)[cell.index];
            },
            [&](Cell cell, float2 value) {
                const Target target(arguments, column, cell);
                if (target.address) add_atomically(target.address, target.seen(value));
            });
}

extern "C" __global__ void read_patches(const __grid_constant__ ShiftArguments arguments) {
    const Column column = arguments.columns[blockIdx.y];
    Cells(arguments.size)
        .copy(
            [&](Cell cell) {
                const Target target(arguments, column, cell);
                return target.seen(target.address ? *target.address : float2{});
            },
            [&](Cell cell, float2 value) {
                window(arguments, arguments.column_windows, blockIdx.y)[cell.index] = value;
            });
}
