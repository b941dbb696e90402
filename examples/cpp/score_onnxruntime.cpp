// score_onnxruntime MODEL.onnx FRAME.ppm...
#include <onnxruntime_cxx_api.h>

#include <filesystem>

#include "inspect.hpp"

int main(int argc, char** argv) try {
  if (argc < 3) throw std::runtime_error("usage: score_onnxruntime MODEL.onnx FRAME.ppm...");
  Ort::Env environment(ORT_LOGGING_LEVEL_ERROR, "oddspot");
  environment.DisableTelemetryEvents();
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1);
  Ort::Session session(environment, std::filesystem::path(argv[1]).c_str(), options);

  Ort::AllocatorWithDefaultOptions allocator;
  const auto stored = session.GetModelMetadata().LookupCustomMetadataMapAllocated("oddspot_threshold", allocator);
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeCPU);

  return inspect(argv + 2, argv + argc, parse_threshold(stored ? stored.get() : ""), [&](Frame& frame) {
    const int64_t shape[] = {1, frame.height, frame.width, frame.channels};
    const auto image = Ort::Value::CreateTensor(memory, frame.pixels.data(), frame.pixels.size(), shape, 4);
    const char *input = "image", *output = "score";
    return *session.Run(Ort::RunOptions{}, &input, &image, 1, &output, 1)[0].GetTensorData<float>();
  });
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
