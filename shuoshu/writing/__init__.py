"""From a model and a prompt to text. Only `torch_decoder` touches torch."""
