python -c 'import tt_umd, ttexalens' 2>/dev/null || { echo "tt-umd and tt-exalens are not installed"; exit 77; }
