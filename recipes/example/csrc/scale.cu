namespace gpu_example {

__global__ void scale_kernel(float* values, long count, float factor) {
  long index = blockIdx.x * static_cast<long>(blockDim.x) + threadIdx.x;
  if (index < count) values[index] *= factor;
}

void launch_scale(float* values, long count, float factor) {
  if (count > 0) scale_kernel<<<(count + 255) / 256, 256>>>(values, count, factor);
}

}  // namespace gpu_example
