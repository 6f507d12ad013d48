pen_chip *chip = pen_device_chip(device);
size_t bytes = 4096;
#define launch(tile, address) ((void)(tile), (void)(address))
