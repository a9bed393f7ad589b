// RUN: rowq-opt %s --rowq-describe-kernels | FileCheck %s

gpu.module @kernels {
  func.func private @k() attributes {rowq_kernel.interface = {workgroup_size = 128}}
}

// CHECK:      gpu.module @kernels attributes {rowq_kernel.description = "{{.*}}entry_point{{.*}}workgroup_size{{.*}}"} {
