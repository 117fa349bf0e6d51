script_tests += 'robust'
