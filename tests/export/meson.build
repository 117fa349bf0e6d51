script_tests += 'export'
