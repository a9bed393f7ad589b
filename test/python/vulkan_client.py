"""A Vulkan runtime that knows nothing of RowQ but the description of docs/vulkan.md."""

import operator

import numpy as np
import vulkan as vk

# Values are held as signed integers.
OPS = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "divui": operator.floordiv,
    "remui": operator.mod,
    "minsi": min,
    "maxsi": max,
    "eq": operator.eq,
    "ne": operator.ne,
    "slt": operator.lt,
    "sgt": operator.gt,
    "index_cast": int,
    "select": lambda condition, x, y: x if condition else y,
}
DTYPES = {"f32": np.float32, "i32": np.int32, "i8": np.int8}
STORAGE, COMPUTE = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, vk.VK_SHADER_STAGE_COMPUTE_BIT
# VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT, which the package lacks.
FULL_SUBGROUPS = 2


def evaluate(function, arguments):
    values = []
    for value in function["values"]:
        if value["op"] == "constant":
            values.append(value["value"])
        elif value["op"] == "size" and "argument" in value:
            values.append(arguments[value["argument"]].shape[value["dim"]])
        elif value["op"] == "size":
            values.append(values[function["results"][value["result"]]["shape"][value["dim"]]])
        else:
            values.append(int(OPS[value["op"]](*(values[i] for i in value["operands"]))))
    return values


class Client:
    """Frees nothing, so it is for a process of its own."""

    def __init__(self, binary, description):
        self.description = description

        def pick(*names):
            return {name: name in description["features"] for name in names}

        application = vk.VkApplicationInfo(apiVersion=vk.VK_MAKE_VERSION(1, 2, 0))
        instance = vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=application), None)
        physical = vk.vkEnumeratePhysicalDevices(instance)[0]
        self.memory = vk.vkGetPhysicalDeviceMemoryProperties(physical)
        control, extensions = None, []
        if "computeFullSubgroups" in description["features"]:
            control = vk.VkPhysicalDeviceSubgroupSizeControlFeatures(computeFullSubgroups=True)
            extensions = ["VK_EXT_subgroup_size_control"]
        since12 = vk.VkPhysicalDeviceVulkan12Features(
            pNext=control, **pick("shaderInt8", "storageBuffer8BitAccess")
        )
        since11 = vk.VkPhysicalDeviceVulkan11Features(
            pNext=since12, **pick("storageBuffer16BitAccess")
        )
        core = vk.VkPhysicalDeviceFeatures(**pick("shaderInt16", "shaderInt64", "shaderFloat64"))
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=0, pQueuePriorities=[1])
        info = vk.VkDeviceCreateInfo(
            pNext=since11,
            pQueueCreateInfos=[queue],
            pEnabledFeatures=core,
            ppEnabledExtensionNames=extensions,
        )
        self.device = vk.vkCreateDevice(physical, info, None)
        self.shader = self.create("ShaderModule", codeSize=len(binary), pCode=binary)

    def create(self, kind, **fields):
        info = getattr(vk, f"Vk{kind}CreateInfo")(**fields)
        return getattr(vk, f"vkCreate{kind}")(self.device, info, None)

    def allocate(self, contents):
        """A buffer in host memory, and its bytes."""
        size = max(len(contents), 1)
        buffer = self.create("Buffer", size=size, usage=vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT)
        needs = vk.vkGetBufferMemoryRequirements(self.device, buffer)
        kind = next(
            i
            for i in range(self.memory.memoryTypeCount)
            if needs.memoryTypeBits >> i & 1
            and self.memory.memoryTypes[i].propertyFlags & vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
        )
        request = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=kind)
        memory = vk.vkAllocateMemory(self.device, request, None)
        vk.vkBindBufferMemory(self.device, buffer, memory, 0)
        mapped = np.frombuffer(vk.vkMapMemory(self.device, memory, 0, size, 0), np.uint8)
        mapped[: len(contents)] = np.frombuffer(contents, np.uint8)
        return buffer, mapped[: len(contents)]

    def create_set(self, buffers):
        bindings = [
            vk.VkDescriptorSetLayoutBinding(i, STORAGE, 1, COMPUTE) for i in range(len(buffers))
        ]
        layout = self.create("DescriptorSetLayout", pBindings=bindings)
        sizes = [vk.VkDescriptorPoolSize(STORAGE, len(buffers))]
        pool = self.create("DescriptorPool", maxSets=1, pPoolSizes=sizes)
        request = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=[layout])
        (handle,) = vk.vkAllocateDescriptorSets(self.device, request)
        for i, buffer in enumerate(buffers):
            whole = [vk.VkDescriptorBufferInfo(buffer, 0, 2**64 - 1)]
            write = vk.VkWriteDescriptorSet(
                dstSet=handle,
                dstBinding=i,
                descriptorCount=1,
                descriptorType=STORAGE,
                pBufferInfo=whole,
            )
            vk.vkUpdateDescriptorSets(self.device, 1, [write], 0, None)
        return layout, handle

    def dispatch(self, name, buffers, words, workgroups):
        (kernel,) = (k for k in self.description["kernels"] if k["entry_point"] == name)
        count = kernel["push_constant_words"]
        for binding in kernel["bindings"][len(buffers) :]:
            is_constant = binding["holds"] == "constant"
            contents = bytes.fromhex(binding["contents"]) if is_constant else words[count:].data
            buffers.append(self.allocate(bytes(contents))[0])
        set_layout, handle = self.create_set(buffers)
        pushed = [vk.VkPushConstantRange(COMPUTE, 0, 8 * count)]
        layout = self.create("PipelineLayout", pSetLayouts=[set_layout], pPushConstantRanges=pushed)
        flags = FULL_SUBGROUPS if kernel.get("full_subgroups") else 0
        stage = vk.VkPipelineShaderStageCreateInfo(
            flags=flags, stage=COMPUTE, module=self.shader, pName=name
        )
        info = vk.VkComputePipelineCreateInfo(stage=stage, layout=layout)
        (pipeline,) = vk.vkCreateComputePipelines(self.device, None, 1, [info], None)

        pool = self.create("CommandPool", queueFamilyIndex=0)
        request = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        (commands,) = vk.vkAllocateCommandBuffers(self.device, request)
        point = vk.VK_PIPELINE_BIND_POINT_COMPUTE
        vk.vkBeginCommandBuffer(commands, vk.VkCommandBufferBeginInfo())
        vk.vkCmdBindPipeline(commands, point, pipeline)
        vk.vkCmdBindDescriptorSets(commands, point, layout, 0, 1, [handle], 0, None)
        vk.vkCmdPushConstants(commands, layout, COMPUTE, 0, 8 * count, vk.ffi.from_buffer(words))
        vk.vkCmdDispatch(commands, workgroups, 1, 1)
        vk.vkEndCommandBuffer(commands)
        queue = vk.vkGetDeviceQueue(self.device, 0, 0)
        vk.vkQueueSubmit(queue, 1, [vk.VkSubmitInfo(pCommandBuffers=[commands])], None)
        vk.vkQueueWaitIdle(queue)

    def call(self, name, *arguments):
        """The results and the fault record, or None if the sizes do not fit together."""
        (function,) = (f for f in self.description["functions"] if f["name"] == name)
        values = evaluate(function, arguments)
        if any(all(values[i] for i in conditions) for conditions in function["refuse_if"]):
            return None
        results = [
            np.zeros([values[i] for i in result["shape"]], DTYPES[result["element"]])
            for result in function["results"]
        ]
        buffers = {("fault_record", True): self.allocate(bytes(32))}
        for role, arrays in (("argument", arguments), ("result", results)):
            buffers |= {(role, i): self.allocate(a.tobytes()) for i, a in enumerate(arrays)}

        def find(tensor):
            (key,) = (item for item in tensor.items() if item[0] != "bytes")
            if key not in buffers:
                buffers[key] = self.allocate(bytes(values[tensor["bytes"]]))
            return buffers[key][0]

        for step in function["dispatches"]:
            if all(values[i] for i in step["if"]):
                self.dispatch(
                    step["entry_point"],
                    [find(tensor) for tensor in step["tensors"]],
                    np.array([values[i] for i in step["words"]], np.int64),
                    values[step["workgroups"]],
                )
        filled = [
            buffers["result", i][1].view(a.dtype).reshape(a.shape) for i, a in enumerate(results)
        ]
        return filled, buffers["fault_record", True][1]
