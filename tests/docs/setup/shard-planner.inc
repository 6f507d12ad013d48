pen_chip *chip = pen_device_chip(device);
uint64_t weight_bytes = 12 << 20, input_bytes = 1 << 16, output_bytes = 12 << 12, start = 0, end = 1 << 30;
