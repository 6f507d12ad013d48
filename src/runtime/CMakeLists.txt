penrose_layer(runtime)
set(firmware ${PROJECT_SOURCE_DIR}/device/firmware)
penrose_device_image(pen_runtime firmware ${firmware}/resident.c ${firmware}/firmware.ld ${firmware}/start.c)
