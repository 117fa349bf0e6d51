script_tests += 'capture'
