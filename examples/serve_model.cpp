//===- serve_model.cpp - Runs a converted model without Python ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Usage: serve_model MODEL INPUTS OUTPUTS
//
// MODEL is an AOTInductor package, whose name ends in .pt2, or a TorchScript
// module. INPUTS is a list of tensors from `torch.save`, and OUTPUTS is written
// for `torch.load`. docs/recommenders.md shows how to build this.

#include <rowq-c/Torch.h>
#include <torch/csrc/inductor/aoti_package/model_package_loader.h>
#include <torch/csrc/jit/serialization/import.h>
#include <torch/csrc/jit/serialization/pickle.h>

#include <fstream>
#include <iostream>

static c10::IValue run(const std::string &model, const c10::IValue &inputs) {
  if (!model.ends_with(".pt2"))
    return torch::jit::load(model).forward(inputs.toListRef().vec());
  std::vector<at::Tensor> tensors;
  for (const c10::IValue &input : inputs.toListRef())
    tensors.push_back(input.toTensor());
  tensors = torch::inductor::AOTIModelPackageLoader(model).run(tensors);
  return c10::ivalue::Tuple::create(
      std::vector<c10::IValue>(tensors.begin(), tensors.end()));
}

int main(int argc, char **argv) try {
  if (argc != 4)
    throw std::runtime_error("usage: serve_model MODEL INPUTS OUTPUTS");
  if (!rowqRegisterTorchOps())
    throw std::runtime_error("libtorch has refused RowQ's ops");

  std::ifstream in(argv[2], std::ios::binary);
  if (!in)
    throw std::runtime_error(std::string("cannot read ") + argv[2]);
  std::vector<char> bytes(std::istreambuf_iterator<char>(in), {});
  bytes = torch::jit::pickle_save(run(argv[1], torch::jit::pickle_load(bytes)));
  std::ofstream out(argv[3], std::ios::binary);
  if (!out.write(bytes.data(), std::ssize(bytes)).flush())
    throw std::runtime_error(std::string("cannot write ") + argv[3]);
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
