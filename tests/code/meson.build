script_tests += 'code'
