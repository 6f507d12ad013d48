penrose_layer(emulator LIBRARIES pen_base EXCLUDE "/abi/")
