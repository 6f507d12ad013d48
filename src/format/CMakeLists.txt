penrose_layer(format)
