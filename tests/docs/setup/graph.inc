pen_program *program;
pen_tensor *x, *w, *b;
pen_program_create(device, &program, &err);
#define MAKE(name, ...) pen_tensor_create(device, &(pen_tensor_spec){PEN_SHAPE(__VA_ARGS__), PEN_BF16}, &name, &err)
MAKE(x, 100, 64), MAKE(w, 64, 768), MAKE(b, 768);
