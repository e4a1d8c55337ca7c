"""A GPT-2 decoder for CPUs that needs neither torch nor a compiler.

`weights` lays the model out, `forward` is the forward pass, `simd` holds the vector instructions
that it is made of, and `decoder` gives it memory and threads.
"""
