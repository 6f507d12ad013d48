[ -x build/torch/bin/python ] || { echo "build/torch has no PyTorch; docs/torch.md tells how to install it"; exit 77; }
export PATH=$PWD/build/torch/bin:$PATH OMP_NUM_THREADS=1
# What installing the package would tell PyTorch.
mkdir -p ~/site/penrose-0.dist-info
echo "Name: penrose" >~/site/penrose-0.dist-info/METADATA
sed -n 's/^entry-points\.\(torch_dynamo_backends\) = { \(.*\) = "\(.*\)" }$/[\1]\n\2 = \3/p' pyproject.toml \
  >~/site/penrose-0.dist-info/entry_points.txt
export PYTHONPATH=$PYTHONPATH:~/site
