"""Training and prediction on the device, such as a GPU, that holds an array-API array."""
