penrose_layer(driver LIBRARIES ${CMAKE_DL_LIBS})
