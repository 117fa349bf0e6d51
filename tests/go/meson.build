script_tests += 'go'
