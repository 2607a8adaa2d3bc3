/*
 * The products of spmv.c, on a GPU. The halo travels from device to device while a kernel
 * multiplies the block that needs only this PE's elements of x.
 */
extern "C" {
#include "common.h"
#include "spmv/plan.h"
}

#include <rofi.h>

#define THREADS 256

static void must_cuda(cudaError_t result)
{
    if (result != cudaSuccess)
        errx(EXIT_FAILURE, "CUDA: %s", cudaGetErrorString(result));
}

static unsigned blocks(uint32_t count)
{
    return count / THREADS + 1;
}

__global__ static void gather_kernel(double *packed, const double *x, const uint32_t *index,
                                     uint32_t count)
{
    uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;

    if (i < count)
        packed[i] = x[index[i]];
}

/* y = A x, or with @add, y += A x */
__global__ static void multiply_kernel(double *y, matrix a, const double *x, bool add)
{
    uint32_t row = blockIdx.x * blockDim.x + threadIdx.x;
    double sum = 0;

    if (row >= a.rows)
        return;
    for (uint32_t i = a.start[row]; i < a.start[row + 1]; i++)
        sum += a.value[i] * x[a.column[i]];
    y[row] = add ? y[row] + sum : sum;
}

template <typename T> static T *device_array(size_t count)
{
    T *array;

    must_cuda(cudaMalloc(&array, (count ? count : 1) * sizeof(T)));
    return array;
}

template <typename T> static T *upload(const T *host, size_t count)
{
    T *array = device_array<T>(count);

    must_cuda(cudaMemcpy(array, host, count * sizeof(T), cudaMemcpyHostToDevice));
    return array;
}

static matrix upload(const matrix &a)
{
    return {a.rows, upload(a.start, a.rows + 1), upload(a.column, a.start[a.rows]),
            upload(a.value, a.start[a.rows])};
}

int main()
{
    must(rofi_init(NULL, NULL));
    const unsigned me = rofi_get_id(), npes = rofi_get_size();
    int devices;

    must_cuda(cudaGetDeviceCount(&devices));
    must_cuda(cudaSetDevice(me % devices));
    must_cuda(cudaFree(NULL)); /* creates the device's context, which older runtimes put off */

    struct part part = make_part(me, npes);
    struct plan plan = make_plan(&part, ROFI_ALLOC_DEVICE);
    const uint32_t rows = part.local.rows;
    double *host_x = (double *)zeroed(rows, sizeof(double));

    first_operand(&part, host_x);
    matrix local = upload(part.local), remote = upload(part.remote);
    uint32_t *index = upload(plan.index, plan.packed_size);
    double *x = upload(host_x, rows), *y = device_array<double>(rows);
    double *buffers = device_array<double>(2 * (size_t)plan.packed_size);
    rofi_barrier();

    double start = now_ms();
    for (uint64_t step = 0; step < STEPS; step++) {
        double *result = y, *packed = buffers + step % 2 * plan.packed_size;

        gather_kernel<<<blocks(plan.packed_size), THREADS>>>(packed, x, index, plan.packed_size);
        /* A put does not wait for kernels. This also ends the last step's reading of its halo. */
        must_cuda(cudaStreamSynchronize(0));
        multiply_kernel<<<blocks(rows), THREADS>>>(y, local, x, false);
        start_exchange(&plan, packed, step);
        multiply_kernel<<<blocks(rows), THREADS>>>(y, remote, finish_exchange(&plan, step), true);
        must_cuda(cudaGetLastError());
        y = x;
        x = result;
    }
    must_cuda(cudaMemcpy(host_x, x, rows * sizeof(double), cudaMemcpyDeviceToHost));
    rofi_barrier();
    double elapsed = now_ms() - start;

    uint64_t wrong = count_wrong(&part, host_x);
    must(rofi_allreduce(&wrong, &wrong, 1, ROFI_DATATYPE_UINT64, ROFI_ATOMIC_OP_SUM, NULL, 0));
    int status = me == 0 ? report(wrong, npes, rofi_get_provider(npes - 1), elapsed) : 0;

    void *arrays[] = {
        local.start, local.column, local.value, remote.start, remote.column, remote.value, index, x,
        y,           buffers};
    for (void *array : arrays)
        must_cuda(cudaFree(array));
    free(host_x);
    free_plan(&plan);
    free_part(&part);
    must(rofi_finit());
    return status;
}
