executable('block_decoder', 'block_decoder.c', dependencies: core)
