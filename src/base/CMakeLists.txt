penrose_layer(base LIBRARIES Threads::Threads m)
