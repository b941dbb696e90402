// score_openvino MODEL.onnx|MODEL.xml FRAME.ppm...
#include <openvino/openvino.hpp>

#include "inspect.hpp"

int main(int argc, char** argv) try {
  if (argc < 3) throw std::runtime_error("usage: score_openvino MODEL.onnx|MODEL.xml FRAME.ppm...");
  ov::Core core;
  const auto model = core.read_model(argv[1]);
  const auto stored = model->get_rt_info<std::string>("framework", "oddspot_threshold");
  // Without the hint, OpenVINO picks bf16 or f16 on some CPUs and shifts every score.
  auto compiled =
      core.compile_model(model, "CPU", ov::hint::inference_precision(ov::element::f32), ov::inference_num_threads(1));
  auto request = compiled.create_infer_request();  // one for each thread that scores

  return inspect(argv + 2, argv + argc, parse_threshold(stored), [&](Frame& frame) {
    const ov::Shape shape{1, size_t(frame.height), size_t(frame.width), size_t(frame.channels)};
    request.set_tensor("image", ov::Tensor(ov::element::u8, shape, frame.pixels.data()));
    request.infer();
    return *request.get_tensor("score").data<float>();
  });
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
