# The tutorial's sum, and racy.elf, which lacks its barrier.
cc examples/add/main.c -Iinclude -I. -Lbuild/lib -Wl,-rpath,"$PWD/build/lib" -lpenrose -o add
penrose cc examples/add/add.c
sed 's/pen_wait_reads();//' examples/add/add.c >racy.c
penrose cc racy.c -I examples/add
