"""What passes between Python and the Rust core: inputs, parameters, records and messages."""
