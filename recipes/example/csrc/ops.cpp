#include <ATen/core/Tensor.h>
#include <torch/library.h>

namespace gpu_example {

at::Tensor scale_cpu(const at::Tensor& input, double factor) {
  return input.mul(factor);
}

#ifdef WITH_CUDA
void launch_scale(float* values, long count, float factor);

at::Tensor scale_cuda(const at::Tensor& input, double factor) {
  at::Tensor output = input.to(at::kFloat).contiguous().clone();
  launch_scale(output.data_ptr<float>(), output.numel(), factor);
  return output;
}
#endif

TORCH_LIBRARY(gpu_example, library) {
  library.def("scale(Tensor input, float factor) -> Tensor");
  library.impl("scale", c10::DispatchKey::CPU, &scale_cpu);
#ifdef WITH_CUDA
  library.impl("scale", c10::DispatchKey::CUDA, &scale_cuda);
#endif
}

}  // namespace gpu_example
