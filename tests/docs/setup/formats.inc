size_t rows = 40, cols = 70;
float *values = calloc(rows * cols, sizeof *values);
#define report(err) (fputs((err)->message, stderr), 1)
