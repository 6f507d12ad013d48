pen_program *program;
pen_tensor *x, *y, *mask;
pen_program_create(device, &program, &err);
pen_tensor_create(device, &(pen_tensor_spec){PEN_SHAPE(4, 100), PEN_BF16}, &x, &err);
pen_tensor_create(device, &(pen_tensor_spec){PEN_SHAPE(4, 100), PEN_BF16}, &y, &err);
pen_tensor_create(device, &(pen_tensor_spec){PEN_SHAPE(4, 100), PEN_BOOL}, &mask, &err);
