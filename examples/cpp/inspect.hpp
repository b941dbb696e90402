// What the two programs share: reading a frame, and turning a score into a verdict.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <fstream>
#include <locale>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

// What a camera SDK hands over: rows from the top, RGB interleaved, no padding.
struct Frame {
  int64_t height = 0, width = 0, channels = 0;
  std::vector<uint8_t> pixels;
};

// Stands in for the camera: an 8-bit binary PGM or PPM file.
inline Frame read_frame(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string magic;
  int top = 0;
  Frame frame;
  file >> magic >> frame.width >> frame.height >> top;
  const bool sized = frame.width > 0 && frame.height > 0 && frame.width <= 80'000'000 / frame.height;
  if (!file || (magic != "P5" && magic != "P6") || top != 255 || !sized)
    throw std::runtime_error("not an 8-bit binary PGM or PPM file");
  frame.channels = magic == "P5" ? 1 : 3;
  frame.pixels.resize(frame.height * frame.width * frame.channels);
  file.get();
  if (!file.read(reinterpret_cast<char*>(frame.pixels.data()), frame.pixels.size()))
    throw std::runtime_error("the file is cut off");
  return frame;
}

// Not std::stod, which reads 0.25 as 0 where the host program has set a decimal comma.
inline double parse_threshold(const std::string& text) {
  std::istringstream stream(text);
  stream.imbue(std::locale::classic());
  double threshold = 0;
  if (!(stream >> threshold)) throw std::runtime_error("not an oddspot model: it has no threshold");
  return threshold;
}

// One line for each path. A frame that could not be inspected is an error, never a pass.
template <class Score>
int inspect(char** first, char** last, double threshold, Score score_of) {
  int status = 0;
  for (char** path = first; path != last; ++path) {
    try {
      Frame frame = read_frame(*path);
      const float score = score_of(frame);
      if (!std::isfinite(score)) throw std::runtime_error("the score is not finite");
      std::printf("%s %.6f %s\n", score > threshold ? "REJECT" : "good", score, *path);
    } catch (const std::exception& error) {
      std::printf("ERROR - %s\n", *path);
      std::fprintf(stderr, "%s: %s\n", *path, error.what());
      status = 1;
    }
  }
  return status;
}
