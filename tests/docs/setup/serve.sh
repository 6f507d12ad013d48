llama=$(sed -n 's/^PENROSE_GGML:[A-Z]*=//p' build/CMakeCache.txt)/bin
[ -f build/lib/libggml-penrose.so ] && [ -x "$llama/llama-server" ] || { echo "PENROSE_GGML names no installed llama.cpp"; exit 77; }
export PATH=$llama:$PATH OMP_NUM_THREADS=1
export XDG_CACHE_HOME=$PWD/cache
