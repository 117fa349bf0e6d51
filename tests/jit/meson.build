script_tests += 'jit'
