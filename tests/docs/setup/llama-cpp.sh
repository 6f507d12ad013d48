llama=$(sed -n 's/^PENROSE_GGML:[A-Z]*=//p' build/CMakeCache.txt)/bin
[ -f build/lib/libggml-penrose.so ] && [ -x "$llama/llama-server" ] || { echo "PENROSE_GGML names no installed llama.cpp"; exit 77; }
export PATH=$llama:$PATH OMP_NUM_THREADS=1
llama-quantize --pure --override-kv llama.context_length=int:2048 --override-kv llama.attention.value_length=int:40 \
  model.gguf smollm2-135m-Q8_0.gguf F16 1
head -c 1000 LICENSE >text.txt
