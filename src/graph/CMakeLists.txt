penrose_layer(graph)
