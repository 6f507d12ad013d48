penrose_layer(ops)
penrose_kernels(pen_ops ${PROJECT_SOURCE_DIR}/device/kernels)
