python -c 'import torch' 2>/dev/null || { echo "PyTorch is not installed; docs/torch.md tells how to test its backend"; exit 77; }
# What installing the package would tell PyTorch.
mkdir -p ~/site/penrose-0.dist-info
echo "Name: penrose" >~/site/penrose-0.dist-info/METADATA
sed -n 's/^entry-points\.\(torch_dynamo_backends\) = { \(.*\) = "\(.*\)" }$/[\1]\n\2 = \3/p' pyproject.toml \
  >~/site/penrose-0.dist-info/entry_points.txt
export PYTHONPATH=$PYTHONPATH:~/site
