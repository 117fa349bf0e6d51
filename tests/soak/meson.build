script_tests += 'soak'
