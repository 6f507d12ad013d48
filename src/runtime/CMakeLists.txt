penrose_layer(runtime)
set(firmware ${PROJECT_SOURCE_DIR}/device/firmware)
penrose_device_image(pen_runtime firmware ${firmware}/resident.c ${firmware}/firmware.ld ${firmware}/start.c)
penrose_device_image(pen_runtime relay ${firmware}/relay.c ${PROJECT_SOURCE_DIR}/device/lib/kernel.ld)
