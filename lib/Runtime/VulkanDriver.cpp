//===- VulkanDriver.cpp - The Vulkan loader, opened at run time -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "VulkanDriver.h"

#include "rowq/Support/Fault.h"

#include <dlfcn.h>
#include <mutex>

using namespace mlir::rowq;
using llvm::Error;

static Error fail(const llvm::Twine &text) {
  return makeError(RuntimeError::Kind::Device, text);
}

namespace {
/// The first message of the validation layer that no error has carried yet.
struct Finding {
  static Finding &get() {
    static Finding &finding = *new Finding;
    return finding;
  }

  std::mutex mutex;
  std::string text;
};
} // namespace

static VkBool32 noteFinding(VkDebugUtilsMessageSeverityFlagBitsEXT,
                            VkDebugUtilsMessageTypeFlagsEXT,
                            const VkDebugUtilsMessengerCallbackDataEXT *data,
                            void *) {
  Finding &finding = Finding::get();
  std::scoped_lock lock(finding.mutex);
  if (finding.text.empty())
    finding.text = data->pMessage;
  return VK_FALSE;
}

static Error listenToValidation(VkInstance instance,
                                PFN_vkGetInstanceProcAddr lookUp) {
  auto info = makeInfo<VkDebugUtilsMessengerCreateInfoEXT>(
      VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT);
  info.messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                         VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT;
  info.messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT |
                     VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT;
  info.pfnUserCallback = noteFinding;
  auto create = reinterpret_cast<PFN_vkCreateDebugUtilsMessengerEXT>(
      lookUp(instance, "vkCreateDebugUtilsMessengerEXT"));
  VkDebugUtilsMessengerEXT messenger = VK_NULL_HANDLE;
  return VulkanDriver::check(create(instance, &info, nullptr, &messenger),
                             "listen to the validation layer");
}

static Error createInstance(VkInstance &instance,
                            PFN_vkGetInstanceProcAddr lookUp) {
  auto application =
      makeInfo<VkApplicationInfo>(VK_STRUCTURE_TYPE_APPLICATION_INFO);
  application.pEngineName = "RowQ";
  application.apiVersion = VK_API_VERSION_1_2;
  auto info =
      makeInfo<VkInstanceCreateInfo>(VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO);
  info.pApplicationInfo = &application;

  bool validate = llvm::StringRef(std::getenv("ROWQ_VULKAN_VALIDATE")) == "1";
  const char *layer = "VK_LAYER_KHRONOS_validation";
  std::array extensions = {VK_EXT_DEBUG_UTILS_EXTENSION_NAME,
                           VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME};
  auto hazards = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
  auto checks = makeInfo<VkValidationFeaturesEXT>(
      VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT);
  checks.enabledValidationFeatureCount = 1;
  checks.pEnabledValidationFeatures = &hazards;
  if (validate) {
    info.pNext = &checks;
    info.enabledLayerCount = 1;
    info.ppEnabledLayerNames = &layer;
    info.enabledExtensionCount = extensions.size();
    info.ppEnabledExtensionNames = extensions.data();
  }

  auto create = reinterpret_cast<PFN_vkCreateInstance>(
      lookUp(VK_NULL_HANDLE, "vkCreateInstance"));
  if (Error error =
          VulkanDriver::check(create(&info, nullptr, &instance), "start"))
    return error;
  return validate ? listenToValidation(instance, lookUp) : Error::success();
}

static Error load(VulkanDriver &driver) {
  void *library = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
  void *entry = library ? dlsym(library, "vkGetInstanceProcAddr") : nullptr;
  if (!entry)
    return fail(
        llvm::Twine("no Vulkan device can be used: the loader did not load (") +
        dlerror() + ")");
  auto lookUp = reinterpret_cast<PFN_vkGetInstanceProcAddr>(entry);
  if (Error error = createInstance(driver.instance, lookUp))
    return error;

  const char *missing = nullptr;
  auto bind = [&](auto &function, const char *name) {
    function = reinterpret_cast<std::decay_t<decltype(function)>>(
        lookUp(driver.instance, name));
    missing = function ? missing : name;
  };
#define ROWQ_BIND(name) bind(driver.name, #name);
  ROWQ_VULKAN_FUNCTIONS(ROWQ_BIND)
#undef ROWQ_BIND
  if (missing)
    return fail(llvm::Twine("the Vulkan loader is too old: it lacks ") +
                missing);
  return Error::success();
}

llvm::Expected<const VulkanDriver *> VulkanDriver::get() {
  static VulkanDriver driver;
  static const std::string kFailure = llvm::toString(load(driver));
  if (!kFailure.empty())
    return fail(kFailure);
  return &driver;
}

static const char *explain(VkResult status) {
  switch (status) {
  case VK_ERROR_OUT_OF_HOST_MEMORY:
    return "out of host memory";
  case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    return "out of device memory";
  case VK_ERROR_TOO_MANY_OBJECTS:
    return "too many allocations";
  case VK_ERROR_DEVICE_LOST:
    return "the device was lost";
  case VK_ERROR_INCOMPATIBLE_DRIVER:
    return "no driver is installed";
  case VK_ERROR_LAYER_NOT_PRESENT:
    return "the validation layer is not installed";
  default:
    return "the driver failed";
  }
}

Error VulkanDriver::check(VkResult status, const char *action) {
  if (status < VK_SUCCESS)
    return fail(llvm::Twine("Vulkan could not ") + action + ": " +
                explain(status) + " (" + llvm::Twine(status) + ")");
  Finding &finding = Finding::get();
  std::scoped_lock lock(finding.mutex);
  if (finding.text.empty())
    return Error::success();
  return fail("Vulkan's validation layer objects: " +
              std::exchange(finding.text, {}));
}
