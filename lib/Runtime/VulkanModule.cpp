//===- VulkanModule.cpp - SPIR-V kernels on a Vulkan device ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "VulkanModule.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

using namespace mlir::rowq;
using llvm::ArrayRef;
using llvm::Error;
using llvm::Expected;
namespace json = llvm::json;

//===----------------------------------------------------------------------===//
// What the description says
//===----------------------------------------------------------------------===//

namespace {
struct Binding {
  /// "tensor", "constant" or "words".
  std::string holds;
  /// For a constant, its bytes in hexadecimal.
  std::string contents;
};

struct Interface {
  std::string name;
  int64_t workgroupSize = 0, numWords = 0, numPushedWords = 0;
  bool needsFullSubgroups = false;
  std::vector<Binding> bindings;
};

struct Description {
  std::vector<std::string> features;
  int64_t subgroupSize = 1;
  std::vector<Interface> kernels;
};

// `llvm::json` finds these by their argument's namespace.

bool fromJSON(const json::Value &value, Binding &binding, json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("holds", binding.holds) &&
         object.mapOptional("contents", binding.contents);
}

bool fromJSON(const json::Value &value, Interface &kernel, json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("entry_point", kernel.name) &&
         object.map("workgroup_size", kernel.workgroupSize) &&
         object.map("words", kernel.numWords) &&
         object.map("push_constant_words", kernel.numPushedWords) &&
         object.mapOptional("full_subgroups", kernel.needsFullSubgroups) &&
         object.map("bindings", kernel.bindings);
}

bool fromJSON(const json::Value &value, Description &all, json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("features", all.features) &&
         object.map("min_subgroup_size", all.subgroupSize) &&
         object.map("kernels", all.kernels);
}
} // namespace

static Error checkFits(const VulkanContext &context, const Description &all) {
  for (const std::string &feature : all.features)
    if (!context.features.contains(feature))
      return context.refuse("lacks " + feature + ", which these kernels need");
  auto exceeds = [&](const char *what, int64_t has, int64_t needed) -> Error {
    if (needed <= has)
      return Error::success();
    return context.refuse("allows " + llvm::Twine(has) + " " + what +
                          ", but a kernel needs " + llvm::Twine(needed));
  };
  if (Error error =
          exceeds("threads in a subgroup", context.properties11.subgroupSize,
                  all.subgroupSize))
    return error;
  const VkPhysicalDeviceLimits &limits = context.properties.limits;
  for (const Interface &kernel : all.kernels) {
    if (Error error = exceeds("threads in a workgroup",
                              std::min(limits.maxComputeWorkGroupInvocations,
                                       limits.maxComputeWorkGroupSize[0]),
                              kernel.workgroupSize))
      return error;
    uint32_t size = context.properties11.subgroupSize;
    if (kernel.needsFullSubgroups && kernel.workgroupSize % size != 0)
      return context.refuse("has subgroups of " + llvm::Twine(size) +
                            " threads, which a workgroup of " +
                            llvm::Twine(kernel.workgroupSize) +
                            " does not fill: compile for vulkan:subgroup" +
                            llvm::Twine(size));
    if (Error error = exceeds("buffers in a kernel",
                              limits.maxPerStageDescriptorStorageBuffers,
                              llvm::range_size(kernel.bindings)))
      return error;
  }
  return Error::success();
}

//===----------------------------------------------------------------------===//
// VulkanModule
//===----------------------------------------------------------------------===//

namespace {
class VulkanModule : public DeviceModule {
public:
  VulkanModule(VulkanContext &context, VulkanMemory &memory,
               VkDescriptorBufferInfo placeholder)
      : context(context), vk(context.vk), memory(memory),
        placeholder(placeholder) {}
  ~VulkanModule() override {
    llvm::consumeError(context.run([&] { return unload(); }));
  }

  Error load(llvm::StringRef image, ArrayRef<std::string> names);
  Error launch(const Launch &launch, Stream) override {
    return context.run([&] { return dispatch(launch); });
  }

private:
  struct Kernel {
    std::string name;
    VkDescriptorSetLayout setLayout = VK_NULL_HANDLE;
    VkPipelineLayout layout = VK_NULL_HANDLE;
    /// Made at the first launch, as some versions of a kernel never run.
    VkPipeline pipeline = VK_NULL_HANDLE;
    VkPipelineShaderStageCreateFlags flags = 0;
    size_t numPushedWords = 0;
    /// A launch gives the first bindings, and the module owns the others.
    size_t numTensors = 0;
    llvm::SmallVector<VkDescriptorBufferInfo, 0> ownBuffers;
  };

  Error unload();
  Error dispatch(const Launch &launch);
  VkResult createLayouts(const Interface &interface, Kernel &kernel);
  VkResult createPipeline(Kernel &kernel);
  Error createBuffers(const Interface &interface, Kernel &kernel);
  void record(VkCommandBuffer commands, VkDescriptorSet set,
              const Kernel &kernel, ArrayRef<VkDescriptorBufferInfo> buffers,
              llvm::MutableArrayRef<uint64_t> words, uint64_t workgroups);

  VulkanContext &context;
  const VulkanDriver &vk;
  VulkanMemory &memory;
  VkDescriptorBufferInfo placeholder;
  VkShaderModule shader = VK_NULL_HANDLE;
  std::vector<Kernel> kernels;
  std::vector<void *> allocations;
};
} // namespace

Error VulkanModule::unload() {
  llvm::consumeError(context.finish());
  for (void *address : allocations)
    llvm::consumeError(memory.deallocate(address));
  for (const Kernel &kernel : kernels) {
    vk.vkDestroyPipeline(context.device, kernel.pipeline, nullptr);
    vk.vkDestroyPipelineLayout(context.device, kernel.layout, nullptr);
    vk.vkDestroyDescriptorSetLayout(context.device, kernel.setLayout, nullptr);
  }
  vk.vkDestroyShaderModule(context.device, shader, nullptr);
  return Error::success();
}

VkResult VulkanModule::createLayouts(const Interface &interface,
                                     Kernel &kernel) {
  std::vector<VkDescriptorSetLayoutBinding> bindings;
  bindings.reserve(interface.bindings.size());
  for (uint32_t i = 0; i < interface.bindings.size(); ++i)
    bindings.push_back({i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                        VK_SHADER_STAGE_COMPUTE_BIT, nullptr});
  auto set = makeInfo<VkDescriptorSetLayoutCreateInfo>(
      VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO);
  set.bindingCount = bindings.size();
  set.pBindings = bindings.data();
  if (VkResult status = vk.vkCreateDescriptorSetLayout(
          context.device, &set, nullptr, &kernel.setLayout))
    return status;

  kernel.numPushedWords = interface.numPushedWords;
  VkPushConstantRange pushed = {
      VK_SHADER_STAGE_COMPUTE_BIT, 0,
      static_cast<uint32_t>(kernel.numPushedWords * sizeof(uint64_t))};
  auto layout = makeInfo<VkPipelineLayoutCreateInfo>(
      VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO);
  layout.setLayoutCount = 1;
  layout.pSetLayouts = &kernel.setLayout;
  layout.pushConstantRangeCount = 1;
  layout.pPushConstantRanges = &pushed;
  return vk.vkCreatePipelineLayout(context.device, &layout, nullptr,
                                   &kernel.layout);
}

VkResult VulkanModule::createPipeline(Kernel &kernel) {
  auto info = makeInfo<VkComputePipelineCreateInfo>(
      VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO);
  info.stage.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO;
  info.stage.flags = kernel.flags;
  info.stage.stage = VK_SHADER_STAGE_COMPUTE_BIT;
  info.stage.module = shader;
  info.stage.pName = kernel.name.c_str();
  info.layout = kernel.layout;
  return vk.vkCreateComputePipelines(context.device, VK_NULL_HANDLE, 1, &info,
                                     nullptr, &kernel.pipeline);
}

Error VulkanModule::createBuffers(const Interface &interface, Kernel &kernel) {
  for (const Binding &binding : interface.bindings) {
    if (binding.holds == "tensor") {
      ++kernel.numTensors;
      continue;
    }
    std::string bytes = llvm::fromHex(binding.contents);
    if (binding.holds == "words")
      bytes.resize((interface.numWords - interface.numPushedWords) *
                   sizeof(uint64_t));
    bytes.resize(std::max<size_t>(bytes.size(), 1));
    int64_t size = llvm::range_size(bytes);
    Expected<void *> address = memory.allocate(size);
    if (!address)
      return address.takeError();
    allocations.push_back(*address);
    if (Error error = memory.upload(*address, bytes.data(), size))
      return error;
    if (Error error = memory.bind(*address, size)
                          .moveInto(kernel.ownBuffers.emplace_back()))
      return error;
  }
  return Error::success();
}

Error VulkanModule::load(llvm::StringRef image, ArrayRef<std::string> names) {
  auto [text, binary] = image.split('\0');
  Expected<Description> description = json::parse<Description>(text);
  if (!description)
    return context.refuse("was given no kernels of RowQ's: " +
                          llvm::toString(description.takeError()));
  if (Error error = checkFits(context, *description))
    return error;
  if (names.empty())
    return Error::success();

  std::vector<uint32_t> code(binary.size() / sizeof(uint32_t));
  auto info = makeInfo<VkShaderModuleCreateInfo>(
      VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO);
  info.codeSize = code.size() * sizeof(uint32_t);
  info.pCode = code.data();
  std::memcpy(code.data(), binary.data(), info.codeSize);
  if (Error error = VulkanDriver::check(
          vk.vkCreateShaderModule(context.device, &info, nullptr, &shader),
          "load kernels"))
    return error;

  for (const std::string &name : names) {
    auto interface = llvm::find_if(
        description->kernels, [&](Interface &its) { return its.name == name; });
    if (interface == description->kernels.end())
      return context.refuse("was given no kernel called " + name);
    Kernel &kernel = kernels.emplace_back();
    kernel.name = name;
    if (interface->needsFullSubgroups)
      kernel.flags =
          VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT;
    if (Error error = VulkanDriver::check(createLayouts(*interface, kernel),
                                          "load kernels"))
      return error;
    if (Error error = createBuffers(*interface, kernel))
      return error;
  }
  return Error::success();
}

void VulkanModule::record(VkCommandBuffer commands, VkDescriptorSet set,
                          const Kernel &kernel,
                          ArrayRef<VkDescriptorBufferInfo> buffers,
                          llvm::MutableArrayRef<uint64_t> words,
                          uint64_t workgroups) {
  // One write runs on through consecutive bindings.
  auto write =
      makeInfo<VkWriteDescriptorSet>(VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET);
  write.dstSet = set;
  write.descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
  write.descriptorCount = buffers.size();
  write.pBufferInfo = buffers.data();
  vk.vkUpdateDescriptorSets(context.device, buffers.empty() ? 0 : 1, &write, 0,
                            nullptr);
  if (words.size() > kernel.numPushedWords) {
    vk.vkCmdUpdateBuffer(commands, buffers.back().buffer, 0,
                         buffers.back().range, &words[kernel.numPushedWords]);
    context.recordBarrier(commands);
  }

  vk.vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                       kernel.pipeline);
  vk.vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                             kernel.layout, 0, 1, &set, 0, nullptr);
  uint64_t most = context.properties.limits.maxComputeWorkGroupCount[0];
  for (uint64_t first = 0; first < workgroups; first += most) {
    if (first > 0)
      context.recordBarrier(commands);
    words[0] = first;
    vk.vkCmdPushConstants(commands, kernel.layout, VK_SHADER_STAGE_COMPUTE_BIT,
                          0, kernel.numPushedWords * sizeof(uint64_t),
                          words.data());
    vk.vkCmdDispatch(commands, std::min(most, workgroups - first), 1, 1);
  }
}

/// The arguments are the address and bytes of each tensor, then the words after
/// the first.
Error VulkanModule::dispatch(const Launch &launch) {
  Kernel &kernel = kernels[launch.kernel];
  const uint64_t *next = launch.arguments;
  if (!kernel.pipeline)
    if (Error error =
            VulkanDriver::check(createPipeline(kernel), "compile a kernel"))
      return error;
  llvm::SmallVector<VkDescriptorBufferInfo, 8> buffers(kernel.numTensors,
                                                       placeholder);
  for (VkDescriptorBufferInfo &buffer : buffers) {
    auto *address = llvm::bit_cast<void *>(*next++);
    if (auto bytes = static_cast<int64_t>(*next++))
      if (Error error = memory.bind(address, bytes).moveInto(buffer))
        return error;
  }
  buffers.append(kernel.ownBuffers);
  llvm::SmallVector<uint64_t, 16> words = {0};
  words.append(next, launch.arguments + launch.numArguments);
  return context.submit(
      [&](VkCommandBuffer commands, VkDescriptorSet set) {
        record(commands, set, kernel, buffers, words, launch.workgroups);
      },
      kernel.setLayout, buffers.size());
}

Expected<std::unique_ptr<DeviceModule>>
mlir::rowq::loadVulkanModule(VulkanContext &context, VulkanMemory &memory,
                             VkDescriptorBufferInfo placeholder,
                             llvm::StringRef image,
                             ArrayRef<std::string> kernels) {
  auto module = std::make_unique<VulkanModule>(context, memory, placeholder);
  if (Error error = context.run([&] { return module->load(image, kernels); }))
    return error;
  return module;
}
