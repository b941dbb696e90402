# Builds one program for each engine that it finds. See docs/embedding.md.
cmake_minimum_required(VERSION 3.18)
project(oddspot_examples CXX)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

find_path(ORT_INCLUDE onnxruntime_cxx_api.h HINTS ${ONNXRUNTIME_ROOT}/include
          PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_library(ORT_LIBRARY onnxruntime HINTS ${ONNXRUNTIME_ROOT}/lib)
if(ORT_INCLUDE AND ORT_LIBRARY)
  add_executable(score_onnxruntime score_onnxruntime.cpp)
  target_include_directories(score_onnxruntime PRIVATE ${ORT_INCLUDE})
  target_link_libraries(score_onnxruntime PRIVATE ${ORT_LIBRARY})
  # A conda build needs the newer C++ runtime that lies beside it, which the loader finds but the linker does not.
  target_link_options(score_onnxruntime PRIVATE "$<$<PLATFORM_ID:Linux>:LINKER:--allow-shlib-undefined>")
endif()

find_package(OpenVINO QUIET COMPONENTS Runtime)
if(OpenVINO_FOUND)
  add_executable(score_openvino score_openvino.cpp)
  target_link_libraries(score_openvino PRIVATE openvino::runtime)
endif()

if(NOT TARGET score_onnxruntime AND NOT TARGET score_openvino)
  message(FATAL_ERROR "No engine found: set ONNXRUNTIME_ROOT or OpenVINO_DIR")
endif()
